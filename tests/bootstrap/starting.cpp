// Start-ups that are interrupted, repeated, or among different versions.
#include <csignal>
#include <set>
#include <thread>

#include "base/record.hpp"
#include "support/folder.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

/// Tells of each key before it is set or read.
struct WatchedStore {
  tutti_store inner;
  std::function<void(bool sets, const char* key)> watcher;

  tutti_status join(int rank, int size, const char* settings, OwnedComm& comm) {
    const tutti_store outer{
        sizeof outer, this,
        [](void* context, const char* key, const void* value, std::size_t bytes) {
          const auto& self = *static_cast<WatchedStore*>(context);
          self.watcher(true, key);
          return self.inner.set(self.inner.context, key, value, bytes);
        },
        [](void* context, const char* key, void* value, std::size_t room, std::size_t* bytes) {
          const auto& self = *static_cast<WatchedStore*>(context);
          self.watcher(false, key);
          return self.inner.get(self.inner.context, key, value, room, bytes);
        }};
    const tutti_config config{sizeof config, settings};
    tutti_comm* joined = nullptr;
    const tutti_status status = tutti_join_store(&outer, rank, size, &config, &joined);
    comm.reset(joined);
    return status;
  }
};

/// Both ranks die once so many keys have been set, or else after their first call.
void kill_a_job(const Store& store, int keys) {
  const Counter keys_set;
  spawn(Ranks::processes, 2, [&](int rank) {
    const auto victim = [&](int) {
      WatchedStore watched{store.describe(), [&](bool sets, const char*) {
                             if (keys_set.value() >= keys) raise(SIGKILL);
                             if (sets) keys_set.add();
                           }};
      OwnedComm comm;
      MUST(watched.join(rank, 2, "", comm));
      tutti_barrier(comm.get());
      raise(SIGKILL);
    };
    spawn(Ranks::processes, 1, victim, 0);
  });
}

constexpr int keys_of_two_ranks = 7;

TEST(Killed, AtAnyStepOfTheStartAJobLeavesNothingInTheWayOfTheNext) {
  const Store store;
  for (int keys = 1; keys <= keys_of_two_ranks + 1; ++keys) {
    kill_a_job(store, keys);
    spawn(Ranks::processes, 2, [&](int rank) { expect_working(join_in(store, rank, 2).get()); });
  }
}

TEST(Killed, AtAnyStepOfTheStartAJobLeavesNoFile) {
  const bool could_look = is_possible([] {
    const std::array folders{"/dev/shm", "/tmp"};
    if (!enter_namespaces(CLONE_NEWIPC) || !mount_empty(folders[0], "8m") || !mount_empty(folders[1], "8m"))
      return false;
    for (int keys = 1; keys <= keys_of_two_ranks + 1; ++keys) kill_a_job(Store(), keys);
    for (const char* folder : folders) EXPECT_TRUE(std::filesystem::is_empty(folder)) << folder;
    EXPECT_LE(occurrences(content_of("/proc/sysvipc/shm"), "\n"), 1);
    return true;
  });
  if (!could_look) GTEST_SKIP() << "needs root or user namespaces";
}

TEST(Starting, TouchesAFewKeysForEachRankAndConnectsOnDemand) {
  constexpr int size = 16;
  const Store store;
  const Counter keys;
  const Counter looked;
  spawn(Ranks::processes, size, [&](int rank) {
    const int inherited = own_connections();
    std::set<std::pair<bool, std::string>> touched;
    WatchedStore watched{store.describe(), [&](bool sets, const char* key) {
                           if (touched.emplace(sets, key).second) keys.add();
                         }};
    OwnedComm comm;
    MUST(watched.join(rank, size, "transport=tcp allreduce=ring tuner=off", comm));
    EXPECT_EQ(own_connections(), inherited);
    looked.add();
    looked.await(size);
    check_case(comm.get(), {.count = size});
  });
  // Reading each other rank's key in a single round would take 15 more for each.
  EXPECT_LE(keys.value(), 16 * size);
}

volatile std::sig_atomic_t was_interrupted = 0;

TEST(Starting, ControlCEndsTheWaitForOtherRanks) {
  // One waits at its own hub, and the other looks for a hub that is not there.
  spawn(Ranks::processes, 2, [](int rank) {
    std::signal(SIGINT, [](int) { was_interrupted = 1; });
    const std::string settings = rank_settings(core::Address::random_local().text(), rank, 2);
    tutti_config config{sizeof config, settings.c_str()};
    config.idle = [](void*) -> int { return was_interrupted; };
    config.idle_seconds = 3600;
    // Again and again, since one signal may come just before a sleep.
    const std::jthread user([waiter = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); pthread_kill(waiter, SIGINT)) usleep(50'000);
    });
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join(&config, &comm), TUTTI_ERROR_INTERRUPTED);
  });
}

TEST(Starting, ARankWithOtherFieldsOnItsCardIsOfAnotherVersion) {
  for (const int more : {-1, 1}) {
    const Store store;
    spawn(Ranks::processes, 2, [&](int rank) {
      struct Forger {
        tutti_store inner;
        int more;
      } forger{store.describe(), more};
      tutti_store forged = forger.inner;
      forged.context = &forger;
      forged.get = [](void* context, const char* key, void* value, std::size_t room, std::size_t* bytes) {
        const tutti_store& inner = static_cast<Forger*>(context)->inner;
        return inner.get(inner.context, key, value, room, bytes);
      };
      forged.set = [](void* context, const char* key, const void* value, std::size_t bytes) {
        const auto& [inner, extra] = *static_cast<Forger*>(context);
        std::string text(static_cast<const char*>(value), bytes);
        if (auto card = core::unpack(text); card && std::string_view(key).ends_with("/1/1")) {
          card->resize(card->size() + extra);
          text = core::pack(*card);
        }
        return inner.set(inner.context, key, text.data(), text.size());
      };
      tutti_comm* comm = nullptr;
      EXPECT_ERROR(tutti_join_store(&forged, rank, 2, nullptr, &comm), TUTTI_ERROR_SETTING, "rank 1",
                   "another version");
    });
  }
}

TEST(Latecomers, AreToldWhichRankHasLeftTheStartUp) {
  const Counter left;
  const std::string address = "@tutti-latecomer-" + std::to_string(getpid());
  spawn(Ranks::processes, 3, [&](int rank) {
    const std::string settings =
        "interface=lo job_key=secret timeout=10 size=3 address=" + address + " rank=" + std::to_string(rank);
    tutti_config config{sizeof config, settings.c_str()};
    auto leaves_at = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
    if (rank == 1) {
      config.idle = [](void* time) {
        return std::chrono::steady_clock::now() > *static_cast<decltype(leaves_at)*>(time) ? 1 : 0;
      };
      config.idle_context = &leaves_at;
      config.idle_seconds = 0.01;
    }
    if (rank == 2) {
      left.await(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    tutti_comm* comm = nullptr;
    const tutti_status status = tutti_join(&config, &comm);
    left.add();
    ASSERT_NE(status, TUTTI_SUCCESS);
    const std::string message = tutti_last_error();
    EXPECT_TRUE(rank == 1 || message.find("rank 1") != message.npos) << message;
  });
}

}  // namespace
}  // namespace tutti::testing
