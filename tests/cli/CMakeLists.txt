tutti_test(cli_launch SOURCES shell.cpp cores_test.cpp shares_test.cpp run_test.cpp orphans_test.cpp
           LIBRARIES tutti_launch)
tutti_test(cli_bench SOURCES shell.cpp bench_test.cpp checker_test.cpp tune_test.cpp
                             ${PROJECT_SOURCE_DIR}/cli/commands/values.cpp
           LIBRARIES tutti_bench nlohmann_json::nlohmann_json)
# Lets a test corrupt a result on its way from the library to the benchmark.
target_link_options(test_cli_bench PRIVATE LINKER:--wrap=tutti_run)
tutti_test(cli_explain SOURCES shell.cpp explain_test.cpp LIBRARIES tutti_explain)

foreach(test test_cli_launch test_cli_bench test_cli_explain)
  tutti_compile_as_one(${test})
  add_dependencies(${test} tutti_cli)
  target_compile_definitions(${test} PRIVATE COMMAND_FOLDER="$<TARGET_FILE_DIR:tutti_cli>"
                                             VERSION="${PROJECT_VERSION}")
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME versus COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/versus_test.py)
set_tests_properties(versus PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/bench/versus)
add_test(NAME plots COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/plots_test.py)
set_tests_properties(plots PROPERTIES ENVIRONMENT COMMAND=$<TARGET_FILE:tutti_cli>)
add_test(NAME docs COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/scripts/docs.py --check $<TARGET_FILE:tutti_cli>)
