// Two hosts with network stacks of their own: nameless namespaces, which end with the test's processes.
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <string>

#include "support/checker.hpp"

namespace tutti::testing {
namespace {

/// Becomes root of a new user namespace if the process may not make a network one otherwise.
bool enter_new_network() {
  if (unshare(CLONE_NEWNET) == 0) return true;
  const uid_t user = geteuid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  return static_cast<bool>(std::ofstream("/proc/self/uid_map")
                           << "0 " + std::to_string(user) + " 1" << std::flush);
}

bool run_ip(const std::string& arguments) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe, cert-env33-c)
  return std::system(("PATH=$PATH:/usr/sbin:/sbin; ip " + arguments).c_str()) == 0;
}

/// Fills `hosts` with descriptors of two namespaces, joined by an interface that both call `wire`.
bool make_hosts(std::array<int, 2>& hosts) {
  for (int& host : hosts) {
    if (!enter_new_network()) return false;
    host = open("/proc/self/ns/net", O_RDONLY);
  }
  if (!run_ip("link add name wire type veth peer name wire netns /proc/self/fd/" +
              std::to_string(hosts[0]))) {
    return false;
  }
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (setns(hosts.at(i), CLONE_NEWNET) != 0 || !run_ip("link set lo up") || !run_ip("link set wire up") ||
        !run_ip("address add 192.0.2." + std::to_string(i + 1) + "/24 dev wire")) {
      return false;
    }
  }
  return true;
}

std::uint64_t bytes_received_on_wire() {
  std::ifstream table("/proc/self/net/dev");
  std::string word;
  while (table >> word && word != "wire:") continue;
  std::uint64_t bytes = 0;
  table >> bytes;
  return bytes;
}

TEST(Hosts, TwoRanksOnEachOfTwo) {
  const Counter unavailable;
  spawn(Ranks::processes, 1, [&](int) {
    std::array<int, 2> hosts{};
    if (!make_hosts(hosts)) return unavailable.add();
    constexpr std::uint64_t large = 70'001;
    const Store store;
    spawn(Ranks::processes, 4, [&](int rank) {
      ASSERT_EQ(setns(hosts.at(rank / 2), CLONE_NEWNET), 0);
      const tutti_config config{sizeof config, "interface=wire"};
      const tutti_store description = store.describe();
      tutti_comm* comm = nullptr;
      MUST(tutti_join_store(&description, rank, 4, &config, &comm));
      const OwnedComm owned(comm);
      for (const tutti_operation operation : all_collectives()) {
        for (const std::uint64_t count : {std::uint64_t{3}, large}) {
          check_case(comm, {.operation = operation, .count = count, .root = 3});
        }
      }
    });
    EXPECT_GT(bytes_received_on_wire(), large * sizeof(float));
  });
  if (unavailable.value() > 0)
    GTEST_SKIP() << "needs the ip program and the right to make network namespaces";
}

}  // namespace
}  // namespace tutti::testing
