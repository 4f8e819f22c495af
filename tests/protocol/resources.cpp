// Descriptors, threads and shared memory across forks and over a long life.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iterator>

#include "support/job.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}
std::ptrdiff_t open_descriptors() { return entries_of("/proc/self/fd"); }
std::ptrdiff_t running_threads() { return entries_of("/proc/self/task"); }

TEST(Fork, TheChildFailsCleanlyAndTheParentGoesOn) {
  run_on_each_link({.size = 3, .ranks = Ranks::processes}, [](Member& me) {
    void* memory = nullptr;
    MUST(tutti_allocate(sizeof(int), &memory));
    int* value = new (memory) int(0);
    const Call sum{.buffers = {value, value, 1}};
    const OwnedRequest request = sum.prepare(me.comm);
    expect_working(me.comm);
    spawn(Ranks::processes, 1, [&](int) {
      EXPECT_ERROR(sum.run(me.comm), TUTTI_ERROR_FORKED);
      EXPECT_ERROR(tutti_request_start(request.get()), TUTTI_ERROR_FORKED);
      EXPECT_ERROR(tutti_abort(me.comm, "from the child"), TUTTI_ERROR_FORKED);
      *value = 5;
      tutti_destroy(me.comm);  // As the destructors of a child that exits normally would.
    });
    MUST(sum.run(me.comm));
    me.leave();
    EXPECT_EQ(*value, 15);
    MUST(tutti_free(memory));
  });
}

TEST(Fork, ALivingChildDoesNotHideItsParentsDeath) {
  for (const Link link : {Link::shm, Link::tcp}) {
    const Counter working;
    const Counter noticed;
    run({.link = link, .ranks = Ranks::processes, .killed = 1}, [&](Member& me) {
      expect_working(me.comm);
      working.add();
      working.await(me.size);
      if (me.rank == 0) {
        EXPECT_ERROR(tutti_barrier(me.comm), TUTTI_ERROR_PEER, "rank 1");
        return noticed.add();
      }
      // The child outlasts the watchdog, so that its end cannot be what rank 0 notices.
      const unsigned watchdog = alarm(0);
      if (fork() != 0) raise(SIGKILL);
      alarm(watchdog + 5);
      noticed.await(1);
      _exit(0);
    });
  }
}

TEST(Resources, StayFlatOverManyCommunicators) {
  run_on_each_link({.size = 3, .ranks = Ranks::processes}, [](Member& me) {
    const auto cycle = [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        expect_working(duplicate(me.comm).get());
        expect_working(split(me.comm, me.rank == round % me.size ? 1 : 0, 0).get());
      }
      MUST(tutti_barrier(me.comm));
    };
    cycle(6);
    const std::ptrdiff_t descriptors = open_descriptors();
    const std::ptrdiff_t threads = running_threads();
    cycle(full_run() ? 1000 : 100);
    EXPECT_LE(open_descriptors(), descriptors);
    EXPECT_LE(running_threads(), threads);
  });
}

TEST(Resources, StayFlatOverManyJobs) {
  const auto jobs = [] { run_on_each_link({.size = 3}, [](Member& me) { expect_working(me.comm); }); };
  constexpr int rounds = 6;
  jobs();
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::ptrdiff_t threads = running_threads();
  for (int round = 0; round < rounds; ++round) jobs();
  EXPECT_LE(open_descriptors(), descriptors);
  // The kernel may list a joined thread a little longer; a leak would add one a job.
  EXPECT_LT(running_threads(), threads + rounds);
}

}  // namespace
}  // namespace tutti::testing
