#include "launch/children.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/text.hpp"

namespace tutti::cli {
namespace {

bool has_child(idtype_t which, pid_t process) {
  siginfo_t info{};
  return waitid(which, static_cast<id_t>(process), &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

void adopt_orphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

bool has_children() { return has_child(P_ALL, 0); }

std::vector<pid_t> children() {
  std::vector<pid_t> found;
  if (!has_children()) return found;
  // Not every kernel has /proc/PID/task/TID/children.
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    const auto process = static_cast<pid_t>(core::parse_number(entry.path().filename().string()).value_or(0));
    if (process != 0 && has_child(P_PID, process)) found.push_back(process);
  }
  return found;
}

void kill_children(std::vector<pid_t> spared) {
  // Only children are ever signalled: until it is reaped, a child's id cannot pass to another process.
  for (;;) {
    std::vector<pid_t> killed;
    for (const pid_t child : children()) {
      if (std::ranges::count(spared, child) == 0)
        (kill(child, SIGKILL) == 0 ? killed : spared).push_back(child);
    }
    if (killed.empty()) return;
    for (const pid_t child : killed) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  }
}

}  // namespace tutti::cli
