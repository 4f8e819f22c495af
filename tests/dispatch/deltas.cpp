// Broadcasts under delta=on.
#include <sys/mman.h>

#include <random>

#include "support/checker.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

/// A tensor of noise, which no lossless codec shrinks. Each rank also works out what the root has.
class Weights {
 public:
  Weights(const Member& me, std::size_t count, int root = 0)
      : me_(me), root_(root), random_(count), roots_(count), own_(count) {
    change(1);
  }

  void change(double share) {
    std::geometric_distribution<std::size_t> gap(std::min(share, 0.999));
    for (std::size_t i = gap(random_); i < roots_.size(); i += 1 + gap(random_))
      roots_[i] = static_cast<std::uint16_t>(random_());
  }
  std::vector<std::uint16_t>& own() { return own_; }

  /// Gives the share of the bytes that has travelled. The root's buffer is a new one each time.
  double broadcast() {
    if (me_.rank == root_) own_ = std::vector(roots_);
    const double before = bytes_sent();
    const Call call{.operation = TUTTI_BROADCAST,
                    .buffers = {own_.data(), own_.data(), own_.size()},
                    .type = TUTTI_BFLOAT16,
                    .rank = root_};
    MUST(++calls_ % 2 == 0 ? call.run(me_.comm) : poll(call.start(me_.comm)));
    EXPECT_TRUE(own_ == roots_);
    return (bytes_sent() - before) / 2 / static_cast<double>(own_.size());
  }

 private:
  [[nodiscard]] double bytes_sent() const {
    const Json delta = section_of(me_.comm)["delta"];
    return delta.is_null() ? 0 : delta["bytes"].get<double>() - delta["bytes_saved"].get<double>();
  }

  const Member& me_;
  int root_;
  int calls_ = 0;
  std::mt19937 random_;
  std::vector<std::uint16_t> roots_;
  std::vector<std::uint16_t> own_;
};

