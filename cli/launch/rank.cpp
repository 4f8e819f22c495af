#include "launch/rank.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

constexpr int not_runnable = 126;
constexpr int not_found = 127;

void bind_to(const core::Cpus& cpus) {
  std::vector<cpu_set_t> mask(static_cast<std::size_t>(cpus.back()) / CPU_SETSIZE + 1);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  for (const int cpu : cpus) CPU_SET_S(cpu, bytes, mask.data());
  if (sched_setaffinity(0, bytes, mask.data()) != 0) core::fail_system("bind a rank (try --bind none)");
}

void redirect(const Descriptor& from, int to) {
  if (dup2(from.get(), to) < 0) core::fail_system("redirect a rank's input or output");
}

void apply(const RankSetup& setup) {
  if (!setup.cpus.empty()) bind_to(setup.cpus);
  if (!setup.reads_input) redirect(Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)), STDIN_FILENO);
  if (setup.output) redirect(setup.output, STDOUT_FILENO);
  if (setup.errors) redirect(setup.errors, STDERR_FILENO);
  for (const auto& [name, value] : setup.variables) {
    setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread
  }
}

}  // namespace

void execute(std::vector<std::string> command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  execvp(words[0], words.data());

  const int number = errno;
  const std::string& program = command[0];
  std::string cause = core::system_message(number);
  if (number == ENOENT) {
    const bool searched = program.find('/') == std::string::npos;
    if (access(program.c_str(), F_OK) == 0) {
      cause = searched ? fmt::format("it is not on the PATH (did you mean ./{}?)", program)
                       : "the interpreter that it names does not exist";
    } else if (searched) {
      cause = "it is not on the PATH";
    }
  }
  throw StartError(number == ENOENT ? not_found : not_runnable,
                   fmt::format("cannot run {}: {}", core::in_quotes(program), cause));
}

pid_t start_rank(const std::vector<std::string>& command, const RankSetup& setup, const Signals& signals) {
  // Running the program closes it, with nothing written.
  Pipe complaint;
  const pid_t parent = getpid();
  const pid_t process = fork();
  if (process < 0) core::fail_system("start a rank");
  if (process == 0) {
    try {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (getppid() != parent) _exit(not_runnable);
      apply(setup);
      signals.restore();
      execute(command);
    } catch (const std::exception& error) {
      write_all(complaint.writer.get(), error.what());
      const auto* start_error = dynamic_cast<const StartError*>(&error);
      _exit(start_error != nullptr ? start_error->status : not_runnable);
    }
  }
  complaint.writer = {};
  std::string message;
  if (!read_more(complaint.reader.get(), message)) return process;
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(process, &status, 0));
  throw StartError(WIFEXITED(status) ? WEXITSTATUS(status) : not_runnable, message);
}

}  // namespace tutti::cli
