// Jobs that are joined `within` another, as PyTorch's groups are.
#include "support/checker.hpp"
#include "support/job.hpp"
#include "support/usage.hpp"

namespace tutti::testing {
namespace {

OwnedComm join_within(tutti_comm* outer, const Store& store, int rank, int size,
                      const std::string& settings) {
  const tutti_store description = store.describe();
  const tutti_config config{
      .size = sizeof config, .settings = settings.c_str(), .name = "inner", .within = outer};
  tutti_comm* comm = nullptr;
  MUST(tutti_join_store(&description, rank, size, &config, &comm));
  return OwnedComm(comm);
}

TEST(NestedJobs, TakeNoDescriptorAndFailAndEndAlone) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Job job{.size = 3, .link = link, .ranks = Ranks::processes};
    const std::array<Store, 2> stores;
    const Counter done;
    run(job, [&](Member& me) {
      check_case(me.comm, {.operation = TUTTI_ALLTOALL});
      // Rank 1 takes no part, and the others change places.
      if (me.rank == 1) return done.await(2);
      const std::ptrdiff_t before = open_descriptors();
      const auto join = [&](const Store& store, const char* more) {
        return join_within(me.comm, store, 1 - me.rank / 2, 2, settings_of(job, me.rank) + more);
      };
      const OwnedComm failing = join(stores[0], "");
      const OwnedComm lasting = join(stores[1], " allreduce=ring");
      check_case(failing.get(), {.operation = TUTTI_GATHER, .count = 50'000});
      EXPECT_LE(open_descriptors(), before);
      MUST(tutti_barrier(lasting.get()));
      if (me.rank == 0) MUST(tutti_abort(failing.get(), "on purpose"));
      EXPECT_ERROR(tutti_barrier(failing.get()), TUTTI_ERROR_ABORTED, "inner");
      me.leave();
      expect_working(lasting.get());
      EXPECT_EQ(last_algorithm(lasting.get()), "ring");
      done.add();
    });
  }
}

TEST(NestedJobs, MakeTheirOwnLinksWhereTheyCannotShare) {
  enum class Obstacle { none_given, other_transport };
  for (const Obstacle obstacle : {Obstacle::none_given, Obstacle::other_transport}) {
    const Job job{.ranks = Ranks::processes};
    const Store store;
    run(job, [&](Member& me) {
      const OwnedComm outer = duplicate(me.comm);
      const std::ptrdiff_t before = open_descriptors();
      const OwnedComm inner = join_within(
          obstacle == Obstacle::none_given && me.rank == 1 ? nullptr : outer.get(), store, me.rank, 2,
          settings_of(job, me.rank) + (obstacle == Obstacle::other_transport ? " transport=tcp" : ""));
      expect_working(inner.get());
      EXPECT_GT(open_descriptors(), before);
    });
  }
}

TEST(NestedJobs, MergeTwoJobsThatStillFailAndEndAlone) {
  for (const Link link : {Link::shm, Link::tcp, Link::mixed}) {
    const Job job{.size = 6, .link = link};
    const std::array<Store, 3> stores;
    spawn(Ranks::processes, job.size, [&](int rank) {
      OwnedComm half;
      MUST(join_store(stores.at(rank % 2), rank / 2, 3, settings_of(job, rank), half));
      check_case(half.get(), {.operation = TUTTI_ALLTOALL});
      MUST(tutti_barrier(half.get()));
      const OwnedComm whole = join_within(half.get(), stores[2], rank, 6, settings_of(job, rank));
      if (rank == 1) MUST(tutti_abort(half.get(), "on purpose"));
      if (rank % 2 == 0) expect_working(half.get());
      check_case(whole.get(), {.operation = TUTTI_ALLTOALL, .count = 5'000});
      half.reset();
      check_case(whole.get(), {.operation = TUTTI_BROADCAST, .count = 50'000});
      expect_working(whole.get());
    });
  }
}

TEST(NestedJobs, NameASettingThatDiffers) {
  const Job job;
  const Store store;
  run(job, [&](Member& me) {
    const std::string settings = settings_of(job, me.rank) + (me.rank == 0 ? " allreduce=ring" : "");
    const tutti_store description = store.describe();
    const tutti_config config{.size = sizeof config, .settings = settings.c_str(), .within = me.comm};
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join_store(&description, me.rank, 2, &config, &comm), TUTTI_ERROR_SETTING,
                 "allreduce");
    expect_working(me.comm);
  });
}

}  // namespace
}  // namespace tutti::testing
