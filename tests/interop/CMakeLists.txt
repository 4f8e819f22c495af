find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(foreign_probe probe.cpp)
target_link_libraries(foreign_probe PRIVATE tutti)
target_compile_options(foreign_probe PRIVATE -O0)

# They start hundreds of processes, which sanitizers make slow. There, the fuzz seeds run the readers.
foreach(name gcl oneccl openmpi answers)
  add_test(NAME foreign_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(foreign_${name} PROPERTIES LABELS project TIMEOUT 600 ENVIRONMENT BUILD=${PROJECT_BINARY_DIR})
endforeach()
