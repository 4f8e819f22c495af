find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(rapidcheck REQUIRED)

# tutti_test(NAME SOURCES ... LIBRARIES ... [LABELS ...]): one GoogleTest program, run as one test.
# Programs run a fixed sample of their slow suites unless FULL_TESTS=1 is in the environment.
function(tutti_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES;LABELS")
  add_executable(test_${name} ${test_SOURCES})
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE GTest::gmock GTest::gtest_main ${test_LIBRARIES})
  # Tests spend longer compiling than running.
  target_compile_options(test_${name} PRIVATE -O1)
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${test_LABELS}" TIMEOUT 3000)
endfunction()

add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(operations)
add_subdirectory(protocol)
add_subdirectory(cli)
add_subdirectory(mpi)
add_subdirectory(programs)
add_subdirectory(network)
add_subdirectory(launchers)
add_subdirectory(project)
