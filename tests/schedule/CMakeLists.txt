tutti_test(schedule
  SOURCES graph_test.cpp simulator_test.cpp ${PROJECT_SOURCE_DIR}/cli/explain/counting.cpp
  LIBRARIES tutti_algorithms)
target_include_directories(test_schedule PRIVATE ${PROJECT_SOURCE_DIR}/cli)
tutti_compile_as_one(test_schedule)
