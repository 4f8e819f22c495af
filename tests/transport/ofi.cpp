// The transport ofi. libfabric reads its variables once, so only forked processes load it.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "support/checker.hpp"
#include "support/folder.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"
#include "support/sanitizers.hpp"
#include "transport/strict_provider.hpp"

namespace tutti::testing {
namespace {

constexpr std::string_view strict_plugin = STRICT_PROVIDER;

class Ofi : public ::testing::Test {
 protected:
  void SetUp() override {
    if (strict_plugin.empty()) GTEST_SKIP() << "the build found no libfabric";
  }

  static void set(const char* variable, const std::string& value) {
    setenv(variable, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  }

  static void use(const std::string& provider) {
    set("FI_PROVIDER", provider);
    if (provider == "strict") set("FI_PROVIDER_PATH", std::filesystem::path(strict_plugin).parent_path());
    // Otherwise each rank spends most of its time clearing buffers.
    set("FI_OFI_RXM_MSG_RX_SIZE", "128");
  }

  static void with(const std::string& provider, const std::function<void()>& body) {
    // Under a sanitizer it takes seconds to clear its buffers. Its tests also run on another provider.
    if (provider == "tcp" && sanitized && !full_run()) return;
    SCOPED_TRACE(provider);
    spawn(Ranks::processes, 1, [&](int) {
      use(provider);
      body();
    });
  }

  /// Once a job has started.
  static StrictLedger& ledger() {
    void* plugin = dlopen(strict_plugin.data(), RTLD_NOW | RTLD_NOLOAD);
    if (plugin == nullptr) throw std::runtime_error("libfabric has not loaded the provider strict");
    return *static_cast<StrictLedger*>(dlsym(plugin, "strict_ledger"));
  }

  /// The provider shm names them after their process.
  static std::vector<std::filesystem::path> files_of(pid_t process) {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
      if (entry.path().filename().string().starts_with(std::to_string(process) + ":")) files.push_back(entry);
    }
    return files;
  }

