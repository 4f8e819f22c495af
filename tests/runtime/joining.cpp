// Joining through an id or a store.
#include <string>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

TEST(Joining, WithAnId) {
  for (const Ranks ranks : {Ranks::threads, Ranks::processes}) {
    for (const char* settings : {"interface=lo", "interface=lo transport=tcp"}) {
      for (const int size : {1, 5}) {
        const Shared<tutti_id> id;
        const Counter made;
        spawn(ranks, size, [&](int rank) {
          const tutti_config config{sizeof config, settings};
          if (rank == size - 1) {  // Any process may make it.
            MUST(tutti_make_id(&config, &*id));
            made.add();
          }
          made.await(1);
          tutti_comm* comm = nullptr;
          MUST(tutti_join_id(&*id, rank, size, &config, &comm));
          const OwnedComm owned(comm);
          EXPECT_EQ(tutti_rank(comm), rank);
          EXPECT_EQ(tutti_size(comm), size);
          expect_working(comm);
        });
      }
    }
  }
}

TEST(Joining, AStoreMayHoldTheKeysOfEarlierJobs) {
  const Store store;
  for (const int first : {0, 2, 1, 0}) {
    // One rank meets the stale keys before the others have written any new ones.
    const Counter looked;
    struct Spy {
      tutti_store inner;
      const Counter* looked;
    };
    spawn(Ranks::processes, 3, [&](int rank) {
      Spy spy{store.describe(), &looked};
      const tutti_store watched{
          sizeof watched, &spy,
          [](void* context, const char* key, const void* value, std::size_t bytes) {
            const tutti_store& inner = static_cast<Spy*>(context)->inner;
            return inner.set(inner.context, key, value, bytes);
          },
          [](void* context, const char* key, void* value, std::size_t capacity, std::size_t* bytes) {
            const Spy& self = *static_cast<Spy*>(context);
            const int found = self.inner.get(self.inner.context, key, value, capacity, bytes);
            self.looked->add();
            return found;
          }};
      if (rank != first && first != 0) looked.await(1);  // Rank 0 need never read the store.
      const tutti_config config{sizeof config, "interface=lo"};
      tutti_comm* comm = nullptr;
      MUST(tutti_join_store(&watched, rank, 3, &config, &comm));
      expect_working(OwnedComm(comm).get());
    });
  }
}

TEST(Joining, ABrokenStoreIsAnError) {
  const tutti_store broken{sizeof broken, nullptr,
                           [](void*, const char*, const void*, std::size_t) { return -1; },
                           [](void*, const char*, void*, std::size_t, std::size_t*) { return -1; }};
  spawn(Ranks::threads, 2, [&](int rank) {
    const tutti_config config{sizeof config, "interface=lo"};
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join_store(&broken, rank, 2, &config, &comm), TUTTI_ERROR_SYSTEM, "store");
  });
}

TEST(Joining, AMissingRankIsNamed) {
  const Store store;
  spawn(Ranks::threads, 2, [&](int rank) {
    OwnedComm comm;
    const tutti_status status = join_store(store, rank, 3, "timeout=2s", comm);
    // Only rank 0 is sure to know who has come.
    if (rank == 0) {
      EXPECT_ERROR(status, TUTTI_ERROR_TIMEOUT, "rank 2");
    }
    EXPECT_NE(status, TUTTI_SUCCESS);
  });
}

TEST(Joining, SettingsThatDifferAreNamed) {
  const Store store;
  spawn(Ranks::processes, 3, [&](int rank) {
    OwnedComm comm;
    EXPECT_ERROR(join_store(store, rank, 3, rank == 2 ? "allreduce=ring" : "", comm), TUTTI_ERROR_SETTING,
                 "allreduce", "ring", "rank 2");
  });
}

TEST(Joining, SettingsOfADuplicateThatDifferAreNamed) {
  run({.size = 3}, [](Member& me) {
    const tutti_config config{sizeof config, me.rank == 2 ? "allreduce=ring" : nullptr};
    tutti_comm* copy = nullptr;
    EXPECT_ERROR(tutti_duplicate(me.comm, &config, &copy), TUTTI_ERROR_SETTING, "allreduce", "rank 2");
    expect_working(me.comm);
  });
}

}  // namespace
}  // namespace tutti::testing
