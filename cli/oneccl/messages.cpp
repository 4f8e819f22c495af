// ccl_latency and ccl_bw: messages of int32 between two ranks.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/text.hpp"
#include "bench/call.hpp"
#include "bench/measurement.hpp"
#include "commands/values.hpp"
#include "oneccl/backend.hpp"
#include "oneccl/program.hpp"

namespace tutti::cli {
namespace {

std::vector<Flag> message_flags() {
  return {{'b', "backend", "cpu|gpu", "", "Where the buffers are (gpu if there is one)"},
          {'i', "iters", "N", "16", "Timed iterations for each size"},
          {'w', "warmup_iters", "N", "16", "Iterations before those"},
          {'p', "cache", "0|1", "0", "1 uses persistent calls"},
          {'s', "wait", "0|1", "1", "0 starts an iteration's calls before it waits for them"},
          {'f', "min_elem_count", "N", "1", "The first size, which then doubles"},
          {'t', "max_elem_count", "N", "33554432", "The last size"},
          {'y', "elem_counts", "LIST", "", "These sizes instead"},
          {'c', "check", "off|last|all", "last", "Check the messages of one more iteration, or of all"},
          {'m', "window", "N", "64", "Messages in an iteration of ccl_bw"},
          {'e', "sycl_queue_type", "0|1", "0", "1 makes the queue of the backend gpu run in order"}};
}

/// One rank's side of an exchange at one size.
class Messages {
 public:
  Messages(Communicator& world, const Workload& workload, std::uint64_t count, bool waits)
      : world_(world), workload_(workload), count_(count), waits_(waits), checker_(workload, 2) {
    const bool streams = workload.pattern == Pattern::bandwidth;
    // Each receive has at least a page of its own.
    const std::uint64_t fitting = window_bytes / std::max<std::uint64_t>(bytes(), 4 * core::KiB);
    const std::uint64_t in_flight =
        streams && !waits ? std::clamp<std::uint64_t>(fitting, 1, workload.window) : 1;
    // All sends leave from one buffer.
    std::optional<Storage> source;
    for (std::uint64_t i = 0; i < in_flight; ++i) {
      if (leads() || !streams) {
        if (!source) source.emplace(workload, count, 2);
        sends_.emplace_back(world, workload, core::Operation::send, count, peer(), *source);
      }
      if (!leads() || !streams)
        receives_.emplace_back(world, workload, core::Operation::receive, count, peer(),
                               Storage(workload, count, 2));
    }
  }

  [[nodiscard]] std::uint64_t bytes() const { return count_ * sizeof(std::int32_t); }

  /// The seconds that count, on rank 0: a round trip, or a whole window with the filling of a host buffer.
  double iterate(bool checked) {
    ++iteration_;
    auto start = core::Clock::now();
    if (!sends_.empty()) sends_.front().rewrite(checker_, iteration_);
    // A device's buffer is filled through the host, which could take longer than the window.
    if (workload_.placement.device) start = core::Clock::now();
    if (workload_.pattern == Pattern::bandwidth) {
      stream(checked);
      return seconds(core::Clock::now() - start);
    }
    start = core::Clock::now();
    bounce();
    const double time = seconds(core::Clock::now() - start);
    if (checked) verify(receives_.front(), 0);
    return time;
  }

 private:
  [[nodiscard]] bool leads() const { return world_.rank() == 0; }
  [[nodiscard]] core::Rank peer() const { return 1 - world_.rank(); }

  void bounce() {
    Call& first = leads() ? sends_.front() : receives_.front();
    Call& second = leads() ? receives_.front() : sends_.front();
    // An answer cannot start before the question has come.
    const bool together = leads() && !waits_;
    first.start();
    if (!together) first.finish();
    second.start();
    if (together) first.finish();
    second.finish();
  }

