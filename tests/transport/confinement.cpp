// Containers, filters on system calls, few processors and many signals.
#include <sys/syscall.h>

#include <csignal>
#include <ctime>
#include <thread>

#include "support/folder.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

constexpr std::uint64_t floats_in_mebibyte = 1 << 18;
constexpr const char* no_namespaces = "needs root or user namespaces";

/// Large enough for a single copy, each way, several times.
void trade_large_messages(tutti_comm* comm) {
  const int rank = tutti_rank(comm);
  const std::vector<int> own(2 * floats_in_mebibyte, rank + 1);
  for (int round = 0; round < 3; ++round) {
    std::vector<int> got(own.size());
    const OwnedRequest sent = send_call(own.data(), own.size(), 1 - rank, 0).start(comm);
    MUST(receive_call(got.data(), got.size(), 1 - rank, 0).run(comm));
    MUST(tutti_request_wait(sent.get()));
    EXPECT_EQ(std::ranges::count(got, 2 - rank), std::ssize(got));
  }
}

/// Many small calls by ranks that `confine` has left too few processors.
void run_crowded(
    int size, const std::function<bool()>& confine, const std::function<void()>& look = [] {}) {
  const Store store;
  spawn(Ranks::processes, size, [&](int rank) {
    ASSERT_TRUE(confine());
    const std::string said = errors_of([&] {
      const OwnedComm comm = join_in(store, rank, size, "log_level=info");
      for (int call = 0; call < (full_run() ? 1000 : 100); ++call) expect_working(comm.get());
      look();
    });
    EXPECT_EQ(occurrences(said, "never spins"), 1) << said;
  });
}

TEST(Containers, ATinyPrivateDevShmIsNoObstacle) {
  if (!is_possible([] { return mount_empty("/dev/shm", "1m"); })) GTEST_SKIP() << no_namespaces;
  const Store store;
  const std::string errors = errors_of([&] {
    spawn(Ranks::processes, 2, [&](int rank) {
      ASSERT_TRUE(mount_empty("/dev/shm", "1m"));
      const OwnedComm comm = join_in(store, rank, 2);
      check_case(comm.get(), {.count = 16 * floats_in_mebibyte});
      check_case(comm.get(), {.count = 2 * floats_in_mebibyte, .memory = Memory::shared});
      EXPECT_TRUE(has_segment());
    });
  });
  EXPECT_EQ(errors, "");
}

TEST(Containers, SeparateUserPidAndIpcNamespacesStillShareMemory) {
  constexpr int kinds = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS;
  if (!is_possible([] { return enter_namespaces(kinds); }))
    GTEST_SKIP() << "needs user namespaces, and a process with one thread";
  const Store store;
  const std::string errors = errors_of([&] {
    spawn(Ranks::processes, 2, [&](int rank) {
      ASSERT_TRUE(enter_namespaces(kinds));
      spawn(Ranks::processes, 1, [&](int) {
        // Both have this number, so a rank that went by it would read itself.
        ASSERT_EQ(getpid(), 1);
        const OwnedComm comm = join_in(store, rank, 2, "single_copy=on");
        check_case(comm.get(), {.count = floats_in_mebibyte, .memory = Memory::shared});
        trade_large_messages(comm.get());
        EXPECT_TRUE(has_segment());
      });
    });
  });
  EXPECT_EQ(occurrences(errors, "copying large messages twice"), 2) << errors;
}

TEST(Containers, DifferentHostNamesInOneNetworkAreSaidToCostSharedMemory) {
  if (!is_possible([] { return enter_namespaces(CLONE_NEWUTS); })) GTEST_SKIP() << no_namespaces;
  for (const bool follows_advice : {false, true}) {
    const Store store;
    const std::string errors = errors_of([&] {
      spawn(Ranks::processes, 2, [&](int rank) {
        ASSERT_TRUE(enter_namespaces(CLONE_NEWUTS) && sethostname(rank == 0 ? "a" : "b", 1) == 0);
        const OwnedComm comm = join_in(store, rank, 2, follows_advice ? "host=one" : "");
        expect_working(comm.get());
        EXPECT_EQ(has_segment(), follows_advice);
      });
    });
    EXPECT_EQ(occurrences(errors, "TUTTI_HOST"), follows_advice ? 0 : 1) << errors;
  }
}

TEST(Filters, ForbiddenSingleCopyIsSaidOnceByTheRankThatItSlows) {
  if (!is_possible([] { return forbid(SYS_process_vm_readv); })) GTEST_SKIP() << "needs seccomp";
  for (const std::string choice : {"auto", "on", "off"}) {
    const Store store;
    spawn(Ranks::processes, 2, [&](int rank) {
      ASSERT_TRUE(forbid(SYS_process_vm_readv));
      const std::string errors = errors_of([&] {
        const OwnedComm comm = join_in(store, rank, 2, "single_copy=" + choice);
        check_case(comm.get(), {.count = 2 * floats_in_mebibyte});
        trade_large_messages(comm.get());
      });
      EXPECT_EQ(occurrences(errors, "\n"), choice == "off" ? 0 : 1) << errors;
      EXPECT_EQ(occurrences(errors, "copying large messages twice"), choice == "off" ? 0 : 1);
    });
  }
}

