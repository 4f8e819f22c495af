// Trains a linear model while workers come and go. docs/elastic.md explains it.
//
//   example_elastic start ADDRESSES    the first worker, or each rank under a launcher
//   example_elastic join ADDRESSES     any further worker, at any time
#include <tutti/tutti.hpp>

#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <string_view>
#include <thread>

namespace {

constexpr int features = 16;
constexpr int samples = 240;
constexpr int steps = 300;

struct Model {
  std::array<double, features> weights{};
  int step = 0;
  double loss = 0;
};

/// Adds a sample's gradient to `sums`, and its squared error to their last.
void add_sample(const Model& model, int number, std::array<double, features + 1>& sums) {
  std::mt19937 random(number);
  std::normal_distribution normal;
  std::array<double, features> inputs{};
  double error = 0.1 * normal(random);
  for (int i = 0; i < features; ++i) error += (model.weights[i] - i) * (inputs[i] = normal(random));
  for (int i = 0; i < features; ++i) sums[i] += error * inputs[i];
  sums.back() += error * error;
}

/// The ranks divide the same samples among them, so their number changes no step.
void train_one_step(tutti::Communicator& world, Model& model) {
  std::array<double, features + 1> sums{};
  for (int number = world.rank(); number < samples; number += world.size()) add_sample(model, number, sums);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));  // A real model would take longer.
  world.allreduce(sums);
  for (int i = 0; i < features; ++i) model.weights[i] -= 0.02 * sums[i] / samples;
  model.loss = sums.back() / samples;
  ++model.step;
}

/// A failed step may have finished on some ranks, and newcomers know nothing. All copy the furthest model.
void catch_up(tutti::Communicator& world, Model& model) {
  std::array furthest{model.step * world.size() + world.rank()};
  world.allreduce(furthest, tutti::max);
  world.broadcast(std::as_writable_bytes(std::span(&model, 1)), furthest[0] % world.size());
  std::printf("rank %d of %d goes on from step %d\n", world.rank(), world.size(), model.step);
  std::fflush(stdout);
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return std::puts("usage: example_elastic start|join ADDRESSES"), 2;
  const char* addresses = words[2];
  const bool is_newcomer = std::string_view(words[1]) == "join";
  tutti::Communicator world = is_newcomer ? tutti::join_running(addresses) : tutti::join();
  Model model;
  for (bool has_changed = true; has_changed || model.step < steps;) {
    try {
      if (std::exchange(has_changed, false)) {
        catch_up(world, model);
      } else if (auto grown = world.grow(addresses)) {
        world = std::move(*grown);
        has_changed = true;
      } else {
        train_one_step(world, model);
      }
    } catch (const tutti::Error& error) {
      std::puts(error.what());
      world = world.shrink();
      has_changed = true;
    }
  }
  std::printf("the loss after %d steps is %.8f\n", model.step, model.loss);
}
