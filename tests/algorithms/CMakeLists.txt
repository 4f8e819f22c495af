tutti_test(algorithms
  SOURCES cases.cpp catalogue_test.cpp cost_table_test.cpp example_test.cpp forwarding_test.cpp names_test.cpp
          sum_order_test.cpp verifier_test.cpp
  LIBRARIES tutti_algorithms)
tutti_compile_as_one(test_algorithms)
