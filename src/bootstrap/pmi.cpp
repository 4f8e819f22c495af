// A client of PMI-1: each request and each answer is a line of NAME=VALUE words.
//
// The program's MPI may use the same connection before and after. So nothing is read beyond an answer, and
// the session, which can end only once, lasts until the process exits.
#include <fcntl.h>
#include <netinet/in.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <mutex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/ancestors.hpp"
#include "bootstrap/blocking_io.hpp"
#include "bootstrap/launcher_store.hpp"
#include "bootstrap/pmi_answer.hpp"
#include "bootstrap/program_mpi.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

Fd duplicate_of(int descriptor) {
  return Fd::open("copy the connection to the launcher",
                  [&] { return fcntl(descriptor, F_DUPFD_CLOEXEC, 3); });
}

/// A wrapper or MPI_Finalize may have closed it, and the number may since have gone to something else.
Fd inherited_connection(int descriptor) {
  ucred peer{};
  socklen_t length = sizeof peer;
  const auto is_peer = [&](const Ancestor& ancestor) { return ancestor.pid == peer.pid; };
  if (getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 ||
      ((fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0 && std::ranges::none_of(ancestors(), is_peer))) {
    fail(Status::setting,
         "PMI_FD is {}, but that is no longer the connection to the launcher: MPI_Finalize, or a program "
         "between the launcher and this one, has closed it",
         descriptor);
  }
  return duplicate_of(descriptor);
}

/// Hydra answers a rank on its latest connection, so a second one would cut off the program's MPI.
Fd connection_of_mpi(std::uint16_t port) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto descriptor = static_cast<int>(parse_number(entry.path().filename().string()).value_or(0));
    sockaddr_in6 peer{};  // The family and the port lie at the same place in IPv4.
    socklen_t length = sizeof peer;
    if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &length) == 0 &&
        is_one_of(peer.sin6_family, AF_INET, AF_INET6) && ntohs(peer.sin6_port) == port)
      return duplicate_of(descriptor);
  }
  return {};
}

class PmiSession {
 public:
  void open(const Deadline& deadline) {
    const std::scoped_lock lock(mutex_);
    const bool replaced = precedes_mpi_ && program_mpi_state() == MpiState::started;
    if (!space_.empty() && !replaced) return;
    space_.clear();
    if (const auto descriptor = number_variable("PMI_FD", INT_MAX)) {
      socket_ = inherited_connection(*descriptor);
    } else {
      connect(deadline);
    }
    require("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", deadline);
    space_ = require("cmd=get_my_kvsname", "my_kvsname", deadline)["kvsname"];
    if (space_.empty()) fail(Status::system, "the launcher's PMI server did not name the job");
  }

  /// Hydra takes an exit without this for a crash. An MPI that has started says it, or means not to.
  void close() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && !space_.empty() && program_mpi_state() != MpiState::started)
      ask("cmd=finalize", "finalize_ack", Deadline(5s));
  }

  PmiAnswer ask(const std::string& request, std::string_view expected, const Deadline& deadline) {
    const std::scoped_lock lock(mutex_);
    if (awaits_answer_) fail(Status::system, "an earlier request to the launcher's PMI server has failed");
    awaits_answer_ = true;
    if (!send_all(socket_, request + "\n", deadline)) fail_to_answer(expected, deadline);
    PmiAnswer answer = receive_answer(expected, deadline);
    awaits_answer_ = false;
    return answer;
  }

  PmiAnswer require(const std::string& request, std::string_view expected, const Deadline& deadline) {
    PmiAnswer answer = ask(request, expected, deadline);
    if (!answer.succeeded()) {
      fail(Status::system, "the launcher's PMI server refused {}: {}", request.substr(0, request.find(' ')),
           in_quotes(answer["msg"]));
    }
    return answer;
  }

  [[nodiscard]] const std::string& space() const { return space_; }
  [[nodiscard]] Place place() const { return place_; }
  /// Keys cannot be put twice.
  int next_start_up() { return ++start_ups_; }

 private:
  void connect(const Deadline& deadline) {
    const std::string address = variable("PMI_PORT");
    precedes_mpi_ = program_mpi_state() != MpiState::started;
    socket_ = {};
    if (!precedes_mpi_) socket_ = connection_of_mpi(Address::resolve(address).front().port());
    if (!socket_) socket_ = connect_to_server(address, "the launcher at PMI_PORT", deadline);
    require(fmt::format("cmd=initack pmiid={}", number_variable("PMI_ID", INT_MAX).value_or(0)), "initack",
            deadline);
    const auto size = parse_number(receive_answer("set", deadline)["size"]);
    const auto rank = parse_number(receive_answer("set", deadline)["rank"]);
    receive_answer("set", deadline);
    if (!size || !rank || *size > max_ranks || *rank >= *size)
      fail(Status::setting, "the launcher at PMI_PORT gave no rank and size up to {}", max_ranks);
    place_ = {static_cast<Rank>(*rank), static_cast<int>(*size)};
  }

  PmiAnswer receive_answer(std::string_view expected, const Deadline& deadline) {
    constexpr std::size_t longest_line = 4 * KiB;
    std::string line;
    while (!line.ends_with('\n') && line.size() < longest_line) {
      const auto character = receive_exactly(socket_, 1, deadline);
      if (!character) fail_to_answer(expected, deadline);
      line += *character;
    }
    PmiAnswer answer(line);
    if (answer["cmd"] != expected || !line.ends_with('\n'))
      fail(Status::system, "the launcher's PMI server said {} in place of {}", in_quotes(line), expected);
    return answer;
  }

  [[noreturn]] static void fail_to_answer(std::string_view expected, const Deadline& deadline) {
    if (deadline.passed()) fail(Status::timeout, "the launcher's PMI server did not send {}", expected);
    fail(Status::peer,
         "the launcher has closed its PMI connection, which serves one program for each rank, and ends at "
         "MPI_Finalize");
  }

  std::recursive_mutex mutex_;
  Fd socket_;
  std::string space_;  ///< Empty until the session is open.
  Place place_;
  bool precedes_mpi_ = false;  ///< For PMI_PORT: an MPI that starts will replace this connection.
  bool awaits_answer_ = false;
  std::atomic<int> start_ups_ = 0;
};

