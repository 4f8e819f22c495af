// Names, bridges, families, firewalls and cut links between hosts.
#include "support/sample.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

constexpr const char* no_filter = "needs the nft program and the right to make network namespaces";

/// Two hosts meet in a store, which gives no hint of the network to use.
void meet_across(const TestHosts& hosts, const std::string& settings,
                 const std::function<void(tutti_comm*)>& body) {
  const Store store;
  spawn(Ranks::processes, 2, [&](int rank) {
    on_host(hosts, rank);
    body(join_in(store, rank, 2, settings).get());
  });
}

/// So that it is the first that the host offers.
std::string put_before_wire(int host, const std::string& address) {
  return fmt::format("ip address flush wire && ip address add {} dev wire && ip address add {}/24 dev wire",
                     address, TestHosts::address(host));
}

std::string drop_input(const std::string& match) {
  return fmt::format(
      "nft 'add table inet t; add chain inet t c {{ type filter hook input priority 0; }}; "
      "add rule inet t c {} drop'",
      match);
}

TEST(Names, ThatResolveToLoopbackAreNotAdvertised) {
  if (!is_possible([] { return replace_hosts_file(""); })) GTEST_SKIP() << "needs mount namespaces";
  on_hosts(2, [](const TestHosts& hosts) {
    spawn(Ranks::processes, 2, [&](int rank) {
      on_host(hosts, rank);
      const std::string name = fmt::format("node{}", rank);
      ASSERT_TRUE(enter_namespaces(CLONE_NEWUTS) && sethostname(name.data(), name.size()) == 0);
      ASSERT_TRUE(replace_hosts_file(
          fmt::format("127.0.1.1 {}\n{} node{}\n", name, TestHosts::address(1 - rank), 1 - rank)));
      OwnedComm comm;
      MUST(join_with(rank_settings("node0:7000", rank, 2), comm));
      expect_working(comm.get());
    });
  });
}

TEST(Names, LocalhostMayMeanAnotherFamilyToEachRank) {
  if (!is_possible([] { return replace_hosts_file(""); })) GTEST_SKIP() << "needs mount namespaces";
  if (!std::filesystem::exists("/proc/net/if_inet6")) GTEST_SKIP() << "the kernel has no IPv6";
  on_hosts(1, [](const TestHosts&) {
    for (const int with_ipv6 : {0, 1}) {
      spawn(Ranks::processes, 2, [&](int rank) {
        const std::string own = rank == with_ipv6 ? "::1" : "127.0.0.1";
        ASSERT_TRUE(replace_hosts_file(own + " localhost\n"));
        OwnedComm comm;
        MUST(join_with(rank_settings("localhost:7000", rank, 2) + "transport=tcp interface=" + own, comm));
        expect_working(comm.get());
      });
    }
  });
}

TEST(Families, IPv6AloneServes) {
  if (!std::filesystem::exists("/proc/net/if_inet6")) GTEST_SKIP() << "the kernel has no IPv6";
  on_hosts(2, [](const TestHosts& hosts) {
    for (const int host : {0, 1})
      on_host(hosts, host, fmt::format("ip address add 2001:db8::{}/64 dev wire nodad", host + 1));
    meet_across(hosts, "interface=IPv6", [](tutti_comm* comm) {
      expect_working(comm);
      EXPECT_THAT(own_listeners().back().host(), HasSubstr("2001:db8::"));
    });
    // First one host loses IPv4, then both, on loopback too.
    for (const int host : {0, 1}) {
      on_host(hosts, host, "ip -4 address flush wire && ip -4 address flush lo");
      meet_across(hosts, "", expect_working);
    }
    spawn(Ranks::processes, 4, [&](int rank) {
      on_host(hosts, rank / 2);
      OwnedComm comm;
      MUST(join_with(rank_settings("[2001:db8::1]:7000", rank, 4) + "transport=tcp", comm));
      check_case(comm.get(), {.operation = TUTTI_ALLTOALL});
    });
  });
}

TEST(Bridges, WithTheSameAddressOnEveryHostArePassedOver) {
  on_hosts(2, [](const TestHosts& hosts) {
    for (const int host : {0, 1}) {
      on_host(
          hosts, host,
          "ip link add docker0 type bridge && ip link set docker0 up && ip address add 203.0.113.1/24 dev "
          "docker0 && " +
              put_before_wire(host, "198.51.100.1/24"));
    }
    EXPECT_EQ(core::Address::of_interfaces("").back().host(), "203.0.113.1");
    // With one port for both, a rank first calls itself.
    for (const char* settings : {"", "port_range=7000"})
      EXPECT_EQ(errors_of([&] { meet_across(hosts, settings, expect_working); }), "");
  });
}

TEST(Bridges, EveryAttemptIsListedIfNoneLeadsToThePeer) {
  on_hosts(2, [](const TestHosts& hosts) {
    for (const int host : {0, 1}) {
      on_host(hosts, host,
              put_before_wire(host, "198.51.100.1/24") + " && ip route add prohibit " +
                  TestHosts::address(1 - host));
    }
    const Counter failed;
    meet_across(hosts, "port_range=7000", [&](tutti_comm* comm) {
      const std::string real = TestHosts::address(1 - tutti_rank(comm)) + ":7000: Permission denied";
      EXPECT_ERROR(tutti_barrier(comm), TUTTI_ERROR_PEER, "198.51.100.1:7000: not this job's rank", real);
      failed.add();
      failed.await(2);
    });
  });
}

