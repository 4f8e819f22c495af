// Buffers that a peer reads in place, when the call that lent them fails.
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

bool is_stopped(pid_t process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  std::string word;
  while (status >> word && word != "State:") continue;
  return status >> word && word == "T";
}

/// Rank 1 stops inside the call. Rank 0 lends it `data`, times out, and runs `spoil` before rank 1 goes on.
void expect_no_result(Member& me, const Shared<std::atomic<pid_t>>& reader, const Call& call,
                      const std::function<void()>& spoil) {
  const OwnedComm own = duplicate(me.comm, me.rank == 0 ? "timeout=200ms" : "");
  if (me.rank == 1) {
    const OwnedRequest request = call.start(own.get());
    *reader = getpid();
    raise(SIGSTOP);
    EXPECT_NE(tutti_request_wait(request.get()), TUTTI_SUCCESS);
  } else {
    while (*reader == 0 || !is_stopped(*reader)) std::this_thread::yield();
    EXPECT_ERROR(call.run(own.get()), TUTTI_ERROR_TIMEOUT, "rank 1", "stopped");
    spoil();
    kill(reader->exchange(0), SIGCONT);
  }
  expect_working(me.comm);
}

TEST(Lending, ASharedBufferThatIsReusedAfterAFailureReachesNoResult) {
  const Shared<std::atomic<pid_t>> reader;
  run({.ranks = Ranks::processes}, [&](Member& me) {
    constexpr std::size_t count = 16'384;
    void* memory = nullptr;
    MUST(tutti_allocate(count * sizeof(int), &memory));
    const std::shared_ptr<int> data(static_cast<int*>(memory), tutti_free);
    for (const auto& [operation, root] : {std::pair{TUTTI_BROADCAST, 0}, {TUTTI_REDUCE, 1}}) {
      expect_no_result(me, reader, {.operation = operation, .buffers = {memory, memory, count}, .rank = root},
                       [&] { std::fill_n(data.get(), count, 666); });
    }
  });
}

TEST(Lending, AnOrdinaryBufferThatIsUnmappedAfterAFailureHarmsNoOtherCommunicator) {
  const Shared<std::atomic<pid_t>> reader;
  const Counter forbidden;
  // Reading a sibling needs the same right as reading the parent.
  static const int witness = 0;
  spawn(Ranks::processes, 1, [&](int) {
    int copy = 0;
    const iovec local{&copy, sizeof copy};
    const iovec remote{const_cast<int*>(&witness), sizeof copy};
    if (process_vm_readv(getppid(), &local, 1, &remote, 1, 0) < 0) forbidden.add();
  });
  if (forbidden.value() > 0) GTEST_SKIP() << "this kernel does not let ranks read each other's memory";
  run({.ranks = Ranks::processes, .settings = "single_copy=on"}, [&](Member& me) {
    constexpr std::size_t bytes = 65'536;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect_no_result(me, reader, {TUTTI_BROADCAST, {memory, memory, bytes}, TUTTI_UINT8},
                     [&] { munmap(memory, bytes); });
  });
}

}  // namespace
}  // namespace tutti::testing
