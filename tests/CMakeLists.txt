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

# A test lies in the folder that is named after the code it tests. Each program takes seconds to compile, so
# these three gather their files from several folders.

# Tests that start no job.
tutti_test(units
  SOURCES base/copy.cpp base/text.cpp engine/flat_plans.cpp engine/overlap_detector.cpp kernels/worker_pool.cpp
          memory/heap.cpp net/tls.cpp select/select.cpp settings/settings.cpp
          topology/topology.cpp transport/links.cpp transport/resuming.cpp
  LIBRARIES tutti_engine tutti_select rapidcheck)
tutti_compile_as_one(test_units)
set_tests_properties(units PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)

# Tests that start jobs through the public interface.
tutti_test(jobs
  SOURCES bootstrap/environment.cpp dispatch/candidates.cpp dispatch/deltas.cpp dispatch/sums.cpp dispatch/tuning.cpp
          engine/backlog.cpp engine/callbacks.cpp engine/coding.cpp engine/failures.cpp engine/leaving.cpp engine/lending.cpp
          engine/mismatches.cpp engine/mpi_semantics.cpp engine/overlap.cpp engine/resources.cpp engine/shrinking.cpp
          engine/small_calls.cpp engine/stalls.cpp engine/timeouts.cpp report/reports.cpp runtime/adapters.cpp runtime/extensions.cpp
          runtime/growing.cpp runtime/hosts.cpp runtime/joining.cpp runtime/nested_jobs.cpp transport/ofi.cpp
          transport/resets.cpp
  LIBRARIES tutti_test_support tutti_algorithms nlohmann_json::nlohmann_json fmt::fmt)
tutti_compile_as_one(test_jobs)

set(strict_provider "")
if(TARGET libfabric_for_tests)
  # libfabric loads the files named *-fi.so in the folder FI_PROVIDER_PATH.
  add_library(strict-fi MODULE transport/strict_provider.cpp)
  target_include_directories(strict-fi PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(strict-fi PRIVATE libfabric_for_tests)
  target_compile_options(strict-fi PRIVATE -O1)
  set_target_properties(strict-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/providers)
  add_dependencies(test_jobs strict-fi)
  set(strict_provider $<TARGET_FILE:strict-fi>)
endif()
target_compile_definitions(test_jobs PRIVATE STRICT_PROVIDER="${strict_provider}")

# Tests that change a job's surroundings: its networks, users and limits. Some speak the wire's protocols.
tutti_test(surroundings
  SOURCES bootstrap/keys.cpp bootstrap/starting.cpp bootstrap/strangers.cpp cli/doctor.cpp net/encryption.cpp
          runtime/limits.cpp support/surroundings.cpp transport/confinement.cpp transport/networks.cpp
          ${PROJECT_SOURCE_DIR}/cli/doctor/status_query.cpp
  LIBRARIES tutti_test_support tutti_bootstrap tutti_engine)
target_include_directories(test_surroundings PRIVATE ${PROJECT_SOURCE_DIR}/cli)
tutti_compile_as_one(test_surroundings)
add_dependencies(test_surroundings tutti_cli)
target_compile_definitions(test_surroundings PRIVATE COMMAND_PATH="$<TARGET_FILE:tutti_cli>"
                                                     HAS_OFI=$<BOOL:${LIBFABRIC_INCLUDE_DIR}>)

add_subdirectory(api)
add_subdirectory(devices)
add_subdirectory(soak)
# These share no memory between threads, so the thread sanitizer would only slow them.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_subdirectory(algorithms)
  add_subdirectory(codec)
  add_subdirectory(fuzz)
  add_subdirectory(kernels)
  add_subdirectory(schedule)
  add_subdirectory(tuning)
endif()
add_subdirectory(cli)
add_subdirectory(interop)
add_subdirectory(mpi)
add_subdirectory(programs)
add_subdirectory(oneccl)
add_subdirectory(network)
add_subdirectory(faults)
add_subdirectory(launchers)
add_subdirectory(model)
add_subdirectory(release)
add_subdirectory(project)
add_subdirectory(manual)