TEST(Delta, OnlyTheChangesTravel) {
  run({.size = 4, .link = Link::mixed, .settings = "delta=on"}, [](Member& me) {
    std::array tensors{Weights(me, 1'000'003), Weights(me, 300'000), Weights(me, 200'001, 1)};
    for (Weights& tensor : tensors) EXPECT_EQ(tensor.broadcast(), 1);
    for (int step = 0; step < 3; ++step) {
      for (Weights& tensor : tensors) {
        tensor.change(0.01);
        EXPECT_LT(tensor.broadcast(), 1.0 / 58);
      }
      expect_working(me.comm);
    }

    EXPECT_EQ(tensors[0].broadcast(), 0);
    EXPECT_EQ(last_algorithm(me.comm), "delta");
    tensors[0].change(1);
    EXPECT_EQ(tensors[0].broadcast(), 1);
    EXPECT_EQ(section_of(me.comm)["delta"]["bytes_kept"], (std::array{2'600'006, 400'002, 0, 0}[me.rank]));
  });
}

TEST(Delta, AReceiverThatLacksTheOldContentsGetsThoseBlocksWhole) {
  run({.size = 3, .link = Link::mixed, .settings = "delta=on"}, [](Member& me) {
    constexpr std::size_t block = 128 << 10;
    Weights weights(me, 8 * block);
    weights.broadcast();
    weights.change(0.01);
    if (me.rank == 2) weights.own()[5] ^= 1;
    if (me.rank > 0) weights.own()[6 * block] ^= 0x8000;
    EXPECT_NEAR(weights.broadcast(), 0.26, 0.01);
    // Nothing has changed on the root, but a receiver has started afresh.
    if (me.rank == 1) std::ranges::fill(weights.own(), 0);
    EXPECT_EQ(weights.broadcast(), 1);
    weights.change(0.01);
    EXPECT_LT(weights.broadcast(), 0.02);
  });
}

TEST(Delta, TheRootsBufferIsOnlyRead) {
  run({.link = Link::mixed, .settings = "delta=on"}, [](Member& me) {
    constexpr std::size_t bytes = 1 << 20;
    auto* data =
        static_cast<char*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (const char step : {'a', 'b'}) {
      ASSERT_EQ(mprotect(data, bytes, PROT_READ | PROT_WRITE), 0);
      // The first block gets a patch, and the last travels whole.
      data[me.rank == 0 ? 0 : bytes - 1] = step;
      ASSERT_EQ(mprotect(data, me.rank == 0 ? bytes : 0, PROT_READ), 0);
      MUST(tutti_broadcast(me.comm, data, bytes, TUTTI_UINT8, 0));
      EXPECT_TRUE(data[0] == step && data[bytes - 1] == 0);
    }
    munmap(data, bytes);
  });
}

TEST(Delta, TheRootKeepsNoMoreThanItMay) {
  ::testing::internal::CaptureStderr();
  run({.link = Link::mixed, .ranks = Ranks::processes, .settings = "delta=on delta_memory=3M"},
      [](Member& me) {
        Weights weights(me, 2 << 20);
        double travelled = 0;
        for (int step = 0; step < 8; ++step) {
          weights.change(0.01);
          travelled += weights.broadcast() / 8;
          EXPECT_LE(section_of(me.comm)["delta"]["bytes_kept"], 3 << 20);
        }
        EXPECT_LT(travelled, 0.75) << "what fits still helps";
      });
  EXPECT_NE(::testing::internal::GetCapturedStderr().find("have reached delta_memory=3"), std::string::npos);
}

TEST(Delta, BroadcastsThatNeverRepeatLeaveRoomForTheWeights) {
  run({.link = Link::mixed, .settings = "delta=on delta_memory=4M"}, [](Member& me) {
    Weights weights(me, 1 << 20);
    weights.broadcast();
    double travelled = 0;
    for (int step = 0; step < 10; ++step) {
      weights.change(0.01);
      travelled += weights.broadcast() / 10;
      Weights(me, 1'000'000 + step).broadcast();
    }
    EXPECT_LT(travelled, 0.15);
  });
}

TEST(Delta, RefusesARivalSetting) {
  run({.size = 3, .link = Link::mixed, .settings = "delta=on"}, [](Member& me) {
    std::vector<int> data(100'000);
    for (const auto& [settings, fact] :
         {std::pair{"broadcast=binomial", "broadcast=binomial"}, {"reach=1", "forwarded"}}) {
      const Call call{.operation = TUTTI_BROADCAST,
                      .buffers = {data.data(), data.data(), data.size()},
                      .options = {.size = sizeof(tutti_options), .settings = settings}};
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_SETTING, "delta=on", fact);
    }
  });
}

TEST(Delta, EveryKindOfBroadcastIsStillRight) {
  run_on_each_link({.size = 3, .settings = "delta=on"}, [](Member& me) {
    for (const Mode mode : {Mode::blocking, Mode::persistent}) {
      for (const std::uint64_t count : {0, 10, 300'001}) {
        for (const int fused : {1, 3}) {
          for (const bool in_place : {false, true})
            check_case(me.comm, {.operation = TUTTI_BROADCAST,
                                 .type = in_place ? TUTTI_UINT8 : TUTTI_FLOAT32,
                                 .count = count,
                                 .root = fused,
                                 .in_place = in_place,
                                 .fused = fused,
                                 .mode = mode});
        }
      }
    }
  });
}

TEST(Delta, ServesABufferOfSeveralSegments) {
  if (!full_run()) GTEST_SKIP() << "needs 2 GiB of memory; set FULL_TESTS=1";
  run({.link = Link::mixed, .settings = "delta=on"}, [](Member& me) {
    Weights weights(me, 140'000'001);
    EXPECT_EQ(weights.broadcast(), 1);
    weights.change(0.01);
    EXPECT_LT(weights.broadcast(), 0.02);
  });
}

TEST(Delta, RanksThatDifferInTheSettingOrTheCountGetAnError) {
  for (const bool differs_in_count : {false, true}) {
    run({.link = Link::mixed}, [&](Member& me) {
      std::vector<int> data(100'000 + (differs_in_count ? me.rank : 0));
      const char* settings = differs_in_count || me.rank == 0 ? "delta=on" : "delta=off";
      const Call call{.operation = TUTTI_BROADCAST,
                      .buffers = {data.data(), data.data(), data.size()},
                      .options = {.size = sizeof(tutti_options), .settings = settings}};
      EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_MISMATCH, "broadcast");
    });
  }
}

}  // namespace
}  // namespace tutti::testing
