#include "support/surroundings.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "bootstrap/blocking_io.hpp"
#include "support/folder.hpp"

namespace tutti::testing {
namespace {

bool write_to(const std::string& path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

/// The descriptors that are sockets, and listen or do not.
std::vector<int> own_sockets(bool listening) {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t length = sizeof listens;
    if (number > STDERR_FILENO && getsockopt(number, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) == 0 &&
        (listens != 0) == listening)
      numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

bool is_possible(const std::function<bool()>& change) {
  const Counter succeeded;
  spawn(Ranks::processes, 1, [&](int) {
    if (change()) succeeded.add();
  });
  return succeeded.value() > 0;
}

bool forbid(long system_call) {
  std::array<sock_filter, 4> rules{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
       BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<unsigned>(system_call), 0, 1),
       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

void set_limit(int resource, rlim_t limit) {
  rlimit limits{};
  ASSERT_EQ(getrlimit(resource, &limits), 0);
  limits.rlim_cur = limit;
  ASSERT_EQ(setrlimit(resource, &limits), 0);
}

bool enter_namespaces(int kinds) {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  if ((kinds & CLONE_NEWUSER) != 0 || unshare(kinds) != 0) {
    if (unshare(kinds | CLONE_NEWUSER) != 0 || !write_to("/proc/self/uid_map", "0 " + user + " 1") ||
        !write_to("/proc/self/setgroups", "deny") || !write_to("/proc/self/gid_map", "0 " + group + " 1"))
      return false;
  }
  // Or mounts would show outside.
  return (kinds & CLONE_NEWNS) == 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

bool mount_empty(const char* folder, const char* size) {
  return enter_namespaces(CLONE_NEWNS) &&
         mount("tmpfs", folder, "tmpfs", 0, (std::string("size=") + size).c_str()) == 0;
}

bool replace_hosts_file(const std::string& content) {
  return mount_empty("/dev/shm", "64k") && write_to("/dev/shm/hosts", content) &&
         mount("/dev/shm/hosts", "/etc/hosts", nullptr, MS_BIND, nullptr) == 0;
}

OneProcessorQuota::OneProcessorQuota() {
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; folder_.empty() && std::getline(groups, line);) {
    const bool version1 = line.find(":cpu:") != std::string::npos || line.find(":cpu,") != std::string::npos;
    if (!version1 && !line.starts_with("0::")) continue;
    const std::string parent =
        (version1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup") + line.substr(line.find(":/") + 1);
    const std::string folder = parent + "/tutti-test-" + std::to_string(getpid());
    if (!std::filesystem::exists(parent + "/cgroup.procs") || mkdir(folder.c_str(), 0755) != 0) continue;
    if (version1 ? write_to(folder + "/cpu.cfs_quota_us", content_of(folder + "/cpu.cfs_period_us"))
                 : write_to(folder + "/cpu.max", "100000 100000")) {
      folder_ = folder;
    } else {
      rmdir(folder.c_str());
    }
  }
}

OneProcessorQuota::~OneProcessorQuota() { rmdir(folder_.c_str()); }

bool OneProcessorQuota::enter() const { return !folder_.empty() && write_to(folder_ + "/cgroup.procs", "0"); }

void on_hosts(int count, const std::function<void(const TestHosts&)>& body) {
  const bool made = is_possible([&] {
    TestHosts hosts;
    if (!hosts.make(count)) return false;
    body(hosts);
    return true;
  });
  if (!made && !::testing::Test::HasFailure())
    GTEST_SKIP() << "needs the ip program and the right to make network namespaces";
}

void on_host(const TestHosts& hosts, int host, const std::string& command) {
  if (!hosts.enter(host) || (!command.empty() && !shell(command)))
    throw std::runtime_error("cannot do this on a test host: " + command);
}

bool can_filter_packets() {
  return is_possible(
      [] { return enter_namespaces(CLONE_NEWNET) && shell("nft add table inet t 2>/dev/null"); });
}

tutti_status join_with(const std::string& settings, OwnedComm& comm) {
  const tutti_config config{sizeof config, settings.c_str()};
  tutti_comm* joined = nullptr;
  const tutti_status status = tutti_join(&config, &joined);
  comm.reset(joined);
  return status;
}

OwnedComm join_in(const Store& store, int rank, int size, const std::string& settings) {
  const tutti_config config{sizeof config, settings.c_str()};
  const tutti_store description = store.describe();
  tutti_comm* comm = nullptr;
  MUST(tutti_join_store(&description, rank, size, &config, &comm));
  return OwnedComm(comm);
}

std::string rank_settings(const std::string& address, int rank, int size) {
  return fmt::format("job_key=a-secret-of-the-job address={} rank={} size={} ", address, rank, size);
}

std::string free_loopback_address() {
  return core::Address::bound_to(core::listen_on(core::Address::loopback())).text();
}

core::Fd call_when_listening(const std::string& address) {
  const core::Address wanted = core::Address::resolve(address).front();
  for (std::string attempts;; usleep(2000)) {
    if (core::Fd socket = core::connect_within(wanted, core::Deadline(core::forever), attempts))
      return socket;
  }
}

bool is_dropped(const core::Fd& socket) {
  const core::Deadline deadline(std::chrono::seconds(60));
  while (core::receive_exactly(socket, 1, deadline)) continue;
  return !deadline.passed();
}

tutti_status Joiner::join(int rank, int size, const std::string& settings, OwnedComm& comm) const {
  if (way_ == Way::address)
    return join_with(fmt::format("address={} rank={} size={} {}", address_, rank, size, settings), comm);
  const tutti_config config{sizeof config, settings.c_str()};
  tutti_comm* joined = nullptr;
  const tutti_store description = store_.describe();
  if (way_ == Way::id && rank == 0) {
    MUST(tutti_make_id(&config, &*id_));
    has_id_.add();
  }
  if (way_ == Way::id) has_id_.await(1);
  const tutti_status status = way_ == Way::id ? tutti_join_id(&*id_, rank, size, &config, &joined)
                                              : tutti_join_store(&description, rank, size, &config, &joined);
  comm.reset(joined);
  return status;
}

core::Credentials own_credentials() {
  const core::RecorderDump own = core::read_recorders(getpid()).at(0);
  return {own.job, own.key, own.rank};
}

std::string errors_of(const std::function<void()>& body) {
  ::testing::internal::CaptureStderr();
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  return ::testing::internal::GetCapturedStderr();
}

int occurrences(std::string_view text, std::string_view words) {
  int count = 0;
  for (auto at = text.find(words); at != std::string_view::npos; at = text.find(words, at + 1)) ++count;
  return count;
}

std::vector<core::Address> own_listeners() {
  std::vector<core::Address> addresses;
  for (const int number : own_sockets(true))
    addresses.push_back(
        core::Address::bound_to(core::Fd::open("copy a socket", [=] { return dup(number); })));
  return addresses;
}

int own_connections() { return static_cast<int>(own_sockets(false).size()); }

bool has_segment() { return content_of("/proc/self/maps").find("tutti-segment") != std::string::npos; }

}  // namespace tutti::testing
