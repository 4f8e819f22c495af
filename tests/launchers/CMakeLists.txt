find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_executable(launched_member member.cpp)
target_link_libraries(launched_member PRIVATE tutti)

foreach(name variables mpirun srun)
  add_test(NAME launchers_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py -v)
  set_tests_properties(launchers_${name} PROPERTIES LABELS project TIMEOUT 1800 ENVIRONMENT
    "BUILD=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
