// The library's version, the datatypes and the reductions.
#pragma once

#include "oneapi/ccl/aliases.hpp"
#include "oneapi/ccl/exception.hpp"
#include "oneapi/ccl/lp_types.hpp"

namespace ccl {

struct library_version {
  unsigned major;
  unsigned minor;
  unsigned update;
  const char* product_status;
  const char* build_date;
  const char* full;
  string cl_backend_name;
};
CCL_API library_version get_library_version();

namespace detail {
/// Attributes give it by reference.
inline const library_version& version() {
  static const library_version only = get_library_version();
  return only;
}
}  // namespace detail

enum class cl_backend_type : int { empty_backend = 0, dpcpp_sycl_l0 = 3 };

enum class reduction : int { sum, prod, min, max, custom, avg };

/// `register_datatype` gives further values.
enum class datatype : int {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  float32,
  float64,
  bfloat16,
  last_predefined = bfloat16
};
CCL_API size_t get_datatype_size(datatype dtype);

struct fn_context {
  const char* match_id;
  size_t offset;  ///< Of the first element, in bytes from the start of the send buffer.
};
/// Combines `count` elements of `in` into `inout`, in any order of ranks and on any thread.
using reduction_fn = void (*)(const void* in, size_t count, void* inout, size_t* out_count, datatype dtype,
                              const fn_context* context);

}  // namespace ccl
