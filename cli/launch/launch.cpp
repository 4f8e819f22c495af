#include "launch/launch.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/process.hpp"
#include "bootstrap/user_key.hpp"
#include "launch/children.hpp"
#include "launch/labels.hpp"
#include "launch/shares.hpp"
#include "launch/supervisor.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t secret_digits = 32;

/// A pipe must not land on the number of a standard stream that the caller closed.
void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) core::fail_system("open /dev/null");
  }
}

std::vector<RankSetup> describe_ranks(int ranks) {
  const std::string address = fmt::format("@tutti-{}", core::random_text(secret_digits));
  const std::string key = std::string(core::launchers_key_prefix) +
                          core::random_text(secret_digits - core::launchers_key_prefix.size());
  std::vector<RankSetup> setups;
  setups.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    setups.push_back({.variables = {{"TUTTI_RANK", std::to_string(rank)},
                                    {"TUTTI_SIZE", std::to_string(ranks)},
                                    {"TUTTI_ADDRESS", address},
                                    {"TUTTI_JOB_KEY", key}},
                      .reads_input = rank == 0});
  }
  return setups;
}

void share_cores(std::vector<RankSetup>& setups) {
  const auto ranks = static_cast<int>(setups.size());
  std::vector<Share> shares = divide(numa_nodes(core::allowed_cpus()), ranks);
  shares.resize(setups.size());
  const std::optional<double> quota = core::cpu_quota();
  const bool is_chosen = !core::variable("OMP_NUM_THREADS").empty();
  for (std::size_t rank = 0; rank < setups.size(); ++rank) {
    setups[rank].cpus = shares[rank].cpus;
    if (is_chosen) continue;
    const int threads =
        quota ? std::min(shares[rank].cores, static_cast<int>(*quota / ranks)) : shares[rank].cores;
    setups[rank].variables["OMP_NUM_THREADS"] = std::to_string(std::max(threads, 1));
  }
}

std::vector<LabelledStream> capture_output(std::vector<RankSetup>& setups) {
  const std::size_t width = std::to_string(setups.size() - 1).size();
  std::vector<LabelledStream> streams;
  for (std::size_t rank = 0; rank < setups.size(); ++rank) {
    const auto capture = [&](int destination) {
      Pipe pipe;
      streams.push_back({std::move(pipe.reader), destination, fmt::format("[{:>{}}] ", rank, width)});
      return std::move(pipe.writer);
    };
    setups[rank].output = capture(STDOUT_FILENO);
    setups[rank].errors = capture(STDERR_FILENO);
  }
  return streams;
}

struct Ending {
  int wait_status = 0;
  bool interrupted = false;
};

Ending pass_signals(const Signals& signals, const Descriptor& signal_pipe, pid_t supervisor) {
  Ending ending;
  while (waitpid(supervisor, &ending.wait_status, WNOHANG) == 0) {
    const signalfd_siginfo signal = signals.next();
    const auto number = static_cast<char>(signal.ssi_signo);
    // The terminal sends its keys to the ranks as well.
    const bool typed = signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (number != SIGCHLD && !typed) write_all(signal_pipe.get(), {&number, 1});
    ending.interrupted |= number == SIGINT;
  }
  return ending;
}

}  // namespace

int launch(const Job& job) {
  fill_standard_streams();
  std::vector<RankSetup> setups = describe_ranks(job.ranks);
  if (job.bind) share_cores(setups);
  std::vector<LabelledStream> streams = job.label ? capture_output(setups) : std::vector<LabelledStream>();

  // A shell that executes the launcher may leave it children, such as the `tee` of `> >(tee log)`.
  const std::vector<pid_t> inherited = children();
  adopt_orphans();
  const Signals signals;
  Pipe signal_pipe;
  Pipe report;
  const pid_t supervisor = fork();
  if (supervisor < 0) core::fail_system("start the job");
  if (supervisor == 0) {
    streams.clear();
    signal_pipe.writer = {};
    const Outcome outcome = supervise(job.command, std::move(setups), job.grace, signals, signal_pipe.reader);
    for (const std::string& line : outcome.failures) write_all(report.writer.get(), "tutti: " + line + "\n");
    _exit(outcome.status);
  }
  setups.clear();
  report.writer = {};

  // On a thread, so that a stalled reader of the output does not hold up signals.
  std::jthread copier(copy_labelled, std::move(streams));
  const Ending ending = pass_signals(signals, signal_pipe.writer, supervisor);
  std::string failures;
  if (WIFSIGNALED(ending.wait_status)) {
    kill_children(inherited);
    failures =
        fmt::format("tutti: the ranks were killed because rank-keeper {}\n", ending_text(ending.wait_status));
  }
  while (read_more(report.reader.get(), failures)) {
  }
  signals.restore();
  copier.join();
  write_all(STDERR_FILENO, failures);

  const int status = shell_status(ending.wait_status);
  // A shell leaves its loop or script only if the command itself died of the interrupt.
  if (ending.interrupted && status == 128 + SIGINT) std::raise(SIGINT);
  return status;
}

}  // namespace tutti::cli
