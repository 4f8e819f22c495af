// Jobs that admit newcomers.
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "support/checker.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"
#include "support/usage.hpp"

namespace tutti::testing {
namespace {

std::string fresh_address() { return "@tutti-test-" + std::to_string(std::random_device()()); }

tutti_status join_running(const std::string& address, int rank, const std::string& settings,
                          OwnedComm& comm) {
  const tutti_config config{sizeof config, settings.c_str()};
  tutti_comm* joined = nullptr;
  const tutti_status status = tutti_join_running(address.c_str(), rank, &config, &joined);
  comm.reset(joined);
  return status;
}

OwnedComm grow(tutti_comm* comm, const std::string& address, int count, double seconds = 60) {
  tutti_comm* grown = nullptr;
  MUST(tutti_grow(comm, address.c_str(), count, seconds, nullptr, &grown));
  return OwnedComm(grown);
}

std::vector<int> gathered(tutti_comm* comm, int own) {
  std::vector<int> all(tutti_size(comm));
  MUST(tutti_allgather(comm, &own, all.data(), 1, TUTTI_INT32));
  return all;
}

/// The first `members` of the job's processes join it, and the others get no communicator.
void run_with_outsiders(const Job& job, int members, const std::function<void(int, OwnedComm&)>& body) {
  const Store store;
  const auto process = [&](int number) {
    OwnedComm comm;
    if (number < members) MUST(join_store(store, number, members, settings_of(job, number), comm));
    body(number, comm);
  };
  spawn(job.ranks, job.size, process, job.killed);
}

/// The kernel's numbers for this process's sockets.
std::set<std::string> open_sockets() {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (const std::string name = std::filesystem::read_symlink(entry, closed); name.starts_with("socket:"))
      names.insert(name);
  }
  return names;
}

TEST(Growing, NewcomersGetTheRanksThatTheyWishAndMembersKeepTheirLinks) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
    const Job job{.size = 7, .link = link, .ranks = Ranks::processes};
    const std::string address = fresh_address();
    run_with_outsiders(job, 4, [&](int number, OwnedComm& old) {
      OwnedComm grown;
      if (number < 4) {
        for (int turn = 0; turn < 2; ++turn) check_case(old.get(), {.operation = TUTTI_ALLTOALL});
        const std::set<std::string> before = open_sockets();
        grown = grow(old.get(), address, 3);
        expect_working(old.get());
        old.reset();
        EXPECT_TRUE(over_ofi() || std::ranges::includes(open_sockets(), before));
      } else {
        MUST(join_running(address, std::array{0, TUTTI_ANY_RANK, 3}.at(number - 4), settings_of(job, number),
                          grown));
      }
      ASSERT_EQ(gathered(grown.get(), number), (std::vector{4, 0, 1, 6, 2, 3, 5}));
      for (const tutti_operation operation :
           {TUTTI_ALLREDUCE, TUTTI_BROADCAST, TUTTI_ALLGATHER, TUTTI_ALLTOALL}) {
        for (const int root : {0, 1})
          check_case(grown.get(), {.operation = operation, .count = 20'000, .root = root});
      }
      check_case(grown.get(), {.count = 100'000, .memory = Memory::shared});
      expect_working(split(grown.get(), number % 2, 0).get());
    });
  }
}

TEST(Growing, AdmitsNoMoreThanItIsAskedTo) {
  const Job job{.size = 4};
  const std::string address = fresh_address();
  const Counter may_come;
  run_with_outsiders(job, 1, [&](int number, OwnedComm& comm) {
    if (number == 0) {
      EXPECT_EQ(grow(comm.get(), address, 5, 0.01), nullptr);
      may_come.add();
    } else {
      may_come.await(1);
      MUST(join_running(address, 1000, settings_of(job, number), comm));
      EXPECT_EQ(tutti_rank(comm.get()), tutti_size(comm.get()) - 1);
    }
    for (int size = tutti_size(comm.get()); size < 4; ++size) {
      EXPECT_EQ(grow(comm.get(), address, 0), nullptr);
      comm = grow(comm.get(), address, 1);
      ASSERT_EQ(tutti_size(comm.get()), size + 1);
    }
    expect_working(comm.get());
  });
}

TEST(Growing, AnUnfitNewcomerIsToldWhyAndTheJobGoesOn) {
  const Job job{.size = 4, .settings = "job_key=0123456789abcdef"};
  const std::string address = fresh_address();
  const Counter refused;
  run_with_outsiders(job, 2, [&](int number, OwnedComm& comm) {
    if (number >= 2) {
      const char* change = number == 2 ? " job_key=fedcba9876543210" : " allreduce=ring";
      EXPECT_ERROR(join_running(address, 0, settings_of(job, number) + change, comm), TUTTI_ERROR_SETTING,
                   number == 2 ? "another key" : "allreduce");
      return refused.add();
    }
    for (int seen = 0; seen < 2;) {
      ASSERT_EQ(grow(comm.get(), address, 1, 0.01), nullptr);
      seen = std::ranges::min(gathered(comm.get(), refused.value()));
    }
  });
}

TEST(Growing, ARankThatWasLeftOutDoesNotGoOnAlone) {
  for (const Link link : {Link::shm, Link::tcp}) {
    for (const bool has_talked : {false, true}) {
      const Job job{.size = 4, .link = link, .ranks = Ranks::processes};
      const Store store;
      const Counter steps;
      run_with_outsiders(job, 3, [&](int number, OwnedComm& comm) {
        if (has_talked && number < 3) check_case(comm.get(), {.operation = TUTTI_ALLTOALL});
        tutti_comm* next = nullptr;
        if (number == 0) {
          steps.await(3);
          EXPECT_ERROR(tutti_barrier(comm.get()), TUTTI_ERROR_PEER, "has gone on without this rank");
          EXPECT_ERROR(tutti_shrink(comm.get(), nullptr, 0, nullptr, &next), TUTTI_ERROR_PEER, "no majority");
          return steps.add();
        }
        // Rank 0 hears nothing of this job, as if it were cut off.
        const std::string settings = settings_of(job, number);
        const tutti_config config{.size = sizeof config, .settings = settings.c_str(), .within = comm.get()};
        const tutti_store description = store.describe();
        MUST(tutti_join_store(&description, number - 1, 3, &config, &next));
        comm.reset(next);
        expect_working(comm.get());
        steps.add();
        steps.await(4);
      });
    }
  }
}

TEST(Growing, ANewcomerWaitsWhileAMemberIsLate) {
  if (!full_run()) GTEST_SKIP() << "it takes seconds: FULL_TESTS=1 runs it";
  const Job job{.size = 3};
  const std::string address = fresh_address();
  run_with_outsiders(job, 2, [&](int number, OwnedComm& comm) {
    if (number == 2) return MUST(join_running(address, TUTTI_ANY_RANK, settings_of(job, number), comm));
    // So rank 0 holds the address.
    if (number == 1) std::this_thread::sleep_for(std::chrono::milliseconds(500));
    EXPECT_EQ(grow(comm.get(), address, 0), nullptr);
    std::this_thread::sleep_for(std::chrono::seconds(number == 0 ? 1 : 8));
    EXPECT_EQ(tutti_size(grow(comm.get(), address, 1, 0).get()), 3);
  });
}

TEST(Growing, RefusesBadArguments) {
  run({}, [](Member& me) {
    tutti_comm* made = nullptr;
    const auto grow_at = [&](const char* addresses, int count = 1, double seconds = 0) {
      return tutti_grow(me.comm, addresses, count, seconds, nullptr, &made);
    };
    for (const char* addresses : {"", "host", "host:0", "@name,host:70000", ":7000"})
      EXPECT_ERROR(grow_at(addresses), TUTTI_ERROR_ARGUMENT, "addresses");
    EXPECT_ERROR(grow_at("@name", -1), TUTTI_ERROR_ARGUMENT, "count");
    EXPECT_ERROR(grow_at("@name", 1, -1), TUTTI_ERROR_ARGUMENT, "seconds");
    EXPECT_ERROR(grow_at(fresh_address().c_str(), 1 + me.rank), TUTTI_ERROR_ARGUMENT, "different counts");
    OwnedComm none;
    EXPECT_ERROR(join_running(fresh_address(), -2, "", none), TUTTI_ERROR_ARGUMENT, "rank");
    EXPECT_ERROR(join_running(fresh_address(), 0, "join_timeout=20ms", none), TUTTI_ERROR_TIMEOUT,
                 "no member can be reached");
    expect_working(me.comm);
  });
}

TEST(Growing, WhatTheTunerHasLearntOutlivesRank0) {
  const Job job{.size = 4, .ranks = Ranks::processes};
  const std::string address = fresh_address();
  const auto reason_of = [](tutti_comm* comm) -> std::string {
    return section_of(comm).at("collectives").at(0).at("switches").dump() +
           section_of(comm).at("collectives").at(0).at("reason").get<std::string>();
  };
  run_with_outsiders(job, 3, [&](int number, OwnedComm& comm) {
    if (number < 3) {
      repeat(comm.get(), 3000, 20'000);
      if (number == 0) return;
      tutti_comm* rest = nullptr;
      MUST(tutti_shrink(comm.get(), nullptr, 0, nullptr, &rest));
      comm = grow(OwnedComm(rest).get(), address, 1);
    } else {
      MUST(join_running(address, 0, settings_of(job, number), comm));
    }
    // Later, trials may replace the lesson.
    for (int calls = 0; calls == 0 || reason_of(comm.get()).find("another communicator") == std::string::npos;
         ++calls) {
      ASSERT_LT(calls, 3000);
      repeat(comm.get(), 1, 20'000);
    }
  });
}

/// What a test and its workers share.
struct Churn {
  static constexpr int size = 4;

  std::atomic<int> whole_calls;  ///< Those that the first worker has made on `size` ranks.
  std::atomic<int> members_sum;  ///< Of their numbers, in the latest.
  std::atomic<int> usages_wanted;
  std::atomic<int> usages_taken;
  std::array<Usage, 2> usages;
  std::atomic<int> wrong_results;
  std::atomic<bool> ends;
};

/// Sums, shrinks and grows until the test ends. Worker 0 starts the job.
void work_through_churn(int number, const std::string& address, const std::string& settings, Churn& churn) {
  OwnedComm comm;
  MUST(number == 0 ? join_store(Store(), 0, 1, settings, comm)
                   : join_running(address, number % 5, settings, comm));
  std::vector<int> data;
  for (;;) {
    const int size = tutti_size(comm.get());
    data.assign(30'011, 1);
    data[0] = number;
    data[1] = churn.ends ? 1 : 0;
    tutti_comm* next = nullptr;
    tutti_status status = Call{.buffers = {data.data(), data.data(), data.size()}}.run(comm.get());
    if (status == TUTTI_SUCCESS) {
      if (std::count(data.begin() + 2, data.end(), size) != std::ssize(data) - 2) ++churn.wrong_results;
      if (data[1] > 0) return;
      if (number == 0 && size == Churn::size) churn.members_sum = data[0], ++churn.whole_calls;
      if (number == 0 && churn.usages_taken < churn.usages_wanted)
        churn.usages.at(churn.usages_taken) = Usage(), ++churn.usages_taken;
      status = tutti_grow(comm.get(), address.c_str(), Churn::size - size, 0, nullptr, &next);
    }
    if (status != TUTTI_SUCCESS) MUST(tutti_shrink(comm.get(), nullptr, 0, nullptr, &next));
    if (next != nullptr) comm.reset(next);
  }
}

/// Kills a worker other than the first, and starts another, again and again. If `waits`, each time only once
/// the job is whole; otherwise at any moment, so also in the midst of shrinking and growing.
void churn_job(Link link, int rounds, bool waits) {
  const std::string address = fresh_address();
  const Shared<Churn> churn;
  std::mt19937 random(rounds);
  std::array<pid_t, Churn::size> processes{};
  std::array<int, Churn::size> numbers{};
  int started = 0;
  const auto start = [&](std::size_t place) {
    const int number = numbers.at(place) = started++;
    if ((processes.at(place) = fork()) != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      work_through_churn(number, address,
                         settings_of({.link = link}, static_cast<int>(place)) + " log_level=off", *churn);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "worker %d: %s\n", number, error.what());
      _exit(1);
    }
    _exit(0);
  };
  const auto await = [](const auto& condition) {
    for (int turn = 0; !condition(); ++turn, std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      if (turn == 90'000) throw std::runtime_error("the job does not become whole again");
    }
  };
  const auto await_whole = [&](int calls) {
    await([&] { return churn->members_sum == std::reduce(numbers.begin(), numbers.end()); });
    await([&, wanted = churn->whole_calls + calls] { return churn->whole_calls >= wanted; });
  };
  for (std::size_t place = 0; place < processes.size(); ++place) start(place);
  for (const int count : {std::max(rounds / 4, 10), rounds}) {
    for (int round = 0; round < count; ++round) {
      if (waits) await_whole(0);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % (sanitized ? 150'000 : 25'000)));
      const std::size_t place = 1 + random() % (Churn::size - 1);
      kill(processes.at(place), SIGKILL);
      int status = 0;
      waitpid(processes.at(place), &status, 0);
      ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << "a worker has ended by itself";
      start(place);
    }
    await_whole(50);
    await([&, wanted = ++churn->usages_wanted] { return churn->usages_taken == wanted; });
  }
  churn->ends = true;
  for (const pid_t process : processes) {
    int status = 0;
    waitpid(process, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_EQ(churn->wrong_results, 0);
  // Each peer may have joined at another time, and so have a job of its own with three descriptors.
  const auto [before, after] = churn->usages;
  EXPECT_LE(after.descriptors, before.descriptors + 3 * (Churn::size - 1));
  EXPECT_LE(after.threads, before.threads);
  if (full_run()) {
    std::printf("over %d rounds: %td to %td descriptors, %jd to %jd KiB resident, %jd to %jd KiB allocated\n",
                rounds, before.descriptors, after.descriptors, before.resident_bytes >> 10,
                after.resident_bytes >> 10, before.allocated_bytes >> 10, after.allocated_bytes >> 10);
  }
  if (sanitized) return;
  EXPECT_LT(after.allocated_bytes - before.allocated_bytes, 512 << 10);
  EXPECT_LT(after.resident_bytes - before.resident_bytes, 12 << 20);
}

TEST(Growing, StaysRightAndFlatOverManyKillsAndJoins) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) churn_job(link, full_run() ? 200 : 10, true);
}

TEST(Growing, StaysOneJobWhenRanksDieInTheMidstOfIt) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) churn_job(link, full_run() ? 400 : 30, false);
}

}  // namespace
}  // namespace tutti::testing
