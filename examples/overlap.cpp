// A training loop in miniature: non-blocking, persistent and fused calls on shared buffers.
// Run with: tutti run -n 3 example_overlap
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

int main() try {
  tutti::Communicator world = tutti::join();

  // The other ranks of the host read these directly.
  tutti::shared_vector<float> weight_gradients(1'000'000);
  tutti::shared_vector<float> bias_gradients(1000);

  // Checked once, started at every step; both buffers travel in one exchange.
  tutti::Request average = world.persistent().fused([&](auto& batch) {
    batch.allreduce(weight_gradients, tutti::mean);
    batch.allreduce(bias_gradients, tutti::mean);
  });

  for (int step = 0; step < 3; ++step) {
    const auto gradient = static_cast<float>(step + 2 * world.rank());
    std::ranges::fill(weight_gradients, gradient);
    std::ranges::fill(bias_gradients, -gradient);
    average.start();

    std::array loss{gradient};
    tutti::Request worst = world.nonblocking().allreduce(loss, tutti::max);

    // Both calls advance while the rank does other work here.

    average.wait();
    worst.wait();
    const auto mean = static_cast<float>(step + world.size() - 1);
    if (weight_gradients.back() != mean || bias_gradients.back() != -mean) return 1;
    if (world.rank() == 0) std::printf("step %d: mean gradient %g, worst loss %g\n", step, mean, loss[0]);
  }
} catch (const tutti::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
