// Changing the surroundings of a process for good, and seeing what tutti does in them. Call these in ranks
// that are processes.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <functional>
#include <string>
#include <vector>

#include "bootstrap/blocking_io.hpp"
#include "engine/core/rank_status.hpp"
#include "net/socket.hpp"
#include "support/checker.hpp"
#include "support/hosts.hpp"
#include "transport/connect/handshake.hpp"

namespace tutti::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// Whether `change` succeeds in a child, which then ends.
bool is_possible(const std::function<bool()>& change);

/// From now on the system call fails with EPERM.
bool forbid(long system_call);
void set_limit(int resource, rlim_t limit);
/// Namespaces of these kinds, with a user namespace if the process may not have them otherwise.
bool enter_namespaces(int kinds);
/// Each in a mount namespace of its own.
bool mount_empty(const char* folder, const char* size);
bool replace_hosts_file(const std::string& content);

/// A control group below this process's own, with the time of one processor.
class OneProcessorQuota {
 public:
  OneProcessorQuota();
  OneProcessorQuota(const OneProcessorQuota&) = delete;
  OneProcessorQuota& operator=(const OneProcessorQuota&) = delete;
  ~OneProcessorQuota();
  [[nodiscard]] bool enter() const;

 private:
  std::string folder_;
};

/// Runs `body` in a child that has made so many hosts, and is on the last. If that cannot be, it skips the
/// test.
void on_hosts(int count, const std::function<void(const TestHosts&)>& body);
/// Moves to the host, and runs a shell command there.
void on_host(const TestHosts& hosts, int host, const std::string& command = "");
bool can_filter_packets();

/// The same as tutti_join with these settings. `comm` is set on success only.
tutti_status join_with(const std::string& settings, OwnedComm& comm);
/// Unlike join_store, it leaves the choice of interface to tutti.
OwnedComm join_in(const Store& store, int rank, int size, const std::string& settings = "");
/// The settings of a rank that meets the others at `address`.
std::string rank_settings(const std::string& address, int rank, int size);
std::string free_loopback_address();
core::Fd call_when_listening(const std::string& address);

/// Whether the other side hangs up, whatever it says before.
bool is_dropped(const core::Fd& socket);

enum class Way { address, id, store };
inline constexpr std::array all_ways{Way::address, Way::id, Way::store};

/// Starts one job in that way. Make it before the ranks start.
class Joiner {
 public:
  Joiner(Way way, std::string address) : way_(way), address_(std::move(address)) {}
  tutti_status join(int rank, int size, const std::string& settings, OwnedComm& comm) const;

 private:
  Way way_;
  std::string address_;
  Store store_;
  Shared<tutti_id> id_;
  Counter has_id_;
};

/// Of this process's first job.
core::Credentials own_credentials();

/// What `body` and the processes that it starts write to standard error.
std::string errors_of(const std::function<void()>& body);
int occurrences(std::string_view text, std::string_view words);

/// This process's sockets.
std::vector<core::Address> own_listeners();
int own_connections();
bool has_segment();

}  // namespace tutti::testing
