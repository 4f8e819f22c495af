# Only tests prove algorithms, so the verifier is no part of the library.
add_library(tutti_verifier STATIC verifier.cpp)
target_include_directories(tutti_verifier PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(tutti_verifier PUBLIC tutti_schedule)

tutti_test(schedule
  SOURCES graph_test.cpp simulator_test.cpp ${PROJECT_SOURCE_DIR}/cli/explain/counting.cpp
  LIBRARIES tutti_algorithms)
target_include_directories(test_schedule PRIVATE ${PROJECT_SOURCE_DIR}/cli)
tutti_compile_as_one(test_schedule)