  static void expect_none_joins(const std::function<void(int rank)>& prepare, tutti_status status,
                                const auto&... facts) {
    const Store store;
    spawn(Ranks::processes, 2, [&](int rank) {
      prepare(rank);
      OwnedComm comm;
      EXPECT_ERROR(join_store(store, rank, 2, "transport=ofi", comm), status, facts...);
    });
  }
};

TEST_F(Ofi, KeepsTheRulesOfAStrictProvider) {
  with("strict", [] {
    run({.size = 3, .settings = "transport=ofi"}, [](Member& me) {
      for (const tutti_operation operation : all_collectives()) {
        check_case(me.comm, {.operation = operation, .count = 3, .mode = Mode::nonblocking});
        check_case(me.comm, {.operation = operation, .count = 20'011, .root = 1});
      }
      EXPECT_EQ(section_of(me.comm).at("transport"), "ofi/strict");
    });
    EXPECT_EQ(ledger().broken_rules, 0);
    EXPECT_EQ(ledger().open_objects, 0);
    EXPECT_GE(ledger().regions, 3);
    EXPECT_GT(ledger().refusals, 0);
    EXPECT_GT(ledger().overtakers, 0);
    EXPECT_GT(ledger().strangers, 0);
  });
}

TEST_F(Ofi, RegistersMoreMemoryForWhatComesEarly) {
  with("strict", [] {
    run({.settings = "transport=ofi"}, [](Member& me) {
      // Together they fill a rank's credit, and none has a receive until the barrier is over.
      std::vector<std::vector<int>> messages(200, std::vector<int>(4500, me.rank));
      std::vector<OwnedRequest> sends;
      for (const auto& message : messages) {
        if (me.rank == 1) sends.push_back(send_call(message.data(), message.size(), 0, 0).start(me.comm));
      }
      MUST(tutti_barrier(me.comm));
      for (auto& message : messages) {
        if (me.rank == 0) MUST(receive_call(message.data(), message.size(), 1, 0).run(me.comm));
        EXPECT_EQ(message, std::vector<int>(message.size(), 1));
      }
    });
    EXPECT_GT(ledger().regions, 2);
    EXPECT_EQ(ledger().broken_rules, 0);
  });
}

TEST_F(Ofi, AnErrorCompletionNamesThePeer) {
  with("strict", [] {
    const Counter failed;
    run({.settings = "transport=ofi"}, [&](Member& me) {
      if (me.rank == 1) return failed.await(1);
      ledger().loses_sends = true;
      const std::vector<int> data(1000);
      EXPECT_ERROR(send_call(data.data(), data.size(), 1, 0).run(me.comm), TUTTI_ERROR_PEER, "needs rank 1",
                   "libfabric could not send to it");
      failed.add();
    });
  });
}

TEST_F(Ofi, WhatARankSentBeforeLeavingArrives) {
  for (const char* provider : {"strict", "tcp"}) {
    with(provider, [] {
      const Counter left;
      run({.settings = "transport=ofi"}, [&](Member& me) {
        std::vector<int> data(3001, me.rank);
        if (me.rank == 0) left.await(1);
        MUST(tutti_broadcast(me.comm, data.data(), data.size(), TUTTI_INT32, 1));
        me.leave();
        left.add();
        EXPECT_EQ(data, std::vector<int>(data.size(), 1));
      });
    });
  }
}

TEST_F(Ofi, EverySurvivorNamesAKilledRank) {
  for (const char* provider : {"tcp", "shm"}) {
    with(provider, [] {
      const Counter working;
      const Shared<std::atomic<pid_t>> victim;
      run({.size = 3, .ranks = Ranks::processes, .settings = "transport=ofi", .killed = 2}, [&](Member& me) {
        expect_working(me.comm);
        if (me.rank == 2) *victim = getpid();
        working.add();
        working.await(me.size);
        if (me.rank == 2) raise(SIGKILL);
        EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_PEER, "rank 2", "has died");
      });
      for (const auto& file : files_of(*victim)) std::filesystem::remove(file);
    });
  }
}

TEST_F(Ofi, LeavesNoHandlerOrFileAndSurvivesAFork) {
  if (sanitized)
    GTEST_SKIP() << "when a forked child exits, what the parent's threads hold looks like a leak";
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < SIGRTMIN; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const Shared<std::array<pid_t, 2>> processes;
  with("shm", [&] {
    const auto before = handlers();
    run({.ranks = Ranks::processes, .settings = "transport=ofi"}, [&](Member& me) {
      processes->at(me.rank) = getpid();
      EXPECT_EQ(handlers(), before);
      // With exit, which runs libfabric's destructor.
      spawn(Ranks::processes, 1, [&](int) {
        EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_FORKED);
        std::exit(HasFailure() ? 1 : 0);  // NOLINT(concurrency-mt-unsafe)
      });
      EXPECT_EQ(files_of(getpid()).size(), 1U);
      check_case(me.comm, {.count = 70'001});
      if (me.rank == 1) std::exit(HasFailure() ? 1 : 0);  // NOLINT(concurrency-mt-unsafe)
    });
  });
  for (const pid_t process : *processes) EXPECT_TRUE(files_of(process).empty());
}

TEST_F(Ofi, IsNotLoadedWhereSharedMemoryReachesAll) {
  run({.ranks = Ranks::processes, .settings = "transport=shm,ofi"}, [](Member& me) {
    expect_working(me.comm);
    EXPECT_EQ(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
  });
}

TEST_F(Ofi, AllRanksFailIfOneHasNoProvider) {
  expect_none_joins([](int rank) { use(rank == 0 ? "shm" : "nonesuch"); }, TUTTI_ERROR_SETTING, "rank 1",
                    "no provider", "nonesuch");
}

TEST_F(Ofi, AllRanksFailIfTheirProvidersDiffer) {
  expect_none_joins([](int rank) { use(rank == 0 ? "shm" : "strict"); }, TUTTI_ERROR_SETTING, "is shm",
                    "but strict");
}

/// The loader reads its path when a program starts, so the test starts this one again.
TEST_F(Ofi, AllRanksFailIfLibfabricCannotBeLoaded) {
  if (std::getenv("LIBFABRIC_IS_DAMAGED") != nullptr)  // NOLINT(concurrency-mt-unsafe)
    return expect_none_joins([](int) {}, TUTTI_ERROR_SYSTEM, "needs libfabric", "libfabric.so.1");
  const TemporaryFolder folder;
  std::ofstream(folder.file("libfabric.so.1")) << "not a library";
  spawn(Ranks::processes, 1, [&](int) {
    set("LIBFABRIC_IS_DAMAGED", "1");
    set("LD_LIBRARY_PATH", folder.path());
    const std::string filter =
        std::string("--gtest_filter=Ofi.") + ::testing::UnitTest::GetInstance()->current_test_info()->name();
    execl("/proc/self/exe", "again", filter.c_str(), "--gtest_brief=1", nullptr);
    FAIL() << "cannot start the test program again";
  });
}

}  // namespace
}  // namespace tutti::testing
