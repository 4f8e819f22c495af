// Owning OpenSSL's objects, and reporting the failures that no input can cause.
#pragma once

#include <openssl/err.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tutti::core::openssl {

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

template <class Object, auto release>
using Owned = std::unique_ptr<Object, Releaser<release>>;

/// `result` is a pointer, or a number that is positive on success.
template <class Result>
Result checked(Result result, const char* action) {
  if constexpr (std::is_pointer_v<Result>) {
    if (result != nullptr) return result;
  } else if (result > 0) {
    return result;
  }
  const std::string code = std::to_string(ERR_peek_last_error());
  ERR_clear_error();
  throw std::runtime_error(std::string("OpenSSL cannot ") + action + " (error " + code + ")");
}

inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace tutti::core::openssl