TEST(Bridges, AnAddressThatStaysSilentCostsAWaitThatIsSaidOnce) {
  if (!can_filter_packets()) GTEST_SKIP() << no_filter;
  // Each takes seconds, so they run side by side.
  spawn(Ranks::processes, 2, [](int accepts) {
    on_hosts(3, [&](const TestHosts& hosts) {
      // Host 1 offers an address that is host 2's, as host 0 sees it.
      on_host(hosts, 1, put_before_wire(1, "198.51.100.1/32"));
      on_host(hosts, 0, "ip route add 198.51.100.1 via " + TestHosts::address(2));
      on_host(hosts, 2, accepts != 0 ? "ip address add 198.51.100.1 dev lo" : drop_input("tcp dport 7000"));
      const core::Fd other_program = core::listen_on(core::Address::wildcard().with_port(7000));
      const Counter sent;
      const std::string errors = errors_of([&] {
        meet_across(hosts, "port_range=7000", [&](tutti_comm* comm) {
          int value = 0;
          if (tutti_rank(comm) == 0) {
            MUST(send_call(&value, 1, 1, 0).run(comm));
            sent.add();
          }
          sent.await(1);
          if (tutti_rank(comm) == 1) MUST(receive_call(&value, 1, 0, 0).run(comm));
          expect_working(comm);
        });
      });
      EXPECT_EQ(occurrences(errors, "\n"), 1) << errors;
      EXPECT_THAT(errors, AllOf(HasSubstr("198.51.100.1:7000: no answer"), HasSubstr("TUTTI_INTERFACE")));
    });
  });
}

TEST(Ports, FourOpenOnesServeTenGroups) {
  if (!can_filter_packets()) GTEST_SKIP() << no_filter;
  on_hosts(2, [](const TestHosts& hosts) {
    for (const int host : {0, 1})
      on_host(hosts, host, drop_input("tcp flags syn tcp flags != syn|ack tcp dport != 7000-7003"));
    spawn(Ranks::processes, 4, [&](int rank) {
      on_host(hosts, rank / 2);
      // Each a job of its own, as PyTorch makes them.
      std::array<OwnedComm, 10> groups;
      for (OwnedComm& group : groups) {
        MUST(join_with(rank_settings(TestHosts::address(0) + ":7003", rank, 4) + "port_range=7000-7003",
                       group));
        check_case(duplicate(group.get()).get(), {.operation = TUTTI_ALLTOALL});
      }
      EXPECT_EQ(std::ranges::count(own_listeners(), false, &core::Address::is_local), 1);
    });
  });
}

TEST(Ports, TooFewAreNamedOnEveryRankAndALaterRangeIsKept) {
  on_hosts(1, [](const TestHosts&) {
    const std::array<Store, 2> stores;
    spawn(Ranks::processes, 3, [&](int rank) {
      const OwnedComm first = join_in(stores[0], rank, 3, "transport=tcp interface=lo");
      OwnedComm second;
      EXPECT_ERROR(join_store(stores[1], rank, 3, "transport=tcp port_range=7000-7001", second),
                   TUTTI_ERROR_SYSTEM, "port_range needs a port for each rank");
      expect_working(first.get());
    });
  });
}

/// Host 1 is cut off once the ranks have joined, but before they have connected.
void cut_before_connecting(const std::string& cut, const std::function<void(tutti_comm*)>& body) {
  on_hosts(2, [&](const TestHosts& hosts) {
    const Counter steps;
    meet_across(hosts, "", [&](tutti_comm* comm) {
      if (tutti_rank(comm) == 1) on_host(hosts, 1, cut);
      steps.add();
      steps.await(2);
      body(comm);
    });
  });
}

TEST(CutOff, BeforeConnectingIsNamedAtTheTimeout) {
  if (!can_filter_packets()) GTEST_SKIP() << no_filter;
  cut_before_connecting(drop_input("iif wire"), [](tutti_comm* comm) {
    Call barrier{TUTTI_BARRIER};
    barrier.options.settings = "timeout=300ms";
    EXPECT_NE(barrier.run(comm), TUTTI_SUCCESS);
    EXPECT_THAT(tutti_last_error(), HasSubstr(fmt::format("rank {}", 1 - tutti_rank(comm))));
    // Leaving would wait to tell the peer.
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  });
}

TEST(CutOff, BeforeConnectingIsNamedWithNoTimeout) {
  if (!full_run()) GTEST_SKIP() << "takes 15 s; set FULL_TESTS=1";
  if (!can_filter_packets()) GTEST_SKIP() << no_filter;
  spawn(Ranks::processes, 2, [](int drops) {
    cut_before_connecting(drops != 0 ? drop_input("iif wire") : "ip link set wire down",
                          [](tutti_comm* comm) {
                            EXPECT_ERROR(tutti_barrier(comm), TUTTI_ERROR_PEER, "cannot be reached",
                                         TestHosts::address(1 - tutti_rank(comm)));
                          });
  });
}

TEST(CutOff, DuringTheStartUpIsNamedOnBothSides) {
  if (!full_run()) GTEST_SKIP() << "takes 3 s; set FULL_TESTS=1";
  if (!can_filter_packets()) GTEST_SKIP() << no_filter;
  on_hosts(2, [](const TestHosts& hosts) {
    // The TLS handshake and the admission are so short, but the ranks' cards are not.
    on_host(hosts, 1, drop_input("ip length > 400"));
    spawn(Ranks::processes, 2, [&](int rank) {
      on_host(hosts, rank);
      OwnedComm comm;
      const std::string hub = TestHosts::address(0) + ":7000";
      if (rank == 0) {
        EXPECT_ERROR(join_with(rank_settings(hub, 0, 2), comm), TUTTI_ERROR_TIMEOUT, "rank 1");
        return;
      }
      call_when_listening(hub);
      EXPECT_ERROR(join_with(rank_settings(hub, 1, 2) + "timeout=500ms", comm), TUTTI_ERROR_TIMEOUT, hub,
                   "cut off");
    });
  });
}

}  // namespace
}  // namespace tutti::testing
