#pragma once

#include <cstdlib>
#include <string_view>

namespace tutti::testing {

/// `make test-full` asks for every case; other runs take a fixed sample.
inline bool full_run() {
  const char* value = std::getenv("FULL_TESTS");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "1";
}

/// With OVER_OFI=1, libfabric takes the place of TCP, and jobs that would use neither are left out of sweeps.
inline bool over_ofi() {
  const char* value = std::getenv("OVER_OFI");  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace tutti::testing
