/* The release of oneCCL whose interface this follows, and its namespace ccl::v1. */
#pragma once

#define ONECCL_SPEC_VERSION "1.0"
#define CCL_MAJOR_VERSION 2021
#define CCL_MINOR_VERSION 14
#define CCL_UPDATE_VERSION 0
#define CCL_PRODUCT_STATUS "tutti"
#define CCL_PRODUCT_BUILD_DATE "unrecorded"
#define CCL_PRODUCT_FULL "tutti, with the interface of oneCCL 2021.14.0"

#if defined(SYCL_LANGUAGE_VERSION) && !defined(CCL_ENABLE_SYCL)
#define CCL_ENABLE_SYCL 1
#endif

#define CCL_API __attribute__((visibility("default")))

#ifdef __cplusplus
/* Not an inline namespace, which would rename the symbols that compiled programs need. */
namespace ccl {
namespace v1 {
using namespace ccl;
}
}  // namespace ccl
#endif