PmiSession& open_pmi(const Deadline& deadline) {
  auto& session = per_process<PmiSession>();
  session.open(deadline);
  return session;
}

/// After the handlers of atexit, in which MPICH ends the session.
[[gnu::destructor]] void close_pmi_at_exit() {
  try {
    per_process<PmiSession>().close();
  } catch (const std::exception&) {  // The launcher has gone, or the session has ended.
  }
}

class PmiNames final : public LauncherStore {
 public:
  explicit PmiNames(const Deadline& deadline) : session_(open_pmi(deadline)) {}

  ~PmiNames() override {
    try {
      if (posted_)
        session_.ask("cmd=unpublish_name " + service_of(*posted_), "unpublish_result", Deadline(5s));
    } catch (const std::exception&) {  // Only a later start-up needs it gone, and that will report.
    }
  }

  void post(Rank own, const std::string& text, const Deadline& deadline) override {
    session_.require(fmt::format("cmd=publish_name {} port={}", service_of(own), text), "publish_result",
                     for_answer(deadline));
    posted_ = own;
  }

  std::optional<std::string> look(Rank rank, const Deadline& deadline) override {
    const PmiAnswer answer =
        session_.ask("cmd=lookup_name " + service_of(rank), "lookup_result", for_answer(deadline));
    return answer.succeeded() ? std::optional(answer["port"]) : std::nullopt;
  }

 private:
  /// Several jobs may share a name server.
  [[nodiscard]] std::string service_of(Rank rank) const {
    return fmt::format("service={}-{:x}-{}", protocol_name, hash_text(session_.space()), rank);
  }

  PmiSession& session_;
  std::optional<Rank> posted_;
};

class PmiKeys final : public LauncherStore {
 public:
  explicit PmiKeys(const Deadline& deadline)
      : session_(open_pmi(deadline)),
        key_(fmt::format("kvsname={} key={}-{}", session_.space(), protocol_name, session_.next_start_up())) {
  }

  void post(Rank own, const std::string& text, const Deadline& deadline) override {
    session_.require(fmt::format("cmd=put {}-{} value={}", key_, own, text), "put_result", deadline);
    try {
      session_.require("cmd=barrier_in", "barrier_out", at_barrier(deadline));
    } catch (const Error& error) {
      if (error.status() == Status::timeout) fail_at_barrier(deadline);
      throw;
    }
  }

  std::optional<std::string> look(Rank rank, const Deadline& deadline) override {
    return session_.require(fmt::format("cmd=get {}-{}", key_, rank), "get_result",
                            for_answer(deadline))["value"];
  }

 private:
  PmiSession& session_;
  std::string key_;
};

}  // namespace

std::unique_ptr<LauncherStore> pmi_store(bool has_name_service, const Deadline& deadline) {
  if (has_name_service) return std::make_unique<PmiNames>(deadline);
  return std::make_unique<PmiKeys>(deadline);
}

Place pmi_place(const Deadline& deadline) { return open_pmi(deadline).place(); }

}  // namespace tutti::core
