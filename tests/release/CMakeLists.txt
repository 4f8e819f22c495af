# What a release has promised. Its folder holds its headers, and files that it wrote: never change them.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# They link the library's file, since its target would bring today's headers.
foreach(source structs.c reported.cpp)
  cmake_path(GET source STEM name)
  add_executable(released_${name} ${source})
  target_include_directories(released_${name} PRIVATE 0.1.0)
  target_link_libraries(released_${name} PRIVATE $<TARGET_LINKER_FILE:tutti> Threads::Threads)
  target_compile_options(released_${name} PRIVATE -O0)
  set_target_properties(released_${name} PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:tutti>)
  add_dependencies(released_${name} tutti)
endforeach()

tutti_test(release_files SOURCES files.cpp LIBRARIES tutti_report)
target_compile_definitions(test_release_files PRIVATE RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/0.1.0")

add_test(NAME release COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_release.py)
set_tests_properties(release PROPERTIES LABELS project TIMEOUT 600 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
