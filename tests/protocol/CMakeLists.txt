tutti_test(protocol
  SOURCES callbacks.cpp environment.cpp extensions.cpp failures.cpp hosts.cpp joining.cpp
          lending.cpp mismatches.cpp
          patience.cpp resources.cpp
  LIBRARIES tutti_test_support)
tutti_compile_as_one(test_protocol)
