find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(modules ${PROJECT_SOURCE_DIR}/bench/network:${PROJECT_SOURCE_DIR}/bench/versus:${PROJECT_SOURCE_DIR}/bench)
foreach(name coding figures scale scoring testnet tuners)
  add_test(NAME network_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  set_tests_properties(network_${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77
                       ENVIRONMENT "BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${modules}")
endforeach()
# These run no code of the library, so the sanitizer runs leave them out.
set_tests_properties(network_figures network_scoring network_testnet PROPERTIES LABELS project)
