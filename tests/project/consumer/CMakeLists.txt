# A project of a user's, which knows tutti only as an installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(tutti 0.1 REQUIRED)
add_executable(sum sum.cpp)
target_link_libraries(sum PRIVATE tutti::tutti)
