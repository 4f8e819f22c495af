#include "cli/shell.hpp"

#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>

#include "base/text.hpp"

namespace tutti::testing {
namespace {

/// Only there to turn a hang into a failure.
constexpr int timeout_ms = 120'000;

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (std::size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

Shell::Shell(const std::string& script, Attached attached) {
  cli::Pipe input;
  cli::Pipe output;
  cli::Descriptor terminal;
  std::array<char, 64> terminal_name{};
  if (attached == Attached::terminal) {
    output_ = cli::Descriptor(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (unlockpt(output_.get()) != 0 ||
        ptsname_r(output_.get(), terminal_name.data(), terminal_name.size()) != 0) {
      core::fail_system("open a terminal");
    }
    terminal = cli::Descriptor(open(terminal_name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    input_ = cli::Descriptor(fcntl(output_.get(), F_DUPFD_CLOEXEC, 0));
  } else {
    input_ = std::move(input.writer);
    output_ = std::move(output.reader);
  }
  // A session's leader takes the first terminal that it opens for its own.
  const std::string redirection = terminal ? fmt::format("<>{} >&0 2>&0", terminal_name.data()) : "2>errors";
  const std::string text = fmt::format("cd '{}'; PATH='{}':$PATH; unset OMP_NUM_THREADS; exec {}\n{}",
                                       folder_.path().string(), COMMAND_FOLDER, redirection, script);
  process_ = fork();
  if (process_ < 0) core::fail_system("start a shell");
  if (process_ == 0) {
    setsid();
    // A test runner in the background, or under nohup, ignores some.
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE}) std::signal(number, SIG_DFL);
    dup2(terminal ? terminal.get() : input.reader.get(), STDIN_FILENO);
    dup2(terminal ? terminal.get() : output.writer.get(), STDOUT_FILENO);
    execlp("bash", "bash", "-c", text.c_str(), nullptr);
    _exit(127);
  }
}

Shell::~Shell() {
  if (process_ == 0) return;
  kill(-process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

void Shell::type(std::string_view text) const { cli::write_all(input_.get(), text); }

bool Shell::read_output() {
  pollfd readable{output_.get(), POLLIN, 0};
  if (poll(&readable, 1, timeout_ms) == 0) throw std::runtime_error("something still runs, after: " + seen_);
  return cli::read_more(output_.get(), seen_);
}

const std::string& Shell::await(std::string_view text, int times) {
  while (occurrences(seen_, text) < times) {
    if (!read_output()) throw std::runtime_error(fmt::format("the output ended without {}: {}", text, seen_));
  }
  return seen_;
}

Result Shell::finish() {
  input_ = {};
  while (read_output()) {
  }
  int status = 0;
  waitpid(std::exchange(process_, 0), &status, 0);
  std::string errors;
  std::ifstream file(folder_.path() / "errors");
  std::getline(file, errors, '\0');
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), seen_, errors};
}

std::vector<std::string> lines(std::string_view text) {
  const auto pieces = core::split(text, "\n");
  return {pieces.begin(), pieces.end()};
}

}  // namespace tutti::testing
