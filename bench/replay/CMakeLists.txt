add_executable(tutti_replay replay.cpp)
target_link_libraries(tutti_replay PRIVATE tutti_report)
target_compile_options(tutti_replay PRIVATE -O1)
