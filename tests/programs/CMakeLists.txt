# Real programs through `tutti mpi`. They cannot load a preload that was built with a sanitizer.
find_package(Python3 REQUIRED COMPONENTS Interpreter)

foreach(name command programs mpi4py_suite applications)
  add_test(NAME mpi_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py -v)
  set_tests_properties(mpi_${name} PROPERTIES LABELS project TIMEOUT 2400 ENVIRONMENT
    "BUILD=${PROJECT_BINARY_DIR};CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
