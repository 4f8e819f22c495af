// A line that says what is being measured.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

namespace tutti::cli {

/// Shows on standard error while it lives, if that is a terminal.
class ProgressLine {
 public:
  ProgressLine(bool wanted, std::size_t done, std::size_t total, std::string_view what)
      : shown_(wanted && isatty(STDERR_FILENO) != 0) {
    if (shown_) fmt::print(stderr, "[{}/{}] measuring {}", done + 1, total, what);
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

 private:
  bool shown_;
};

}  // namespace tutti::cli
