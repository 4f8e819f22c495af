// Running the `tutti` command as a user does: from a shell, in a folder of its own.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "launch/pipe.hpp"
#include "support/folder.hpp"

namespace tutti::testing {

struct Result {
  /// Negative: the signal that ended the script.
  int status;
  std::string output;
  std::string errors;
};

enum class Attached { pipes, terminal };

/// A running script, in a session of its own. Standard error goes to a file, unless there is a terminal.
class Shell {
 public:
  explicit Shell(const std::string& script, Attached attached = Attached::pipes);
  Shell(const Shell&) = delete;
  Shell& operator=(const Shell&) = delete;
  ~Shell();

  [[nodiscard]] pid_t process() const { return process_; }
  void type(std::string_view text) const;
  /// Returns all output so far, once it holds `text` so many times. Throws if it ends before.
  const std::string& await(std::string_view text, int times = 1);
  /// Returns when every process that inherited the output has ended, so it hangs on an orphan, and then
  /// throws.
  Result finish();

 private:
  bool read_output();

  TemporaryFolder folder_;
  cli::Descriptor input_;
  cli::Descriptor output_;
  pid_t process_;
  std::string seen_;
};

inline Result run(const std::string& script) { return Shell(script).finish(); }

std::vector<std::string> lines(std::string_view text);

}  // namespace tutti::testing
