// Every failure reaches PyTorch as a DistBackendError.
#pragma once

#include <c10/util/Exception.h>

#include <exception>
#include <string>

namespace tutti::pytorch {

template <class... Parts>
[[noreturn, gnu::cold]] void fail(const Parts&... parts) {
  C10_THROW_ERROR(DistBackendError, c10::str("tutti: ", parts...));
}

/// What `work` throws, if anything.
std::exception_ptr error_of(auto&& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace tutti::pytorch
