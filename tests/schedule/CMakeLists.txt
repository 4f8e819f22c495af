tutti_test(schedule SOURCES graph_test.cpp simulator_test.cpp LIBRARIES tutti_algorithms)
tutti_compile_as_one(test_schedule)
