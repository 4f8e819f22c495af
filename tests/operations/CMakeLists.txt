tutti_test(operations
  SOURCES arguments.cpp collectives.cpp communicators.cpp floats.cpp huge.cpp point_to_point.cpp
          requests.cpp wrapper.cpp
  LIBRARIES tutti_test_support)
tutti_compile_as_one(test_operations)

# A program of its own, because it replaces malloc.
tutti_test(allocations SOURCES allocations.cpp LIBRARIES tutti_test_support)
set_target_properties(test_allocations PROPERTIES ENABLE_EXPORTS ON)

# This one also sees the registry, in order to go through it.
tutti_test(catalogue SOURCES algorithms.cpp LIBRARIES tutti_test_support tutti_algorithms)
