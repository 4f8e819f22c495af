tutti_test(tuning
  SOURCES candidates_test.cpp convergence_test.cpp divided_host_test.cpp measurements_test.cpp sums_test.cpp survey_test.cpp tuning_file_test.cpp
  LIBRARIES tutti_verifier tutti_report)
target_include_directories(test_tuning PRIVATE ${PROJECT_SOURCE_DIR}/bench ${PROJECT_SOURCE_DIR}/cli)
target_compile_definitions(test_tuning PRIVATE SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}")
tutti_compile_as_one(test_tuning)
