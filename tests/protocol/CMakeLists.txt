tutti_test(protocol
  SOURCES callbacks.cpp environment.cpp extensions.cpp failures.cpp hosts.cpp joining.cpp mismatches.cpp
          resources.cpp
  LIBRARIES tutti_test_support)
set_target_properties(test_protocol PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
