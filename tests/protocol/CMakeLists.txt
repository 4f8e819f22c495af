tutti_test(protocol
  SOURCES adapters.cpp backlog.cpp callbacks.cpp candidates.cpp environment.cpp extensions.cpp failures.cpp hosts.cpp
          joining.cpp leaving.cpp lending.cpp leniency.cpp mismatches.cpp ofi.cpp
          patience.cpp reports.cpp resources.cpp shrinking.cpp stalls.cpp sums.cpp tuning.cpp
  LIBRARIES tutti_test_support tutti_algorithms nlohmann_json::nlohmann_json fmt::fmt)
tutti_compile_as_one(test_protocol)

set(strict_provider "")
if(TARGET libfabric_for_tests)
  # libfabric loads the files named *-fi.so in the folder FI_PROVIDER_PATH.
  add_library(strict-fi MODULE strict_provider.cpp)
  target_include_directories(strict-fi PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(strict-fi PRIVATE libfabric_for_tests)
  target_compile_options(strict-fi PRIVATE -O1)
  set_target_properties(strict-fi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/providers)
  add_dependencies(test_protocol strict-fi)
  set(strict_provider $<TARGET_FILE:strict-fi>)
endif()
target_compile_definitions(test_protocol PRIVATE STRICT_PROVIDER="${strict_provider}")
