find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(modules ${PROJECT_SOURCE_DIR}/bench/faults:${PROJECT_SOURCE_DIR}/bench/network:${PROJECT_SOURCE_DIR}/tests/network)
foreach(name scenarios hosts elastic)
  add_test(NAME faults_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  # Python cannot load a library that was built with a sanitizer.
  set_tests_properties(faults_${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77 LABELS project
                       ENVIRONMENT "BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${modules}")
endforeach()