  void stream(bool checked) {
    std::deque<Call>& calls = leads() ? sends_ : receives_;
    const auto in_flight = static_cast<int>(calls.size());
    for (int next = 0; next < workload_.window + in_flight; ++next) {
      Call& call = calls[next % in_flight];
      if (next >= in_flight) call.finish();
      if (next >= in_flight && checked && !leads()) verify(call, next - in_flight);
      if (next < workload_.window) call.start();
    }
    std::array<std::int32_t, 1> reply{};
    leads() ? world_.receive(reply, peer()) : world_.send(reply, peer());
  }

  void verify(Call& call, int message) {
    if (const auto wrong = call.find_wrong(checker_, iteration_)) {
      fail_check(world_,
                 fmt::format("message {} of iteration {} with {} elements", message + 1, iteration_, count_),
                 *wrong);
    }
    call.poison_output();
  }

  Communicator& world_;
  const Workload& workload_;
  std::uint64_t count_;
  bool waits_;
  Checker checker_;
  std::deque<Call> sends_;
  std::deque<Call> receives_;
  std::uint64_t iteration_ = 0;
};

/// The mean seconds of an iteration.
double time_messages(Communicator& world, Messages& messages, const Series& series) {
  for (int i = 0; i < series.warm_up; ++i) messages.iterate(series.check == Check::all);
  world.barrier();
  double total = 0;
  for (int i = 0; i < series.iterations; ++i) total += messages.iterate(series.check == Check::all);
  if (series.check == Check::last) messages.iterate(true);
  // No row is printed before both ranks have checked.
  world.barrier();
  return total / series.iterations;
}

void run_messages(const Flags& flags, Pattern pattern) {
  const Series series(flags, 1);
  const bool waits = flags.text('s') == "1";
  const CallMode uncached = waits ? CallMode::blocking : CallMode::nonblocking;
  Workload workload{.pattern = pattern,
                    .operation = core::Operation::send,
                    .type = core::Type::int32,
                    .mode = flags.text('p') == "1" ? CallMode::persistent : uncached,
                    .window = flags.number('m', 1, 1'000'000)};
  Communicator world = join();
  if (world.size() != 2) {
    throw UsageError(fmt::format("it needs 2 ranks, not {}: start it with `tutti run -n 2` or `mpirun -n 2`",
                                 world.size()));
  }
  if (world.rank() == 0 && core::parse_number(flags.text('f')) == 0)
    fmt::print(stderr, "Warning: --min_elem_count 0 counts as 1\n");
  const Backend asked = flags.text('b') == "gpu" ? Backend::gpu_or_cpu : Backend::host;
  workload.placement =
      place_buffers(world, flags.given('b') ? asked : Backend::gpu_or_host, flags.text('e') == "1");

  const bool streams = pattern == Pattern::bandwidth;
  OptionLines own{{"wait", std::string(flags.text('s'))}};
  if (streams) own.emplace_back("window_size", std::to_string(workload.window));
  say(world,
      options_block(flags, series, 2, workload.placement.device ? "gpu" : "cpu", workload.placement, own) +
          banner(streams ? "Bandwidth" : "Latency", 2) +
          fmt::format("{:>14}{:>18}{:>18}{:>18}\n", "#bytes", "#elem_count", "#repetitions",
                      streams ? "Mbytes/sec" : "#usec(latency)"));
  for (const std::uint64_t count : series.counts) {
    Messages messages(world, workload, count, waits);
    const double microseconds = time_messages(world, messages, series) * 1e6;
    const double result =
        streams ? static_cast<double>(messages.bytes()) * workload.window / microseconds : microseconds / 2;
    say(world,
        fmt::format("{:>14}{:>18}{:>18}{:>18.2f}\n", messages.bytes(), count, series.iterations, result));
  }
  say(world, "\n# All done\n");
}

}  // namespace

extern "C" TUTTI_API int tutti_ccl_latency(int argc, char** argv) {
  return run_program("ccl_latency", message_flags(), argc, argv,
                     [](const Flags& flags) { run_messages(flags, Pattern::pingpong); });
}

extern "C" TUTTI_API int tutti_ccl_bw(int argc, char** argv) {
  return run_program("ccl_bw", message_flags(), argc, argv,
                     [](const Flags& flags) { run_messages(flags, Pattern::bandwidth); });
}

}  // namespace tutti::cli
