#include "mpi/monitor.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <optional>

#include "base/text.hpp"
#include "mpi/preload.hpp"
#include "mpi/program.hpp"
#include "net/socket.hpp"

namespace tutti::cli {
namespace {

constexpr const char* monitor_variable = "LIBTUTTI_MPI_WITNESS";
constexpr std::string_view cancellation = "dismissed";
/// The same on every architecture. The headers of older systems lack it.
constexpr long pidfd_open_call = 434;
constexpr int look_every_ms = 200;

/// Opened by the watched process itself, so that they cannot come to mean another process with its id.
struct Watched {
  Descriptor status{open("/proc/self/stat", O_RDONLY | O_CLOEXEC)};
  /// Readable once the process has ended. Linux before 5.3 has none.
  Descriptor ending{static_cast<int>(syscall(pidfd_open_call, getpid(), 0))};

  [[nodiscard]] bool runs() const {
    std::array<char, 128> bytes{};
    if (pread(status.get(), bytes.data(), bytes.size() - 1, 0) <= 0) return false;
    // "ID (NAME) STATE ..."
    const std::string_view text = bytes.data();
    const char state = text.at(text.rfind(')') + 2);
    return state != 'Z' && state != 'X';
  }
};

/// A launcher takes the closing of a rank's pipes and sockets for its end.
void close_all_but(std::initializer_list<int> kept) {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    numbers.push_back(std::stoi(entry.path().filename()));
  for (const int number : numbers) {
    if (std::ranges::count(kept, number) == 0) close(number);
  }
}

/// The next word that a process of this user has sent; nothing if none waits.
std::optional<std::string> receive_word(const Descriptor& receiver) {
  for (;;) {
    std::array<char, 32> bytes{};
    iovec part{bytes.data(), bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{nullptr, 0, &part, 1, control.data(), control.size()};
    const ssize_t size = recvmsg(receiver.get(), &message, MSG_DONTWAIT);
    if (size < 0) return std::nullopt;
    ucred sender{};
    const cmsghdr* first = CMSG_FIRSTHDR(&message);
    if (first == nullptr || first->cmsg_type != SCM_CREDENTIALS) continue;
    std::memcpy(&sender, CMSG_DATA(first), sizeof sender);
    if (sender.uid == getuid()) return std::string(bytes.data(), static_cast<std::size_t>(size));
  }
}

void watch(const Descriptor& receiver, const Watched& watched, const std::string& program, bool is_in_job) {
  prctl(PR_SET_NAME, "tutti-witness");
  close_all_but({STDERR_FILENO, receiver.get(), watched.status.get(), watched.ending.get()});

  // Found now, so that the warning follows the program's end at once.
  std::string cause = why_mpi_is_unseen(program);
  for (;;) {
    std::array<pollfd, 2> events{{{receiver.get(), POLLIN, 0}, {watched.ending.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), look_every_ms);
    const bool ended = events[1].revents != 0 || !watched.runs();
    while (const auto word = receive_word(receiver)) {
      if (word == "intercepted" || word == cancellation) return;
      if (word == "started") cause = core::in_quotes(program) + " started MPI, but made no collective call";
    }
    if (ended) break;
  }
  write_all(STDERR_FILENO, fmt::format("tutti: warning: nothing was intercepted{}: {}\n",
                                       is_in_job ? " on rank 0" : "", cause));
}

}  // namespace

InterceptionMonitor::InterceptionMonitor(const std::string& program, std::optional<std::uint64_t> rank) {
  if (rank.value_or(0) != 0 || !core::variable(monitor_variable).empty()) return;
  // The first process of a container would adopt the monitor, and nothing outlives it.
  if (getpid() == 1) return;

  // Without a monitor the program still runs, so no failure here is an error.
  const auto address = core::Address::random_local();
  const Descriptor receiver(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sender_ = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Watched watched;
  const int on = 1;
  if (!watched.status || setsockopt(receiver.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(receiver.get(), address.raw(), address.length()) != 0 ||
      connect(sender_.get(), address.raw(), address.length()) != 0)
    return;
  set_variable(monitor_variable, address.text().substr(1));

  // Forked twice, or a program that waits for all its children would wait for ever.
  const pid_t child = fork();
  if (child == 0) {
    // Launchers send these to the whole process group, and programs live on. Here, the program has yet to
    // start.
    for (const int number : {SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
    try {
      if (fork() == 0) watch(receiver, watched, program, rank.has_value());
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
}

InterceptionMonitor::~InterceptionMonitor() {
  if (sender_) send(sender_.get(), cancellation.data(), cancellation.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace tutti::cli
