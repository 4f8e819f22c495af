// Jobs that are joined `within` another, as PyTorch's groups are.
#include <filesystem>

#include "support/checker.hpp"
#include "support/job.hpp"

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

std::ptrdiff_t descriptors_in_use() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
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
      const std::ptrdiff_t before = descriptors_in_use();
      const auto join = [&](const Store& store, const char* more) {
        return join_within(me.comm, store, 1 - me.rank / 2, 2, settings_of(job, me.rank) + more);
      };
      const OwnedComm failing = join(stores[0], "");
      const OwnedComm lasting = join(stores[1], " allreduce=ring");
      check_case(failing.get(), {.operation = TUTTI_GATHER, .count = 50'000});
      EXPECT_LE(descriptors_in_use(), before);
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
  enum class Obstacle { none_given, other_transport, failed };
  for (const Obstacle obstacle : {Obstacle::none_given, Obstacle::other_transport, Obstacle::failed}) {
    const Job job{.ranks = Ranks::processes};
    const Store store;
    run(job, [&](Member& me) {
      const OwnedComm outer = duplicate(me.comm);
      if (obstacle == Obstacle::failed && me.rank == 1) MUST(tutti_abort(outer.get(), "on purpose"));
      const std::ptrdiff_t before = descriptors_in_use();
      const OwnedComm inner = join_within(
          obstacle == Obstacle::none_given && me.rank == 1 ? nullptr : outer.get(), store, me.rank, 2,
          settings_of(job, me.rank) + (obstacle == Obstacle::other_transport ? " transport=tcp" : ""));
      expect_working(inner.get());
      EXPECT_GT(descriptors_in_use(), before);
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
