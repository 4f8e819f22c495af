// What every function of the C interface does at its edge.
#pragma once

#include <tutti/tutti.h>

#include <cstring>
#include <span>

#include "base/error.hpp"
#include "base/floats.hpp"
#include "base/types.hpp"

namespace tutti::core {

static_assert(index_of(Status::forked) == TUTTI_ERROR_FORKED &&
              index_of(Operation::receive) == TUTTI_RECEIVE && index_of(Type::opaque) == TUTTI_OPAQUE &&
              index_of(Operator::user) == TUTTI_USER);

/// Keeps the message for tutti_last_error.
tutti_status remember(const Error& error) noexcept;
tutti_status remember_current_error() noexcept;

/// No exception may cross into C.
tutti_status guarded(auto&& work) noexcept {
  const StandardFloats floats;
  try {
    work();
    return TUTTI_SUCCESS;
  } catch (...) {
    return remember_current_error();
  }
}

template <class T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) [[unlikely]]
    fail(Status::argument, "{} is NULL", name);
  return *argument;
}

/// A C program can put any number into an enumeration.
int enum_value(const auto& enumeration) {
  int value = 0;
  std::memcpy(&value, &enumeration, sizeof value);
  return value;
}

/// Copies a struct of another version's size into `known`, with zeros for the fields that it lacks.
void convert_struct(const void* given, std::size_t size, std::span<std::byte> known, const char* name);

/// A struct from a program that may have been built against an earlier or a later tutti. Only then is it
/// copied.
template <class T>
class Versioned {
 public:
  Versioned(const T* argument, const char* name) : value_(argument) {
    if (required(argument, name).size != sizeof(T)) [[unlikely]] {
      convert_struct(argument, argument->size, std::as_writable_bytes(std::span(&converted_, 1)), name);
      value_ = &converted_;
    }
  }
  Versioned(const Versioned&) = delete;
  Versioned& operator=(const Versioned&) = delete;

  const T& operator*() const { return *value_; }

 private:
  const T* value_;
  T converted_;
};

template <class T>
const T* or_zeros(const T* argument) {
  static constexpr T zeros{.size = sizeof(T)};
  return argument == nullptr ? &zeros : argument;
}

template <class T>
T versioned(const T* argument, const char* name) {
  return *Versioned(argument, name);
}

inline std::string_view text_of(const char* text) { return text == nullptr ? std::string_view() : text; }

}  // namespace tutti::core
