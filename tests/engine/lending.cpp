// Buffers that a peer reads, when the call that lent them fails or the peer stops.
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <vector>

#include "support/checker.hpp"
#include "support/job.hpp"

namespace tutti::testing {
namespace {

bool is_stopped(pid_t process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  std::string word;
  while (status >> word && word != "State:") continue;
  return status >> word && word == "T";
}

int mappings_of_heaps() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);)
    count += line.find("tutti-heap") != std::string::npos ? 1 : 0;
  return count;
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
    // The first such call only offers the peer the heap.
    for (int is_mapped = 0; is_mapped == 0;) {
      MUST(tutti_broadcast(me.comm, memory, count, TUTTI_INT32, 0));
      is_mapped = me.rank == 0 || mappings_of_heaps() == 2 ? 1 : 0;
      MUST(tutti_allreduce(me.comm, &is_mapped, &is_mapped, 1, TUTTI_INT32, TUTTI_MIN));
    }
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

TEST(Lending, RanksThatStopOrDieWithAllOfAPoolHoldUpNoOtherCommunicator) {
  constexpr int size = 10;
  constexpr int killed = size - 1;
  const Shared<std::array<std::atomic<pid_t>, size>> processes;
  run({.size = size, .ranks = Ranks::processes, .killed = killed}, [&](Member& me) {
    tutti_comm* made = nullptr;
    MUST(tutti_split(me.comm, me.rank < 2 ? 0 : TUTTI_NO_COLOR, 0, nullptr, &made));
    const OwnedComm pair(made);
    processes->at(me.rank) = getpid();
    const std::vector<int> sent(200'000, 7);
    if (me.rank >= 2) {
      raise(SIGSTOP);
      std::vector<int> received(sent.size());
      MUST(receive_call(received.data(), received.size(), 0, 0).run(me.comm));
      EXPECT_EQ(received, sent);
      return;
    }
    std::vector<OwnedRequest> sends;
    for (int rank = 2; rank < size && me.rank == 0; ++rank) {
      while (processes->at(rank) == 0 || !is_stopped(processes->at(rank))) std::this_thread::yield();
      Call send = send_call(sent.data(), sent.size(), rank, 0);
      send.options.stands_by = 1;
      sends.push_back(send.start(me.comm));
    }
    const auto use_pair = [&] {
      check_case(pair.get(), {.count = 300'000});
      // More than the exchange buffers hold.
      check_case(pair.get(), {.operation = TUTTI_BROADCAST, .count = 1'000'000});
    };
    use_pair();
    for (int rank = 2; rank < killed && me.rank == 0; ++rank) {
      kill(processes->at(rank), SIGCONT);
      MUST(tutti_request_wait(sends[rank - 2].get()));
    }
    if (me.rank == 0) kill(processes->at(killed), SIGKILL);
    use_pair();
  });
}

}  // namespace
}  // namespace tutti::testing
