// oneCCL's interface, served by tutti. docs/migration.md says what differs.
//
// It is C++11. No std::string reaches libccl.so, so programs may use either of libstdc++'s two strings.
#pragma once

// Programs count on these.
#include <bitset>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <limits>
#include <list>
#include <mutex>
#include <set>
#include <sstream>
#include <stdexcept>

#include "oneapi/ccl/operations.hpp"
#include "oneapi/ccl/sycl.hpp"

namespace oneapi {
namespace ccl = ::ccl;
}