/// `hinder` keeps one rank from sharing memory. If that is the host's first, no rank can.
void expect_sockets(int hindered, const std::function<bool()>& hinder, const char* cause) {
  // Whoever sends first makes the connection.
  for (const int root : {0, 1}) {
    const Store store;
    const std::string errors = errors_of([&] {
      spawn(Ranks::processes, 3, [&](int rank) {
        ASSERT_TRUE(rank != hindered || hinder());
        const OwnedComm comm = join_in(store, rank, 3);
        check_case(comm.get(), {.operation = TUTTI_BROADCAST, .root = root});
        for (const tutti_operation operation : all_collectives())
          check_case(comm.get(), {.operation = operation, .count = 40'000});
        EXPECT_EQ(has_segment(), rank != hindered && hindered != 0);
      });
    });
    EXPECT_EQ(occurrences(errors, "\n"), 1) << errors;
    EXPECT_THAT(errors, AllOf(HasSubstr("slower socket"), HasSubstr(cause)));
  }
}

TEST(Filters, AFirstRankThatCannotMakeSharedMemorySaysOnceThatAllUseSockets) {
  const auto forbid_files = [] { return forbid(SYS_memfd_create); };
  if (!is_possible(forbid_files)) GTEST_SKIP() << "needs seccomp";
  expect_sockets(0, forbid_files, "Operation not permitted");
}

TEST(Filters, OneRankWithoutSharedMemoryUsesSocketsAndSaysSoOnce) {
  const auto forbid_pages = [] { return forbid(SYS_fallocate); };
  if (!is_possible(forbid_pages)) GTEST_SKIP() << "needs seccomp";
  expect_sockets(1, forbid_pages, "Operation not permitted");
}

TEST(Processors, FiveRanksStayOnTheOneThatTheyAreAllowed) {
  const int allowed = sched_getcpu();
  cpu_set_t one{};
  CPU_SET(allowed, &one);
  const auto look_at_threads = [&] {
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      // A sanitizer's own thread is older than the limit.
      if (sanitized && content_of(thread.path() / "comm") != "tutti\n") continue;
      EXPECT_THAT(content_of(thread.path() / "status"),
                  HasSubstr(fmt::format("Cpus_allowed_list:\t{}\n", allowed)));
    }
  };
  run_crowded(
      5, [&] { return sched_setaffinity(0, sizeof one, &one) == 0; }, look_at_threads);
}

TEST(Processors, AQuotaCountsThoughEachRankHasACore) {
  const OneProcessorQuota quota;
  if (!is_possible([&] { return quota.enter(); })) GTEST_SKIP() << "needs the right to make a control group";
  for (const int size : {2, 5}) run_crowded(size, [&] { return quota.enter(); });
}

/// Returns once the process's first thread has been asleep in the kernel at five looks in a row.
void await_sleep(pid_t process) {
  const std::string path = fmt::format("/proc/{}/stat", process);
  for (int looks = 0; looks < 5; usleep(1000))
    looks = content_of(path).find(") S ") == std::string::npos ? 0 : looks + 1;
}

TEST(Processors, AWaitingRankGivesItsOwnUp) {
  run_on_each_link({.ranks = Ranks::processes}, [&](Member& me) {
    pid_t waiter = getpid();
    MUST((Call{TUTTI_BROADCAST, {&waiter, &waiter, 1}, TUTTI_INT32}.run(me.comm)));
    // If the waiter only spun, its peer would never come.
    for (int call = 0; call < 20; ++call) {
      if (me.rank == 1) await_sleep(waiter);
      expect_working(me.comm);
    }
  });
}

std::atomic<int> signals_taken = 0;

/// With a handler that makes system calls fail with EINTR.
void signal_this_process_often() {
  struct sigaction action {};
  action.sa_handler = [](int) { ++signals_taken; };
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGUSR1;
  timer_t timer{};
  const itimerspec often{{0, 200'000}, {0, 1}};
  ASSERT_TRUE(sigaction(SIGUSR1, &action, nullptr) == 0 &&
              timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
              timer_settime(timer, 0, &often, nullptr) == 0);
}

TEST(Signals, ThatInterruptSystemCallsDisturbNothing) {
  for (const char* settings : {"", "transport=tcp"}) {
    const std::string address = free_loopback_address();
    spawn(Ranks::processes, 2, [&](int rank) {
      signal_this_process_often();
      OwnedComm comm;
      MUST(join_with(rank_settings(address, rank, 2) + "busy_wait=1us " + settings, comm));
      for (const tutti_operation operation : all_collectives())
        check_case(comm.get(), {.operation = operation, .count = 50'000});
      check_case(comm.get(), {.count = 2 * floats_in_mebibyte, .memory = Memory::shared});
      trade_large_messages(comm.get());
      EXPECT_GT(signals_taken, 10);
    });
  }
}

}  // namespace
}  // namespace tutti::testing
