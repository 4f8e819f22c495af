// What a rank of a wide host holds beyond its buffers, after an allreduce of 1 MiB and an alltoall of 64 KiB
// for each pair. Run with: tutti run -n 96 bench_wide.
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <vector>

#include "resident.hpp"

int main() try {
  constexpr std::size_t block = 16384;
  constexpr std::size_t summed = 262144;
  tutti::Communicator world = tutti::join();
  const auto ranks = static_cast<std::size_t>(world.size());
  std::vector<float> sum(summed);
  const std::vector<float> in(block * ranks, static_cast<float>(world.rank()));
  std::vector<float> out(in.size(), -1);
  for (int round = 0; round < 3; ++round) {
    std::ranges::fill(sum, 1.0F);
    world.allreduce(sum);
    world.alltoall(in, out);
    if (sum.back() != static_cast<float>(ranks) || out.back() != static_cast<float>(ranks - 1))
      throw std::runtime_error("a result is wrong");
  }
  world.barrier();
  const double buffers = static_cast<double>((sum.size() + 2 * in.size()) * sizeof(float)) / (1 << 20);
  // Less the standard streams, and the one that lists them.
  const auto descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}) - 4;
  std::array means{mib_in("/proc/self/smaps_rollup", "Pss:") - buffers, mib_in("/proc/self/status", "VmPTE:"),
                   static_cast<double>(descriptors)};
  world.allreduce(means, tutti::mean);
  if (world.rank() == 0) {
    std::printf(
        "%zu ranks: each has %.2f MiB beyond its buffers, %.2f MiB of page tables and %.0f descriptors\n",
        ranks, means[0], means[1], means[2]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_wide: %s\n", error.what());
  return 1;
}
