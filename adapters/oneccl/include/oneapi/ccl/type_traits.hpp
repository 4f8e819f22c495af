// Which datatype a C++ type has, and the reverse.
#pragma once

#include <type_traits>

#include "oneapi/ccl/types.hpp"

namespace ccl {
namespace detail {

/// `is_class` marks a buffer object such as sycl::buffer, and none of those is served.
template <bool supported>
struct support {
  static constexpr bool is_supported = supported;
  static constexpr bool is_class = false;
};

template <class T, datatype type>
struct element : support<true> {
  using native_type = T;
  using ccl_type = std::integral_constant<datatype, type>;
  static constexpr size_t size = sizeof(T);
  static constexpr datatype dtype = type;
};

#if __cplusplus < 201703L
template <bool supported>
constexpr bool support<supported>::is_supported;
template <bool supported>
constexpr bool support<supported>::is_class;
template <class T, datatype type>
constexpr size_t element<T, type>::size;
template <class T, datatype type>
constexpr datatype element<T, type>::dtype;
#endif

}  // namespace detail

template <datatype>
struct type_info : detail::support<false> {};
template <class T>
struct native_type_info : detail::support<false> {};

#define TUTTI_CCL_ELEMENT(type, T)                                        \
  template <>                                                             \
  struct type_info<datatype::type> : detail::element<T, datatype::type> { \
    static constexpr const char* name() { return #type; }                 \
  };                                                                      \
  template <>                                                             \
  struct native_type_info<T> : type_info<datatype::type> {};
TUTTI_CCL_ELEMENT(int8, std::int8_t)
TUTTI_CCL_ELEMENT(uint8, std::uint8_t)
TUTTI_CCL_ELEMENT(int16, std::int16_t)
TUTTI_CCL_ELEMENT(uint16, std::uint16_t)
TUTTI_CCL_ELEMENT(int32, std::int32_t)
TUTTI_CCL_ELEMENT(uint32, std::uint32_t)
TUTTI_CCL_ELEMENT(int64, std::int64_t)
TUTTI_CCL_ELEMENT(uint64, std::uint64_t)
TUTTI_CCL_ELEMENT(float16, float16)
TUTTI_CCL_ELEMENT(float32, float)
TUTTI_CCL_ELEMENT(float64, double)
TUTTI_CCL_ELEMENT(bfloat16, bfloat16)
#undef TUTTI_CCL_ELEMENT

// These four also take a pointer to the type.
template <class T>
constexpr bool is_supported() {
  return native_type_info<typename std::remove_pointer<T>::type>::is_supported;
}
template <class T>
constexpr bool is_class() {
  return native_type_info<typename std::remove_pointer<T>::type>::is_class;
}
template <class T>
constexpr bool is_native_type_supported() {
  return is_supported<T>() && !is_class<T>();
}
template <class T>
constexpr bool is_class_supported() {
  return is_supported<T>() && is_class<T>();
}

}  // namespace ccl
