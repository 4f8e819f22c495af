// The one exception that tutti throws. src/api turns it into a status and a message.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace tutti::core {

/// Numbered as tutti_status.
enum class Status : std::uint8_t {
  success,
  argument,
  setting,
  unsupported,
  mismatch,
  peer,
  timeout,
  aborted,
  interrupted,
  system,
  internal,
  forked
};

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, fmt::format_string<const Args&...> format,
                                                 Args... args) {
  throw Error(status, fmt::format(format, std::as_const(args)...));
}

/// The text for an errno value.
std::string system_message(int number);

/// Reports errno, as "cannot <action>: <cause>".
[[noreturn]] void fail_system(std::string_view action);

/// The exception that is being handled, as an Error.
Error current_error();

}  // namespace tutti::core
