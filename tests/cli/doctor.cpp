// `tutti doctor` in surroundings that are sound, and in those that it must complain of.
#include <sys/syscall.h>
#include <sys/wait.h>

#include "support/folder.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

using ::testing::ContainsRegex;

/// What the command prints. In it, `tutti` is the one that was built.
std::string output_of(const std::string& command, int status = 0) {
  const std::string script = fmt::format("PATH='{}':$PATH; exec 2>&1; {}",
                                         std::filesystem::path(COMMAND_PATH).parent_path().string(), command);
  FILE* pipe = popen(script.c_str(), "r");  // NOLINT(cert-env33-c)
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) output += static_cast<char>(letter);
  const int ending = pclose(pipe);
  EXPECT_TRUE(WIFEXITED(ending) && WEXITSTATUS(ending) == status) << output;
  return output;
}

/// Runs one rank on each host, and gives what rank 0 prints to `judge`.
void doctor_across(const TestHosts& hosts, int size, int status,
                   const std::function<void(const std::string&)>& judge) {
  spawn(Ranks::processes, size, [&](int rank) {
    on_host(hosts, rank);
    const std::string output = output_of(
        fmt::format("TUTTI_RANK={} TUTTI_SIZE={} TUTTI_JOB_KEY=k TUTTI_ADDRESS={}:7000 tutti doctor", rank,
                    size, TestHosts::address(0)),
        rank == 0 ? status : 0);
    rank == 0 ? judge(output) : [&] { EXPECT_EQ(output, ""); }();
  });
}

TEST(Doctor, BlamesARankThatComputesBesideAnOpenCall) {
  run({.ranks = Ranks::processes}, [](Member& me) {
    const Call barrier{TUTTI_BARRIER};
    const OwnedComm other = duplicate(me.comm);
    OwnedRequest open;
    if (me.rank == 0) {
      open = barrier.start(other.get());
      // Until both ranks' waits are on show.
      const std::string output = output_of(fmt::format(
          "until tutti doctor {0} | grep -q 'wait has lasted.*; rank'; do sleep 0.1; done; tutti doctor {0}",
          getpid()));
      EXPECT_THAT(output, ContainsRegex("Held up: rank 1, by rank 0 .*, which is late"));
    }
    MUST(barrier.run(me.comm));
    MUST(me.rank == 0 ? tutti_request_wait(open.get()) : barrier.run(other.get()));
  });
}

TEST(Doctor, DescribesASoundHost) {
  on_hosts(1, [](const TestHosts&) {
    const std::string output = output_of("tutti doctor");
    for (const char* line :
         {"ok +addresses +wire 192.0.2.1, 10 Gbit/s, MTU 1500", "ok +sockets", "ok +shared memory",
          "single copy", "ok +binding", "CPU quota", "descriptors", "\n0 faults"})
      EXPECT_THAT(output, ContainsRegex(line));
  });
}

TEST(Doctor, SaysWhatToChangeOnAConfinedHost) {
  if (!is_possible([] { return forbid(SYS_memfd_create); })) GTEST_SKIP() << "needs seccomp";
  on_hosts(1, [](const TestHosts& hosts) {
    on_host(hosts, 0, "ip link set wire down");
    ASSERT_TRUE(forbid(SYS_memfd_create) && forbid(SYS_process_vm_readv));
    const core::Fd taken = core::listen_on(core::Address::loopback().with_port(7000));
    const std::string output = output_of("ulimit -n 40; TUTTI_PORT_RANGE=7000 tutti doctor");
    for (const char* line :
         {"note +addresses +none", "note +sockets .*7000", "-> .*TUTTI_PORT_RANGE", "note +shared memory",
          "-> permit memfd_create", "note +single copy", "note +descriptors +up to 40", "-> run `ulimit -n"})
      EXPECT_THAT(output, ContainsRegex(line));
  });
}

TEST(Doctor, FailsOnSettingsThatWouldStopAJob) {
  on_hosts(1, [](const TestHosts&) {
    EXPECT_THAT(output_of("TUTTI_INTERFACE=nowhere tutti doctor", 1),
                ContainsRegex("FAULT addresses .*nowhere"));
    EXPECT_THAT(output_of("tutti doctor --settings timeot=1", 1), ContainsRegex("FAULT settings .*timeot"));
    EXPECT_THAT(output_of("tutti doctor --timeout soon", 2), HasSubstr("--timeout"));
    EXPECT_THAT(output_of("tutti run -n 2 sh -c 'TUTTI_RADIX=$((TUTTI_RANK + 2)) tutti doctor'", 1),
                ContainsRegex("FAULT start-up +ranks 0-1: .*radix"));
    EXPECT_THAT(output_of("tutti run -n 2 sh -c '[ $TUTTI_RANK = 1 ] || tutti doctor --timeout 200ms'", 1),
                HasSubstr("rank 1 did not join"));
  });
}

TEST(Doctor, JudgesTheBindingOfAJob) {
  on_hosts(1, [](const TestHosts&) {
    const std::string output =
        output_of(fmt::format("taskset -c {} tutti run -n 3 tutti doctor", sched_getcpu()));
    for (const char* line : {"^Job of 3 ranks on 1 host", "note +binding +ranks 0-2 have only 1 processor",
                             "ok +link speeds +rank 0 to 2, within a host", "ok +start-up +ranks 0-2"})
      EXPECT_THAT(output, ContainsRegex(line));
  });
}

TEST(Doctor, JudgesTheQuotaOfAJob) {
  const OneProcessorQuota quota;
  if (!is_possible([&] { return quota.enter(); })) GTEST_SKIP() << "needs the right to make a control group";
  on_hosts(1, [&](const TestHosts&) {
    ASSERT_TRUE(quota.enter());
    EXPECT_THAT(
        output_of("tutti run -n 2 tutti doctor"),
        AllOf(HasSubstr("ranks 0-1: the time of 1 processor"), HasSubstr("-> raise it to 2 processors")));
  });
}

TEST(Doctor, NamesTheHostsThatCannotCallEachOther) {
  on_hosts(3, [](const TestHosts& hosts) {
    on_host(hosts, 1, "ip route add prohibit " + TestHosts::address(2));
    on_host(hosts, 2, "ip route add prohibit " + TestHosts::address(1));
    doctor_across(hosts, 3, 1, [](const std::string& output) {
      for (const char* line :
           {"ok +reachability +rank 0:", "FAULT reachability +rank 1: cannot call rank 2 .192.0.2.3:",
            "FAULT reachability +rank 2: cannot call rank 1", "-> .*TUTTI_PORT_RANGE", "\n2 faults"})
        EXPECT_THAT(output, ContainsRegex(line));
    });
  });
}

TEST(Doctor, TimesEachLinkOfARing) {
  on_hosts(3, [](const TestHosts& hosts) {
    doctor_across(hosts, 3, 0, [](const std::string& output) {
      for (const char* line :
           {"3 ranks on 3 hosts", "ok +reachability +ranks 0-2", "rank 0 to 1, between hosts: [0-9]",
            "rank 1 to 2, between", "rank 2 to 0, between", "note +shared memory +ranks 0 and 1"})
        EXPECT_THAT(output, ContainsRegex(line));
    });
  });
}

}  // namespace
}  // namespace tutti::testing
