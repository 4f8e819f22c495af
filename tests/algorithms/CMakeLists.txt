tutti_test(algorithms
  SOURCES cases.cpp catalogue_test.cpp cost_table_test.cpp example_test.cpp forwarding_test.cpp names_test.cpp
          sum_order_test.cpp verifier_test.cpp ${PROJECT_SOURCE_DIR}/cli/explain/counting.cpp
  LIBRARIES tutti_verifier tutti_algorithms)
target_include_directories(test_algorithms PRIVATE ${PROJECT_SOURCE_DIR}/cli)
tutti_compile_as_one(test_algorithms)
