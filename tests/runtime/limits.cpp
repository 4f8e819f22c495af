// Low resource limits: a job works, or a rank's error says which limit to raise.
#include <sys/syscall.h>

#include "support/sanitizers.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

/// While it lives, the process can open only so many more.
class FewDescriptors {
 public:
  explicit FewDescriptors(int spare) {
    set_limit(RLIMIT_NOFILE, 64);
    while (core::Fd copy = core::Fd::try_open([] { return dup(STDOUT_FILENO); }))
      taken_.push_back(std::move(copy));
    taken_.resize(taken_.size() - spare);
  }

 private:
  std::vector<core::Fd> taken_;
};

/// Counts how the ranks of one job have fared.
struct Outcomes {
  Counter worked;
  Counter named_the_limit;

  void add(tutti_status status) const {
    if (status == TUTTI_SUCCESS) return worked.add();
    EXPECT_THAT(tutti_last_error(), HasSubstr("ulimit -n"));
    named_the_limit.add();
  }
};

constexpr const char* sanitizers_need_descriptors = "a sanitizer needs descriptors of its own";

TEST(Descriptors, ThatRunOutOnConnectingAreNamed) {
  if (sanitized) GTEST_SKIP() << sanitizers_need_descriptors;
  constexpr int plenty = 4;
  for (const Link link : {Link::shm, Link::tcp}) {
    for (const int sender : {0, 1}) {
      for (int spare = 0; spare <= plenty; ++spare) {
        SCOPED_TRACE(fmt::format("rank {} sends, and rank 1 has {} to spare", sender, spare));
        const Counter ready;
        const Counter sent;
        const Outcomes outcomes;
        const std::string errors = errors_of([&] {
          run({2, link, Ranks::processes, "interface=127.0.0.1"}, [&](Member& me) {
            const FewDescriptors few(me.rank == 1 ? spare : 30);
            ready.add();
            ready.await(2);
            int value = me.rank == sender ? 7 : 0;
            if (me.rank == sender) {
              outcomes.add(send_call(&value, 1, 1 - sender, 0).run(me.comm));
              sent.add();
            }
            sent.await(1);
            if (me.rank != sender && outcomes.worked.value() > 0)
              outcomes.add(receive_call(&value, 1, sender, 0).run(me.comm));
            EXPECT_TRUE(value == 7 || outcomes.worked.value() == 0);
          });
        });
        // A link through shared memory takes none.
        EXPECT_TRUE(spare > 0 || link == Link::shm || outcomes.worked.value() == 0);
        EXPECT_TRUE((spare < plenty && link == Link::tcp) || (outcomes.worked.value() == 2 && errors.empty()))
            << errors;
      }
    }
  }
}

TEST(Descriptors, ThatRunOutOnJoiningAreNamed) {
  if (sanitized) GTEST_SKIP() << sanitizers_need_descriptors;
  constexpr int size = 4;
  constexpr int plenty = 20;
  for (int spare = 0; spare <= plenty; ++spare) {
    SCOPED_TRACE(fmt::format("rank 0 has {} to spare", spare));
    const std::string address = core::Address::random_local().text();
    const Outcomes first;
    spawn(Ranks::processes, size, [&](int rank) {
      const FewDescriptors few(rank == 0 ? spare : 40);
      const std::string settings = rank_settings(address, rank, size) + "log_level=off";
      tutti_config config{sizeof config, settings.c_str()};
      // As a launcher would, this ends the ranks that still look for one that has failed.
      config.idle = [](void* failed) { return static_cast<const Counter*>(failed)->value(); };
      config.idle_context = const_cast<Counter*>(&first.named_the_limit);
      tutti_comm* comm = nullptr;
      const tutti_status status = tutti_join(&config, &comm);
      if (rank == 0) first.add(status);
      tutti_destroy(comm);
    });
    EXPECT_TRUE(spare > 0 || first.worked.value() == 0);
    EXPECT_TRUE(spare < plenty || first.worked.value() == 1);
  }
}

TEST(Limits, OnFileSizeCostSharedMemoryAndRaiseNoSignal) {
  const Store store;
  const std::string errors = errors_of([&] {
    spawn(Ranks::processes, 2, [&](int rank) {
      set_limit(RLIMIT_FSIZE, 100'000);
      const OwnedComm comm = join_in(store, rank, 2);
      check_case(comm.get(), {.count = 100'000});
      void* memory = nullptr;
      EXPECT_ERROR(tutti_allocate(1'000'000, &memory), TUTTI_ERROR_SYSTEM, "ulimit -f");
    });
  });
  EXPECT_THAT(errors, AllOf(HasSubstr("slower socket"), HasSubstr("ulimit -f")));
}

TEST(Limits, OnAddressSpaceLeaveRoomForSharedBuffers) {
  if (sanitized) GTEST_SKIP() << "a sanitizer's shadow needs terabytes of address space";
  const Store store;
  spawn(Ranks::processes, 4, [&](int rank) {
    set_limit(RLIMIT_AS, rlim_t{1} << 30);
    const OwnedComm comm = join_in(store, rank, 4);
    for (const tutti_operation operation : {TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_ALLTOALL}) {
      for (const Memory memory : {Memory::ordinary, Memory::shared})
        check_case(comm.get(), {.operation = operation, .count = 100'000, .memory = memory});
    }
    void* memory = nullptr;
    EXPECT_ERROR(tutti_allocate(1 << 30, &memory), TUTTI_ERROR_SYSTEM, "ulimit -v");
    EXPECT_NO_THROW(std::vector<char>().reserve(300 << 20));
  });
}

TEST(Limits, OnThreadsAreNamed) {
  if (!is_possible([] { return forbid(SYS_clone); })) GTEST_SKIP() << "needs seccomp";
  spawn(Ranks::processes, 1, [](int) {
    // Root is exempt from `ulimit -u`.
    ASSERT_TRUE(forbid(SYS_clone) && forbid(SYS_clone3));
    OwnedComm comm;
    EXPECT_ERROR(join_with("rank=0 size=1", comm), TUTTI_ERROR_SYSTEM, "cannot start a thread", "ulimit -u");
  });
}

TEST(Limits, OnDescriptorsInTransitOnlyDelayAConnection) {
  if (sanitized) GTEST_SKIP() << sanitizers_need_descriptors;
  // The kernel counts them for all of a user's processes, and exempts root outside a user namespace.
  if (geteuid() == 0 && !is_possible([] { return enter_namespaces(CLONE_NEWUSER); }))
    GTEST_SKIP() << "as root it needs user namespaces";
  constexpr int size = 16;
  const Store store;
  spawn(Ranks::processes, size, [&](int rank) {
    ASSERT_TRUE(geteuid() != 0 || enter_namespaces(CLONE_NEWUSER));
    set_limit(RLIMIT_NOFILE, 80);
    check_case(join_in(store, rank, size).get(), {.operation = TUTTI_ALLTOALLV, .count = 1000});
  });
}

}  // namespace
}  // namespace tutti::testing
