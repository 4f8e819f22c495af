#pragma once

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TUTTI_TEST_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TUTTI_TEST_SANITIZED 1
#endif
#endif
#ifndef TUTTI_TEST_SANITIZED
#define TUTTI_TEST_SANITIZED 0
#endif

namespace tutti::testing {

/// Whether a sanitizer owns the allocator and shadows all memory.
inline constexpr bool sanitized = TUTTI_TEST_SANITIZED != 0;

}  // namespace tutti::testing
