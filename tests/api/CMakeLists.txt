tutti_test(operations
  SOURCES arguments.cpp collectives.cpp communicators.cpp contents.cpp floats.cpp huge.cpp layouts.cpp
          point_to_point.cpp requests.cpp wrapper.cpp
  LIBRARIES tutti_test_support)
tutti_compile_as_one(test_operations)

# The same over libfabric: all of it in a full run, and otherwise a sample, since its jobs are slow to start.
set(ofi_sample *InOneJob:PointToPoint.RoundARing*:PointToPoint.AFlood*:Requests.Advance*)
foreach(provider tcp shm)
  add_test(NAME operations_ofi_${provider} COMMAND sh -c
    "[ \"$FULL_TESTS\" = 1 ] || export GTEST_FILTER='${ofi_sample}'; exec \"$0\" --gtest_brief=1"
    $<TARGET_FILE:test_operations>)
  set_tests_properties(operations_ofi_${provider} PROPERTIES TIMEOUT 3000
    ENVIRONMENT "OVER_OFI=1;FI_PROVIDER=${provider};FI_OFI_RXM_MSG_RX_SIZE=128"
    SKIP_REGULAR_EXPRESSION "cannot link ranks that share a process"
    DISABLED $<NOT:$<TARGET_EXISTS:libfabric_for_tests>>)
endforeach()
# Under a sanitizer this provider is very slow to start, so those runs leave it out.
set_tests_properties(operations_ofi_tcp PROPERTIES LABELS project)

# A program of its own, because it replaces malloc.
tutti_test(allocations SOURCES allocations.cpp LIBRARIES tutti_test_support)
set_target_properties(test_allocations PROPERTIES ENABLE_EXPORTS ON)

# This one also sees the registry, in order to go through it.
tutti_test(catalogue SOURCES algorithms.cpp LIBRARIES tutti_test_support tutti_algorithms)
