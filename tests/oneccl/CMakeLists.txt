find_package(Python3 REQUIRED COMPONENTS Interpreter)

# In C++14, as Horovod is.
tutti_test(oneccl SOURCES joining_test.cpp operations_test.cpp LIBRARIES tutti_ccl Threads::Threads)
tutti_compile_as_one(test_oneccl)
set_target_properties(test_oneccl PROPERTIES CXX_STANDARD 14)
target_compile_options(test_oneccl PRIVATE -O0)

# With the standard and the warnings of oneCCL's own examples.
add_executable(test_oneccl_names names.cpp)
target_link_libraries(test_oneccl_names PRIVATE tutti_ccl)
set_target_properties(test_oneccl_names PROPERTIES CXX_STANDARD 11)
target_compile_options(test_oneccl_names PRIVATE -O0 -Wshadow -Wmissing-field-initializers -fvisibility=internal)
add_dependencies(test_oneccl_names tutti_cli)
add_test(NAME oneccl_names COMMAND $<TARGET_FILE:tutti_cli> run -n 2 $<TARGET_FILE:test_oneccl_names>)
set_tests_properties(oneccl_names PROPERTIES ENVIRONMENT TUTTI_INTERFACE=lo TIMEOUT 300)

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
