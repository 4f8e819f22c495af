tutti_test(protocol
  SOURCES adapters.cpp callbacks.cpp environment.cpp extensions.cpp failures.cpp hosts.cpp joining.cpp
          lending.cpp mismatches.cpp
          patience.cpp reports.cpp resources.cpp tuning.cpp
  LIBRARIES tutti_test_support nlohmann_json::nlohmann_json fmt::fmt)
tutti_compile_as_one(test_protocol)
