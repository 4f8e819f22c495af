// Times a checked fp32 allreduce at a few sizes. Run with: tutti run -n 2 example_demo
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds time_per_size{0.3};

/// Small whole numbers, whose sum is exact in any order.
float base_value(std::size_t index, int round) { return static_cast<float>((index + round) % 61); }

/// Seconds per call, on new data. Small calls are timed in batches, since the clock is as slow as they are.
double time_round(tutti::Communicator& world, std::vector<float>& in, std::vector<float>& out, int round) {
  const auto rank = static_cast<float>(world.rank());
  const auto size = static_cast<float>(world.size());
  for (std::size_t i = 0; i < in.size(); ++i) in[i] = base_value(i, round) + rank;

  const int calls = in.size() <= 256 ? 50 : 1;
  world.barrier();
  const Clock::time_point start = Clock::now();
  for (int call = 0; call < calls; ++call) world.allreduce(in, out);
  const Seconds elapsed = Clock::now() - start;

  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i] != size * base_value(i, round) + size * (size - 1) / 2) throw std::runtime_error("wrong sum");
  }
  return elapsed.count() / calls;
}

void measure(tutti::Communicator& world, std::size_t bytes) {
  std::vector<float> in(bytes / sizeof(float));
  std::vector<float> out(in.size());
  time_round(world, in, out, 0);
  const std::string algorithm = world.last_choice().algorithm;

  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  // The slowest rank gives the time, and all ranks must stop in the same round.
  for (Seconds spent{}; spent < time_per_size;) {
    const double seconds = time_round(world, in, out, static_cast<int>(times.size()) + 1);
    std::array slowest{seconds, Seconds(Clock::now() - start).count()};
    world.allreduce(slowest, tutti::max);
    times.push_back(slowest[0]);
    spent = Seconds(slowest[1]);
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  if (world.rank() == 0) {
    std::printf("%10zu %12.2f %10.3f  %s\n", bytes, median * 1e6, static_cast<double>(bytes) / median / 1e9,
                algorithm.c_str());
  }
}

}  // namespace

int main() try {
  tutti::Communicator world = tutti::join();
  if (world.rank() == 0) {
    std::printf("fp32 allreduce on %d ranks\n%10s %12s %10s  %s\n", world.size(), "bytes", "median us",
                "GB/s", "algorithm");
  }
  for (const std::size_t bytes : {8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 16 << 20}) measure(world, bytes);
  if (world.rank() == 0) std::puts("All results are correct.");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
