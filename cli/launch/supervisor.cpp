#include "launch/supervisor.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "base/text.hpp"
#include "launch/children.hpp"

namespace tutti::cli {
namespace {

using core::Clock;
using namespace std::chrono_literals;

constexpr auto terminate_to_kill = 1s;
/// For helpers that finish just after their rank: a `tee`, or Python's resource tracker.
constexpr auto linger = 500ms;

class Supervisor {
 public:
  Supervisor(const Signals& signals, const Descriptor& launcher) : signals_(signals), launcher_(launcher) {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  /// After a clean end, what the ranks have started may still be writing their results.
  ~Supervisor() {
    if (!has_ended_cleanly_) kill_children();
  }

  void start(const std::vector<std::string>& command, const RankSetup& setup) {
    const auto rank = static_cast<core::Rank>(running_.size());
    running_.emplace(start_rank(command, setup, signals_), rank);
  }

  Outcome watch(core::Duration grace) {
    const auto all_ended = [&] { return running_.empty(); };
    wait_until([&] { return all_ended() || !failures_.empty(); }, std::nullopt);
    wait_until(all_ended, grace);
    Outcome outcome = failures_so_far();
    has_ended_cleanly_ = all_ended() && failures_.empty();
    if (!all_ended()) {
      outcome.failures.push_back(fmt::format("ended {}, still running {} later",
                                             core::ranks_text(running_ranks()), core::duration_text(grace)));
      signal_ranks(SIGTERM);
      wait_until(all_ended, terminate_to_kill);
      signal_ranks(SIGKILL);
    }
    wait_until([] { return !has_children(); }, linger);
    return outcome;
  }

 private:
  struct Failure {
    int wait_status;
    std::vector<core::Rank> ranks;
  };

  /// Gives up at the time limit, and at once if the launcher has died.
  void wait_until(auto done, std::optional<core::Duration> limit) {
    const auto start = Clock::now();
    while (!done() && launcher_lives_) {
      int milliseconds = -1;
      if (limit) {
        const auto left = std::min<core::Duration>(start + *limit - Clock::now(), 1h);
        if (left <= 0s) return;
        milliseconds = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
      }
      std::array<pollfd, 2> events{{{signals_.descriptor(), POLLIN, 0}, {launcher_.get(), POLLIN, 0}}};
      if (poll(events.data(), events.size(), milliseconds) < 0 && errno != EINTR)
        core::fail_system("watch the ranks");
      if (events[0].revents != 0) take_signal();
      if (events[1].revents != 0) take_orders();
    }
  }

  /// Any other signal went to many processes at once, and reaches the ranks without the supervisor.
  void take_signal() {
    const signalfd_siginfo signal = signals_.next();
    if (signal.ssi_signo != SIGCHLD) return;
    // The signal names the child that ended first; waitpid alone would give the oldest.
    if (signal.ssi_pid != 0) reap(static_cast<pid_t>(signal.ssi_pid));
    while (reap(-1)) {
    }
  }

  void take_orders() {
    std::string numbers;
    launcher_lives_ = read_more(launcher_.get(), numbers);
    for (const char number : numbers) signal_ranks(number);
  }

  bool reap(pid_t which) {
    int status = 0;
    const pid_t process = waitpid(which, &status, WNOHANG);
    if (const auto rank = running_.extract(process); rank && status != 0) {
      auto alike = std::ranges::find(failures_, status, &Failure::wait_status);
      if (alike == failures_.end()) alike = failures_.insert(alike, {status, {}});
      alike->ranks.push_back(rank.mapped());
    }
    return process > 0;
  }

  void signal_ranks(int number) const {
    for (const auto& [process, rank] : running_) kill(process, number);
  }

  [[nodiscard]] std::vector<core::Rank> running_ranks() const {
    std::vector<core::Rank> ranks;
    ranks.reserve(running_.size());
    for (const auto& [process, rank] : running_) ranks.push_back(rank);
    std::ranges::sort(ranks);
    return ranks;
  }

  /// The first failure is the likely cause, so it stands alone. Later ones that ended alike share a line.
  [[nodiscard]] Outcome failures_so_far() const {
    Outcome outcome;
    for (auto [status, ranks] : failures_) {
      if (outcome.failures.empty()) {
        outcome = {shell_status(status), {fmt::format("rank {} {}", ranks.front(), ending_text(status))}};
        ranks.erase(ranks.begin());
      }
      std::ranges::sort(ranks);
      if (ranks.empty()) continue;
      outcome.failures.push_back(fmt::format("then {} {}", core::ranks_text(ranks), ending_text(status)));
    }
    return outcome;
  }

  const Signals& signals_;
  const Descriptor& launcher_;
  bool launcher_lives_ = true;
  bool has_ended_cleanly_ = false;
  std::map<pid_t, core::Rank> running_;
  std::vector<Failure> failures_;
};

}  // namespace

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

std::string ending_text(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int number = WTERMSIG(wait_status);
  return fmt::format("died of signal {} ({}){}", number, strsignal(number),  // NOLINT(concurrency-mt-unsafe)
                     WCOREDUMP(wait_status) ? ", core dumped" : "");
}

Outcome supervise(const std::vector<std::string>& command, std::vector<RankSetup> setups,
                  core::Duration grace, const Signals& signals, const Descriptor& launcher) {
  // Killing the launcher by name must miss the supervisor.
  prctl(PR_SET_NAME, "rank-keeper");
  adopt_orphans();
  try {
    Supervisor supervisor(signals, launcher);
    for (const RankSetup& setup : setups) supervisor.start(command, setup);
    setups.clear();
    // The ranks stay in the launcher's process group, which owns the terminal. Killing that group must miss
    // the supervisor too. It leaves the session as well: from within, it would make the last rank's end
    // orphan the group, and the kernel hangs up on an orphaned group in which any process is stopped.
    setsid();
    return supervisor.watch(grace);
  } catch (const StartError& error) {
    return {error.status, {error.what()}};
  } catch (const std::exception& error) {
    return {1, {error.what()}};
  }
}

}  // namespace tutti::cli
