// Jobs across hosts with network stacks of their own.
#include <fstream>
#include <string>
#include <vector>

#include "support/checker.hpp"
#include "support/hosts.hpp"
#include "support/report.hpp"
#include "support/sanitizers.hpp"

namespace tutti::testing {
namespace {

std::uint64_t bytes_received_on_wire() {
  std::ifstream table("/proc/self/net/dev");
  std::string word;
  while (table >> word && word != "wire:") continue;
  std::uint64_t bytes = 0;
  table >> bytes;
  return bytes;
}

void run_two_ranks_on_each_of_two_hosts(const std::string& transport, const char* fabric) {
  const Counter unavailable;
  spawn(Ranks::processes, 1, [&](int) {
    TestHosts hosts;
    if (!hosts.make(2)) return unavailable.add();
    constexpr std::uint64_t large = 70'001;
    spawn(Ranks::processes, 4, [&](int rank) {
      ASSERT_TRUE(hosts.enter(rank / 2));
      const std::string settings = "size=4 job_key=secret address=" + TestHosts::address(0) +
                                   ":7000 rank=" + std::to_string(rank) + " transport=" + transport;
      const tutti_config config{sizeof config, settings.c_str()};
      tutti_comm* comm = nullptr;
      MUST(tutti_join(&config, &comm));
      const OwnedComm owned(comm);
      for (const tutti_operation operation : all_collectives()) {
        for (const std::uint64_t count : {std::uint64_t{3}, large}) {
          check_case(comm, {.operation = operation, .count = count, .root = 3});
        }
      }
      EXPECT_TRUE(section_of(comm).at("transport").get<std::string>().starts_with(fabric));
    });
    EXPECT_GT(bytes_received_on_wire(), large * sizeof(float));
  });
  if (unavailable.value() > 0)
    GTEST_SKIP() << "needs the ip program and the right to make network namespaces";
}

TEST(Hosts, TwoRanksOnEachOfTwoStartFromAnAddress) { run_two_ranks_on_each_of_two_hosts("auto", "tcp"); }

TEST(Hosts, TwoRanksOnEachOfTwoUseOfiBetweenThem) {
  if (std::string_view(STRICT_PROVIDER).empty()) GTEST_SKIP() << "the build found no libfabric";
  if (sanitized) GTEST_SKIP() << "under a sanitizer the provider tcp takes too long to start";
  // These addresses are not private, so TCP would take over in order to encrypt.
  run_two_ranks_on_each_of_two_hosts("shm,ofi encrypt=off", "ofi/");
}

TEST(Hosts, ForwardingReachesHostsThatNoPayloadReachesDirectly) {
  const Counter unavailable;
  spawn(Ranks::processes, 1, [&](int) {
    constexpr int size = 6;
    TestHosts hosts;
    if (!hosts.make(size) || !hosts.limit_payload_to(1)) return unavailable.add();
    const Store store;
    spawn(Ranks::processes, size, [&](int rank) {
      ASSERT_TRUE(hosts.enter(rank));
      const tutti_store description = store.describe();
      tutti_comm* comm = nullptr;
      const tutti_config config{sizeof config, "reach=1"};
      MUST(tutti_join_store(&description, rank, size, &config, &comm));
      const OwnedComm owned(comm);
      for (const tutti_operation operation : all_collectives()) {
        if (operation == TUTTI_ALLTOALLV || operation == TUTTI_GATHERV || operation == TUTTI_SCATTERV)
          continue;
        for (const auto& [members, stride] : {std::pair{2, 3}, {3, 2}, {6, 1}}) {
          check_case(comm, {.operation = operation,
                            .count = 20'011,
                            .root = 1,
                            .group_size = members,
                            .group_stride = stride});
        }
      }
      // The same call without forwarding shows that the payload really cannot pass.
      std::vector<int> data(20'011);
      Call direct{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}};
      direct.options = {sizeof direct.options, "forwarding=false timeout=500ms", nullptr, 2, 3};
      EXPECT_ERROR(direct.run(comm), TUTTI_ERROR_TIMEOUT, "allreduce");
    });
  });
  if (unavailable.value() > 0)
    GTEST_SKIP() << "needs the ip and nft programs and the right to make network namespaces";
}

}  // namespace
}  // namespace tutti::testing
