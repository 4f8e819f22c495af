#include "mpi/witness.hpp"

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

constexpr const char* witness_variable = "LIBTUTTI_MPI_WITNESS";
constexpr std::string_view dismissal = "dismissed";
/// The same on every architecture. The headers of older systems lack it.
constexpr long pidfd_open_call = 434;
constexpr int look_every_ms = 200;

/// Slurm's comes last: mpirun's ranks inherit it from the daemon that srun started.
std::optional<std::uint64_t> rank_in_mpi_job() {
  for (const char* name :
       {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID"}) {
    if (const auto rank = core::parse_number(core::variable(name))) return rank;
  }
  return {};
}

/// Opened by the watched process itself, so that they cannot come to mean a stranger with its id.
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
std::optional<std::string> receive_word(const Descriptor& mailbox) {
  for (;;) {
    std::array<char, 32> bytes{};
    iovec part{bytes.data(), bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
    msghdr message{nullptr, 0, &part, 1, control.data(), control.size()};
    const ssize_t size = recvmsg(mailbox.get(), &message, MSG_DONTWAIT);
    if (size < 0) return std::nullopt;
    ucred sender{};
    const cmsghdr* first = CMSG_FIRSTHDR(&message);
    if (first == nullptr || first->cmsg_type != SCM_CREDENTIALS) continue;
    std::memcpy(&sender, CMSG_DATA(first), sizeof sender);
    if (sender.uid == getuid()) return std::string(bytes.data(), static_cast<std::size_t>(size));
  }
}

void keep_watch(const Descriptor& mailbox, const Watched& watched, const std::string& program) {
  prctl(PR_SET_NAME, "tutti-witness");
  close_all_but({STDERR_FILENO, mailbox.get(), watched.status.get(), watched.ending.get()});

  // Found now, so that the warning follows the program's end at once.
  std::string cause = why_mpi_is_unseen(program);
  for (;;) {
    std::array<pollfd, 2> events{{{mailbox.get(), POLLIN, 0}, {watched.ending.get(), POLLIN, 0}}};
    poll(events.data(), events.size(), look_every_ms);
    const bool ended = events[1].revents != 0 || !watched.runs();
    while (const auto word = receive_word(mailbox)) {
      if (word == "intercepted" || word == dismissal) return;
      if (word == "started")
        cause = core::in_quotes(program) + " started MPI, but made no blocking collective call";
    }
    if (ended) break;
  }
  write_all(STDERR_FILENO, fmt::format("tutti: warning: nothing was intercepted{}: {}\n",
                                       rank_in_mpi_job() ? " on rank 0" : "", cause));
}

}  // namespace

Witness::Witness(const std::string& program) {
  if (rank_in_mpi_job().value_or(0) != 0 || !core::variable(witness_variable).empty()) return;
  // The first process of a container would adopt the witness, and nothing outlives it.
  if (getpid() == 1) return;

  // Without a witness the program still runs, so no failure here is an error.
  const auto address = core::Address::random_local();
  const Descriptor mailbox(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  line_ = Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Watched watched;
  const int on = 1;
  if (!watched.status || setsockopt(mailbox.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(mailbox.get(), address.raw(), address.length()) != 0 ||
      connect(line_.get(), address.raw(), address.length()) != 0)
    return;
  set_variable(witness_variable, address.text().substr(1));

  // Forked twice, or a program that waits for all its children would wait for ever.
  const pid_t child = fork();
  if (child == 0) {
    // Launchers send these to the whole process group, and programs live on. Here, the program has yet to
    // start.
    for (const int number : {SIGUSR1, SIGUSR2}) std::signal(number, SIG_IGN);
    try {
      if (fork() == 0) keep_watch(mailbox, watched, program);
    } catch (const std::exception&) {
      _exit(1);
    }
    _exit(0);
  }
  if (child > 0) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
}

Witness::~Witness() {
  if (line_) send(line_.get(), dismissal.data(), dismissal.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace tutti::cli
