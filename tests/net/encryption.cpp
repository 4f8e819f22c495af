// What someone on the wire can read, repeat or change. The addresses of test hosts are not private ones.
#include "bootstrap/blocking_io.hpp"
#include "net/capture.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

constexpr std::string_view marker = "a marker of data";
constexpr const char* user_key = "the-key-that-the-user-gave";

std::string marked_data() {
  std::string data;
  while (data.size() < 8192) data += marker;
  return data;
}

tutti_status send_from_0_to_1(tutti_comm* comm, std::string& data) {
  auto* words = reinterpret_cast<int*>(data.data());
  const std::size_t count = data.size() / sizeof(int);
  return (tutti_rank(comm) == 0 ? send_call(words, count, 1, 0) : receive_call(words, count, 0, 0)).run(comm);
}

std::string report_of(tutti_comm* comm) {
  const char* text = "";
  MUST(tutti_report(comm, TUTTI_REPORT_TEXT, &text));
  return text;
}

struct Overheard {
  bool data;
  std::string report;
};

/// Two ranks join in one of the `Way`s and send the marker. No key, and no card, may be on the wire.
Overheard overhear(const TestHosts& hosts, Way way, const std::string& settings) {
  const Joiner joiner(way, TestHosts::address(0) + ":7000");
  const Shared<std::array<char, 1024>> report;
  const Shared<std::array<char, 128>> job_key;
  on_host(hosts, 0);
  Capture capture;
  spawn(Ranks::processes, 2, [&](int rank) {
    on_host(hosts, rank);
    OwnedComm comm;
    MUST(joiner.join(rank, 2, fmt::format("job_key={} host=name-of-host-{} {}", user_key, rank, settings),
                     comm));
    std::string data = rank == 0 ? marked_data() : std::string(marked_data().size(), ' ');
    MUST(send_from_0_to_1(comm.get(), data));
    EXPECT_EQ(data, marked_data());
    if (rank == 1) return;
    report_of(comm.get()).copy(report->data(), report->size() - 1);
    own_credentials().key.copy(job_key->data(), job_key->size() - 1);
  });
  const std::string wire = capture.all();
  const std::string key = job_key->data();
  EXPECT_GT(wire.size(), marked_data().size());
  EXPECT_EQ(key.size(), core::key_length);
  for (const std::string& secret :
       {std::string(user_key), key.substr(0, 16), key.substr(48), std::string("name-of-host")})
    EXPECT_EQ(wire.find(secret), std::string::npos) << secret;
  return {wire.find(marker) != std::string::npos, report->data()};
}

TEST(Encryption, AnOpenNetworkShowsNeitherKeysNorData) {
  on_hosts(2, [](const TestHosts& hosts) {
    for (const Way way : all_ways) {
      const Overheard heard = overhear(hosts, way, "");
      EXPECT_FALSE(heard.data);
      EXPECT_THAT(heard.report, HasSubstr("links: tcp to rank 1, with TLS 1.3\n"));
    }
    const Overheard plain = overhear(hosts, Way::address, "encrypt=off");
    EXPECT_TRUE(plain.data);
    EXPECT_THAT(plain.report, HasSubstr("links: tcp to rank 1, not encrypted\n"));
  });
}

TEST(Encryption, APrivateNetworkShowsDataUnlessAskedAndNeverKeys) {
  on_hosts(2, [](const TestHosts& hosts) {
    for (const int host : {0, 1})
      on_host(hosts, host, fmt::format("ip address add 10.9.0.{}/24 dev wire label wire:own", host + 1));
    EXPECT_TRUE(overhear(hosts, Way::address, "interface=wire:own").data);
    EXPECT_FALSE(overhear(hosts, Way::address, "interface=wire:own encrypt=on").data);
  });
}

TEST(Encryption, OneEndThatIsNotPrivateIsEnough) {
  on_hosts(2, [](const TestHosts& hosts) {
    on_host(hosts, 0,
            "ip address add 10.9.0.1/24 dev wire label wire:own && ip route replace 192.0.2.0/24 dev wire "
            "src 10.9.0.1");
    on_host(hosts, 1, "ip route add 10.9.0.0/24 dev wire");
    EXPECT_FALSE(overhear(hosts, Way::store, "interface=wire:own,wire").data);
  });
}

/// Sends all that was recorded on the way to a port there again, several times.
void replay(Capture& capture, const core::Address& address) {
  int replays = 0;
  for (const auto& [ports, bytes] : capture.streams()) {
    if (ports.second != address.port() || bytes.empty()) continue;
    for (int turn = 0; turn < 3; ++turn, ++replays) {
      const core::Fd socket = call_when_listening(address.text());
      core::send_all(socket, bytes, core::Deadline(std::chrono::seconds(60)));
      EXPECT_TRUE(is_dropped(socket));
    }
  }
  EXPECT_GT(replays, 0);
}

