# The preload and the transport mpi, on real MPIs. Those cannot load a library that was built with a sanitizer.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

foreach(name differential outcomes preload requests operations)
  add_test(NAME mpi_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(mpi_${name} PROPERTIES LABELS project TIMEOUT 2400 ENVIRONMENT
    "BUILD=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
