# Shared by the black-box suites, which see only the public interface.
add_library(tutti_test_support STATIC calls.cpp checker.cpp job.cpp layout.cpp reference.cpp shared.cpp)
target_include_directories(tutti_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_test_support PUBLIC tutti GTest::gtest Threads::Threads)
target_compile_options(tutti_test_support PRIVATE -O1)
# Parsing GoogleTest once, and not once a file, saves most of the build.
tutti_compile_as_one(tutti_test_support)