TEST(Encryption, AReplayedHandshakeIsRefusedAndTheJobGoesOn) {
  on_hosts(2, [](const TestHosts& hosts) {
    const auto at_port = [](int port) { return fmt::format("{}:{}", TestHosts::address(0), port); };
    // The recording is of an earlier job with the same key of the user's, on the same ports.
    const auto run_job = [&](const std::function<void(int port)>& visit) {
      spawn(Ranks::processes, 2, [&](int rank) {
        on_host(hosts, rank);
        if (rank == 1) visit(7000);
        OwnedComm comm;
        MUST(join_with(rank_settings(at_port(7000), rank, 2) + "encrypt=off port_range=7001", comm));
        int value = 0;
        Capture own;
        MUST((rank == 1 ? send_call(&value, 1, 0, 0) : receive_call(&value, 1, 1, 0)).run(comm.get()));
        if (rank == 1) replay(own, core::Address::resolve(at_port(7001)).front());
        if (rank == 1) visit(7001);
        expect_working(comm.get());
      });
    };
    on_host(hosts, 1);
    Capture first_job;
    run_job([](int) {});
    first_job.streams();
    run_job([&](int port) { replay(first_job, core::Address::resolve(at_port(port)).front()); });
  });
}

TEST(Encryption, AChangedByteNeverReachesAResult) {
  if (!can_filter_packets()) GTEST_SKIP() << "needs nft and the right to make network namespaces";
  on_hosts(2, [](const TestHosts& hosts) {
    // One byte of each long packet.
    on_host(hosts, 1,
            "nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }; "
            "add rule ip t c ip length > 1200 tcp sport != 7000 @th,8000,16 set 0x5aa5'");
    for (const bool encrypts : {false, true}) {
      spawn(Ranks::processes, 2, [&](int rank) {
        on_host(hosts, rank);
        OwnedComm comm;
        MUST(join_with(
            rank_settings(TestHosts::address(0) + ":7000", rank, 2) + (encrypts ? "" : "encrypt=off"), comm));
        std::string data = marked_data();
        const tutti_status status = send_from_0_to_1(comm.get(), data);
        EXPECT_EQ(data == marked_data(), encrypts || rank == 0);
        if (!encrypts) return MUST(status);
        if (rank == 1) {
          EXPECT_ERROR(status, TUTTI_ERROR_PEER, "encrypted bytes were changed on the way");
        }
        EXPECT_ERROR(now_or_next(status, comm.get()), TUTTI_ERROR_PEER, "rank 0", "rank 1");
      });
    }
  });
}

TEST(Encryption, AllRanksMustAgree) {
  const Store store;
  spawn(Ranks::threads, 2, [&](int rank) {
    OwnedComm comm;
    EXPECT_ERROR(join_store(store, rank, 2, rank == 0 ? "encrypt=on" : "", comm), TUTTI_ERROR_SETTING,
                 "encrypt", "on rank 1");
  });
}

TEST(Encryption, OnIsAnErrorWithATransportThatCannot) {
  const tutti_transport own{sizeof own,
                            nullptr,
                            1024,
                            1,
                            [](void*, int, const void*, std::size_t) { return 0; },
                            [](void*, int*, void*, std::size_t*) { return 0; }};
  for (const bool is_own : {false, true}) {
    const Store store;
    spawn(Ranks::threads, 2, [&](int rank) {
      const std::string settings = fmt::format("encrypt=on host=h{} {}", rank, is_own ? "" : "transport=ofi");
      const tutti_config config{
          .size = sizeof config, .settings = settings.c_str(), .transport = is_own ? &own : nullptr};
      const tutti_store description = store.describe();
      tutti_comm* comm = nullptr;
      EXPECT_ERROR(tutti_join_store(&description, rank, 2, &config, &comm), TUTTI_ERROR_SETTING, "encrypt=on",
                   is_own ? "custom" : "ofi", "cannot encrypt");
    });
  }
}

TEST(Encryption, LibfabricGivesWayOnAnOpenNetworkAndShowsNoKey) {
  if (!HAS_OFI) GTEST_SKIP() << "the build found no libfabric";
  on_hosts(2, [](const TestHosts& hosts) {
    setenv("FI_PROVIDER", "tcp", 1);  // NOLINT(concurrency-mt-unsafe)
    const std::string warnings =
        errors_of([&] { EXPECT_FALSE(overhear(hosts, Way::address, "transport=ofi").data); });
    EXPECT_THAT(warnings, AllOf(HasSubstr("using TCP"), HasSubstr("TUTTI_ENCRYPT=off")));
    const Overheard plain = overhear(hosts, Way::address, "transport=ofi encrypt=off");
    EXPECT_TRUE(plain.data);
    EXPECT_THAT(plain.report, HasSubstr("links: ofi/tcp to rank 1, not encrypted\n"));
  });
}

TEST(Encryption, EveryCollectiveWorksThroughIt) {
  run({.size = 3, .link = Link::tcp, .ranks = Ranks::processes, .settings = "encrypt=on"}, [](Member& me) {
    for (const tutti_operation operation : all_collectives()) {
      check_case(me.comm, {.operation = operation, .count = 3, .mode = Mode::nonblocking});
      check_case(me.comm, {.operation = operation, .count = 300'011, .root = 1});
    }
    check_case(me.comm, {.count = 999, .fused = 300});
  });
}

}  // namespace
}  // namespace tutti::testing
