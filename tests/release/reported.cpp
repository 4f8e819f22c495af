// A program of release 0.1.0, for four ranks. It checks its results, and rank 0 prints a report in which no
// list is empty but that of the racks. 0.1.0/report.json is what it printed on that release.
#include <tutti/tutti.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <thread>

static_assert(sizeof(tutti_candidate) == 56, "this is not the released header");

namespace {

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("wrong result of ") + what);
}

void make_each_form_of_call(tutti::Communicator& world) {
  const int rank = world.rank();
  tutti::shared_vector<float> floats(1000, 1);
  for (int call = 0; call < 5; ++call) world.with("allreduce=rabenseifner radix=2").allreduce(floats);
  expect(std::ranges::count(floats, 1024) == 1000, "allreduce");

  std::vector<int> all(4);
  all[rank] = rank;
  world.nonblocking().allgather(all).wait();
  expect(all == std::vector{0, 1, 2, 3}, "allgather");
  tutti::Request again = world.persistent().scan(all);
  again.start();
  again.wait();
  expect(all.back() == 3 * (rank + 1), "scan");

  std::array first{rank};
  std::array second{10 * rank};
  world.fused([&](auto& batch) {
    batch.reduce(first, 0, tutti::max);
    batch.reduce(second, 0, tutti::max);
  });
  expect(rank != 0 || (first[0] == 3 && second[0] == 30), "a fused reduce");

  std::array pair{rank};
  world.with({.group_size = 2, .group_stride = 2}).broadcast(pair, 1);
  expect(pair[0] == 2 + rank % 2, "a broadcast in groups");
  expect(world.split(rank / 2, -rank).value().rank() == 1 - rank % 2, "split");
}

void come_late(tutti::Communicator& world) {
  for (int call = 0; call < 40; ++call) {
    if (world.rank() == 2) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    world.barrier();
  }
}

/// The tuner switches to a candidate that takes no time, since all ranks hold the data already.
void compete(tutti::Communicator& world) {
  tutti_candidate candidate{};
  candidate.size = sizeof candidate;
  candidate.name = "nothing";
  candidate.operations = 1U << TUTTI_ALLGATHER;
  candidate.run = [](void*, const tutti_call*) { return TUTTI_SUCCESS; };
  candidate.competes = 1;
  tutti_config config{};
  config.size = sizeof config;
  config.settings = "tuner=star tuner_trials=3";
  config.candidate = &candidate;
  tutti_comm* handle = nullptr;
  tutti::check(tutti_duplicate(world.handle(), &config, &handle));
  tutti::Communicator copy(handle);
  std::vector<int> data(4096);
  for (int call = 0; call < 200; ++call) copy.allgather(data);
}

}  // namespace

int main() try {
  tutti::Communicator world = tutti::join("report=on");
  make_each_form_of_call(world);
  come_late(world);
  compete(world);
  // Enough for a survey of the network.
  std::vector<int> large(1 << 18);
  for (int call = 0; call < 30; ++call) world.allreduce(large);
  tutti::check(tutti_report_passed(world.handle(), "MPI_Ibcast", "it does not block", 7));
  if (world.rank() == 0) std::cout << world.report(TUTTI_REPORT_JSON);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
