// The errors that calls throw.
#pragma once

#include <exception>
#include <utility>

#include "oneapi/ccl/string.hpp"

namespace ccl {

class CCL_API exception : public std::exception {
 public:
  exception(string message = {}) : message_(std::move(message)) {}
  exception(const char* message) : message_(message) {}
  exception(const string& domain, const string& function, const string& info = {})
      : message_(domain + "/" + function + (info.length() == 0 ? "" : ": ") + info) {}
  const char* what() const noexcept override { return message_.c_str(); }

 private:
  string message_;
};

class CCL_API invalid_argument : public exception {
 public:
  using exception::exception;
};

class CCL_API unsupported : public exception {
 public:
  using exception::exception;
};

/// Programs may catch it. tutti never throws it.
class CCL_API unimplemented : public exception {
 public:
  using exception::exception;
};

class CCL_API host_bad_alloc : public exception {
 public:
  using exception::exception;
};

}  // namespace ccl
