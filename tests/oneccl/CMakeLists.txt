find_package(Python3 REQUIRED COMPONENTS Interpreter)

# In C++14, as oneCCL's programs may be.
tutti_test(oneccl SOURCES joining_test.cpp operations_test.cpp LIBRARIES tutti_ccl Threads::Threads)
tutti_compile_as_one(test_oneccl)
set_target_properties(test_oneccl PROPERTIES CXX_STANDARD 14)
target_compile_options(test_oneccl PRIVATE -O0)

add_library(oneccl_fault_injector MODULE fault_injector.cpp)
target_include_directories(oneccl_fault_injector PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(oneccl_fault_injector PRIVATE ${CMAKE_DL_LIBS})

foreach(name benchmarks devices root horovod)
  add_test(NAME oneccl_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py -v)
  set_tests_properties(oneccl_${name} PROPERTIES LABELS project TIMEOUT 2400 ENVIRONMENT
    "BUILD=${PROJECT_BINARY_DIR};CMAKE=${CMAKE_COMMAND};NM=${CMAKE_NM};CXX=${CMAKE_CXX_COMPILER}")
endforeach()
list(JOIN TUTTI_SYCL_ENVIRONMENT | sycl)
list(JOIN TUTTI_SIMULATED_CUDA_ENVIRONMENT | cuda)
set_property(TEST oneccl_devices APPEND PROPERTY ENVIRONMENT
             SYCL_COMPILER=${TUTTI_SYCL_COMPILER} SYCL_ENVIRONMENT=${sycl} CUDA_ENVIRONMENT=${cuda})

# Never built here: the target only tells clang-tidy how these files compile.
file(GLOB examples ${PROJECT_SOURCE_DIR}/adapters/oneccl/examples/cpu/*.cpp)
add_library(oneccl_example_sources OBJECT EXCLUDE_FROM_ALL ${examples})
target_link_libraries(oneccl_example_sources PRIVATE tutti_ccl)
