// tutti against itself: `tutti run -n 2 bench_ratios [types] [fused] [large] [overlap] [styles] [bare]`.
#include <sys/prctl.h>
#include <tutti/tutti.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "bare.hpp"
#include "pairs.hpp"

namespace {

using bench::Side;
using tutti::Communicator;

constexpr std::size_t KiB = 1024;
constexpr std::size_t MiB = 1024 * KiB;
constexpr auto ten_sizes = std::to_array<std::size_t>(
    {8, 200, KiB, 5000, 16 * KiB, 100'000, 256 * KiB, 1'500'000, 4 * MiB, 64 * MiB});

/// A sum in one call over separate buffers. Rank 0 gives ones and the others zeros, so any type is exact.
class Sum {
 public:
  Sum(Communicator& world, tutti_type type, std::size_t bytes, std::size_t buffers = 1)
      : world_(world),
        ones_(type == TUTTI_FLOAT32   ? 0x3f800000
              : type == TUTTI_FLOAT16 ? 0x3c003c00
                                      : 0x3f803f80),
        in_(buffers, Words(bytes / buffers / 4)),
        out_(in_) {
    const std::size_t count = in_.front().size() * (type == TUTTI_FLOAT32 ? 1 : 2);
    for (std::size_t i = 0; i < buffers; ++i) buffers_.push_back({in_[i].data(), out_[i].data(), count});
    call_ = {.size = sizeof call_,
             .operation = TUTTI_ALLREDUCE,
             .type = type,
             .buffers = buffers_.data(),
             .buffer_count = buffers};
  }

  Side blocking() {
    return side([this] { tutti::check(tutti_run(world_.handle(), &call_)); });
  }

  Side nonblocking() {
    return side([this] {
      tutti_request* request = nullptr;
      tutti::check(tutti_start(world_.handle(), &call_, &request));
      tutti::check(tutti_request_wait(request));
      tutti::check(tutti_request_free(request));
    });
  }

  Side persistent() {
    tutti_request* made = nullptr;
    tutti::check(tutti_prepare(world_.handle(), &call_, &made));
    return side([request = std::shared_ptr<tutti_request>(made, tutti_request_free)] {
      tutti::check(tutti_request_start(request.get()));
      tutti::check(tutti_request_wait(request.get()));
    });
  }

  /// The caller sleeps between the start and the wait, so its core is free.
  Side overlapped(double seconds, double& slept) {
    return side([this, seconds, &slept] {
      tutti_request* request = nullptr;
      tutti::check(tutti_start(world_.handle(), &call_, &request));
      const auto start = bench::Clock::now();
      std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
      slept = bench::seconds_since(start);
      tutti::check(tutti_request_wait(request));
      tutti::check(tutti_request_free(request));
    });
  }

 private:
  using Words = std::vector<std::uint32_t>;

  /// The sign changes with every call, so that a stale result is wrong.
  Side side(std::function<void()> call) {
    const auto rewrite = [this] {
      ones_ ^= call_.type == TUTTI_FLOAT32 ? 0x80000000 : 0x80008000;
      for (Words& words : in_) std::ranges::fill(words, world_.rank() == 0 ? ones_ : 0);
    };
    const auto check = [this] {
      for (const Words& words : out_) {
        if (std::ranges::count(words, ones_) != std::ssize(words)) throw std::runtime_error("a sum is wrong");
      }
    };
    return {rewrite, std::move(call), check};
  }

  Communicator& world_;
  std::uint32_t ones_;
  std::vector<Words> in_;
  std::vector<Words> out_;
  std::vector<tutti_buffers> buffers_;
  tutti_call call_{};
};

void show(const Communicator& world, const std::string& what, const bench::Comparison& result) {
  if (world.rank() != 0) return;
  std::printf("%-44s %6.2f  (%.2f and %.2f us)\n", what.c_str(), result.ratio, result.first * 1e6,
              result.second * 1e6);
  std::fflush(stdout);
}

void compare_types(Communicator& world) {
  for (const auto& [type, name] : {std::pair{TUTTI_BFLOAT16, "bf16"}, {TUTTI_FLOAT16, "fp16"}}) {
    for (const std::size_t bytes : ten_sizes) {
      show(world, std::string(name) + " / fp32, " + std::to_string(bytes) + " B",
           bench::compare(world, Sum(world, type, bytes).blocking(),
                          Sum(world, TUTTI_FLOAT32, bytes).blocking()));
    }
  }
}

void compare_fused(Communicator& world) {
  for (const std::size_t each : {64, 256, 1024, 4096}) {
    show(world, "1,000 buffers of " + std::to_string(each) + " B / one buffer",
         bench::compare(world, Sum(world, TUTTI_FLOAT32, 1000 * each, 1000).blocking(),
                        Sum(world, TUTTI_FLOAT32, 1000 * each).blocking()));
  }
}

void compare_styles(Communicator& world) {
  for (const std::size_t bytes : ten_sizes) {
    Sum sum(world, TUTTI_FLOAT32, bytes);
    const std::string rest = " / blocking, " + std::to_string(bytes) + " B";
    show(world, "non-blocking" + rest, bench::compare(world, sum.nonblocking(), sum.blocking()));
    show(world, "persistent" + rest, bench::compare(world, sum.persistent(), sum.blocking()));
  }
}

/// Every element of the input is the call's number, and of a right output that times `factor`.
Side on_floats(float* in, const float* out, std::size_t count, float factor, std::function<void()> call) {
  const auto rewrite = [=] { std::fill_n(in, count, static_cast<float>(static_cast<int>(*in + 1) % 64)); };
  const auto check = [=] {
    if (std::cmp_not_equal(std::count(out, out + count, factor * *in), count))
      throw std::runtime_error("a result is wrong");
  };
  return {rewrite, std::move(call), check};
}

void compare_bare(Communicator& world) {
  using bench::BareLoops;
  BareLoops loops(world);
  // These start on a page, as those of the loops do, since memcpy is slow between some offsets.
  float* const in = loops.shared_input();
  float* const out = loops.shared_output();
  std::vector<float, tutti::SharedAllocator<float>> shared(2 * BareLoops::most_shared);
  float* const shared_out = shared.data() + BareLoops::most_shared;
  // Beyond the caches they would need streaming stores.
  for (const std::size_t bytes : std::span(ten_sizes).first(9)) {
    const std::size_t count = bytes / sizeof(float);
    const auto sum = [&](const float* from, float* to) {
      tutti::check(tutti_allreduce(world.handle(), from, to, count, TUTTI_FLOAT32, TUTTI_SUM));
    };
    const auto swap = [&] {
      tutti::check(tutti_alltoall(world.handle(), in, out, count / 2, TUTTI_FLOAT32));
    };
    const auto show_pair = [&](const std::string& name, const Side& own, float factor, const auto& loop) {
      show(world, name + " / bare loop, " + std::to_string(bytes) + " B",
           bench::compare(world, own, on_floats(in, out, count, factor, loop)));
    };
    show_pair("allreduce", on_floats(in, out, count, 2, [&] { sum(in, out); }), 2,
              [&] { loops.allreduce(in, out, count); });
    show_pair("alltoall", on_floats(in, out, count, 1, swap), 1, [&] { loops.alltoall(in, out, count / 2); });
    // tutti copies anything shorter.
    if (bytes <= 64 * KiB) continue;
    // What the peer has written stays in its cache, and crosses only if the program reads the result.
    for (const bool reads : {false, true}) {
      const auto read = [&](const float* result) {
        // No sum of those inputs has such a byte.
        if (reads && std::memchr(result, 0xff, bytes) != nullptr) throw std::runtime_error("a sum is wrong");
      };
      const auto own = [&] {
        sum(shared.data(), shared_out);
        read(shared_out);
      };
      show_pair(reads ? "shared and read" : "shared", on_floats(shared.data(), shared_out, count, 2, own), 2,
                [&] {
                  loops.allreduce_shared(count);
                  read(out);
                });
    }
  }
}

void compare_large(Communicator& world) {
  show(world, "640 MiB / 64 MiB",
       bench::compare(world, Sum(world, TUTTI_FLOAT32, 640 * MiB).blocking(),
                      Sum(world, TUTTI_FLOAT32, 64 * MiB).blocking(), 5));
}

void measure_overlap(Communicator& world) {
  prctl(PR_SET_TIMERSLACK, 1);
  for (const std::size_t bytes : {256 * KiB, 4 * MiB, 64 * MiB}) {
    Sum sum(world, TUTTI_FLOAT32, bytes);
    const double alone = bench::compare(world, sum.blocking(), sum.blocking(), 3).first;
    double slept = 0;
    const Side side = sum.overlapped(1.5 * alone, slept);
    std::vector<double> shares(31);
    for (double& share : shares) {
      side.rewrite();
      world.barrier();
      const auto start = bench::Clock::now();
      side.call();
      std::array exposed{bench::seconds_since(start) - slept};
      side.check();
      world.allreduce(exposed, tutti::max);
      share = 1 - exposed[0] / alone;
    }
    if (world.rank() == 0)
      std::printf("overlap of %zu KiB: %.0f%% of %.0f us\n", bytes / KiB, 100 * bench::median(shares),
                  alone * 1e6);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Communicator&)> parts{
      {"types", compare_types},     {"fused", compare_fused},   {"large", compare_large},
      {"overlap", measure_overlap}, {"styles", compare_styles}, {"bare", compare_bare}};
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty()) names = {"types", "fused", "large", "overlap", "styles", "bare"};
  Communicator world = tutti::join();
  for (const std::string& name : names) {
    if (!parts.contains(name))
      throw std::invalid_argument(name + " is not types, fused, large, overlap, styles or bare");
    parts.at(name)(world);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_ratios: %s\n", error.what());
  return 1;
}
