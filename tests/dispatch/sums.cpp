// Sums of floats repeat between hosts too, whatever the tuner tries, and no named algorithm costs precision.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstring>
#include <random>
#include <set>

#include "algorithms/registry.hpp"
#include "support/folder.hpp"
#include "support/reference.hpp"
#include "support/report.hpp"
#include "support/sample.hpp"

namespace tutti::testing {
namespace {

struct Sum {
  tutti_operation operation = TUTTI_ALLREDUCE;
  tutti_type type = TUTTI_FLOAT32;
  std::size_t count = 6000;  ///< Of the whole vector.
  tutti_operator op = TUTTI_SUM;
};

/// Commutes, but rounds.
void add_floats(const void* left, void* right, std::uint64_t count, void* /*context*/) {
  for (std::uint64_t i = 0; i < count; ++i)
    static_cast<float*>(right)[i] += static_cast<const float*>(left)[i];
}

std::string sum_of(tutti_comm* comm, const Sum& sum, const std::string& settings = {}, bool commutes = true) {
  const std::size_t element = element_size(sum.type);
  std::mt19937 random(tutti_rank(comm));
  std::string in(sum.count * element, '\0');
  for (std::size_t i = 0; i < sum.count; ++i) {
    // Far apart in size, so that even the fp32 sums of 16-bit floats round.
    const double value =
        std::ldexp(static_cast<double>(random() % 2001) - 1000, static_cast<int>(random() % 24) - 20);
    const Bits bits = encode(sum.type, value / 3);
    std::memcpy(&in[i * element], &bits, element);
  }
  std::string out(in.size(), '\0');
  const std::size_t count = sum.count / (sum.operation == TUTTI_REDUCE_SCATTER ? tutti_size(comm) : 1);
  Call call{sum.operation, {in.data(), out.data(), count}, sum.type, sum.op};
  if (!settings.empty()) call.options.settings = settings.c_str();
  if (sum.op == TUTTI_USER) {
    call.options.function = add_floats;
    call.options.commutative = commutes ? 1 : 0;
  }
  MUST(call.run(comm));
  return out;
}

const Job three_hosts{.size = 6, .link = Link::mixed};

TEST(Sums, KeepTheirBitsThroughTrialsAndOnOtherCommunicators) {
  run(three_hosts, [](Member& me) {
    const OwnedComm copy = duplicate(me.comm);
    for (const Sum& sum :
         {Sum{}, Sum{.count = 60}, Sum{TUTTI_REDUCE, TUTTI_FLOAT64},
          Sum{.type = TUTTI_BFLOAT16, .op = TUTTI_MEAN}, Sum{TUTTI_REDUCE_SCATTER, TUTTI_FLOAT16},
          Sum{TUTTI_SCAN}, Sum{.count = 3000, .op = TUTTI_USER}}) {
      const std::string first = sum_of(me.comm, sum);
      EXPECT_TRUE(sum_of(copy.get(), sum) == first);
      std::set<std::string> ran;
      for (int call = 0; call < 20; ++call) {
        // It tries every candidate at once, where tuner=auto would take its time.
        EXPECT_TRUE(sum_of(me.comm, sum, "tuner=star tuner_trials=1 reorder=off") == first)
            << last_algorithm(me.comm);
        ran.insert(last_algorithm(me.comm));
        EXPECT_TRUE(sum_of(me.comm, sum) == first) << last_algorithm(me.comm);
      }
      EXPECT_GE(ran.size(), sum.operation == TUTTI_SCAN ? 1U : 4U);
    }
    EXPECT_EQ(section_of(me.comm)["sum_order"], section_of(me.comm, "world/copy1")["sum_order"]);
  });
}

TEST(Sums, OnCommunicatorsThatSurveyAtOnceFollowTheSameRacks) {
  run(three_hosts, [](Member& me) {
    const OwnedComm copy = duplicate(me.comm);
    std::array<std::vector<float>, 2> sums;
    sums.fill(std::vector(6000, 1.0F / static_cast<float>(3 + me.rank)));
    const auto start = [](tutti_comm* comm, std::vector<float>& data) {
      return Call{TUTTI_ALLREDUCE, {data.data(), data.data(), data.size()}, TUTTI_FLOAT32}.start(comm);
    };
    for (const OwnedRequest& request : std::array{start(me.comm, sums[0]), start(copy.get(), sums[1])})
      MUST(tutti_request_wait(request.get()));
    EXPECT_TRUE(sums[0] == sums[1]);
    EXPECT_EQ(section_of(me.comm)["sum_order"], section_of(me.comm, "world/copy1")["sum_order"]);
  });
}

TEST(Sums, OfAnOperatorThatDoesNotCommuteKeepTheirBrackets) {
  run(three_hosts, [](Member& me) {
    const Sum sum{.op = TUTTI_USER};
    const std::string first = sum_of(me.comm, sum, {}, false);
    for (int call = 0; call < 12; ++call)
      EXPECT_TRUE(sum_of(me.comm, sum, "tuner=star tuner_trials=1 reorder=off", false) == first);
  });
}

TEST(Sums, ChangeOnlyWhereTheSettingsLetThem) {
  for (const char* settings : {"tuner=star tuner_trials=1", "tuner=star tuner_trials=1 reorder=on"}) {
    run({.size = 6, .link = Link::mixed, .settings = settings}, [](Member& me) {
      std::set<std::string> results;
      for (int call = 0; call < 16; ++call) results.insert(sum_of(me.comm, {}));
      EXPECT_GT(results.size(), 1U);
      EXPECT_TRUE(section_of(me.comm)["sum_order"].is_null());
    });
  }
}

TEST(Sums, ThatAreSmallWaitForNoSurveyAndRepeatFromJobToJob) {
  const TemporaryFolder folder;
  for (const char* settings : {"", "tuner=model", "tuner=off"}) {
    run({.size = 6, .link = Link::mixed, .settings = settings}, [&](Member& me) {
      const std::string result = sum_of(me.comm, {.count = 1024});
      if (me.rank != 0) return;
      const Json section = section_of(me.comm);
      const std::string seen = section["sum_order"]["fingerprint"].get<std::string>() + result;
      if (*settings == '\0') {
        EXPECT_TRUE(section["network"].is_null());
        std::ofstream(folder.file("first"), std::ios::binary) << seen;
      }
      EXPECT_TRUE(content_of(folder.file("first")) == seen) << settings;
    });
  }
}

TEST(Sums, AStoredLessonWithAnotherOrderIsKeptAndAppliesOnlyWithReorder) {
  const TemporaryFolder folder;
  const std::string path = folder.file("tuning.json");
  const auto job = [&](const std::string& settings, const Body& body) {
    run({.size = 6, .link = Link::mixed, .settings = "tuning_file=" + path + " " + settings}, body);
  };
  // Only a leader with three timings is saved. On a busy machine a job may end just after a switch, a change
  // of speed or a survey has discarded them, and then a longer one must follow.
  const auto learn = [&](const std::string& settings, const char* wanted, const Body& check) {
    for (int calls = 40; calls <= 640 && content_of(path).find(wanted) == std::string::npos; calls += 40) {
      job("tuning_mode=save " + settings, [&](Member& me) {
        for (int call = 0; call < calls; ++call) sum_of(me.comm, {});
        check(me);
      });
    }
  };
  learn("reorder=on", "allreduce=", [](Member& /*me*/) {});
  Json file = Json::parse(content_of(path));
  const std::string odd = "allreduce=ring slice_size=5000 slices_in_flight=3";
  file["venues"][0]["lessons"].at(0)["settings"] = odd;
  // Loopback's speed varies too much for one platform to fit every run.
  const Json platform = file["venues"][0];
  file["venues"].clear();
  for (double bandwidth = 1e5; bandwidth < 1e12; bandwidth *= 2) {
    file["venues"].push_back(platform);
    file["venues"].back()["bandwidth"] = bandwidth;
  }
  std::ofstream(path) << file;
  learn("", "allreduce=nested_", [](Member& me) {
    for (const Json& candidate : Json(section_of(me.comm)["collectives"][0]["candidates"]))
      EXPECT_THAT(candidate["algorithm"], ::testing::StartsWith("nested_"));
  });
  const Json saved = Json::parse(content_of(path));
  for (std::size_t i = 0; i < file["venues"].size(); ++i)
    EXPECT_EQ(saved["venues"][i]["lessons"][0]["settings"], odd);
  EXPECT_THAT(saved.dump(), ::testing::HasSubstr("allreduce=nested_"));
  job("tuning_mode=freeze reorder=on", [](Member& me) {
    sum_of(me.comm, {});
    EXPECT_EQ(last_algorithm(me.comm), "ring");
  });
}

TEST(Sums, OfSixteenBitFloatsAccumulateInFloat32WhateverAlgorithmIsNamed) {
  run({.size = 4, .link = Link::mixed}, [](Member& me) {
    for (const core::Algorithm& algorithm : core::all_algorithms()) {
      const core::Operation plain = core::plain_operation(algorithm.pattern);
      if (!core::reduces(plain) || core::is_scan(plain)) continue;
      const std::string settings = fmt::format("{}={}", core::name_of(plain), algorithm.name);
      const auto operation = static_cast<tutti_operation>(plain);
      const auto check = [&](tutti_type type, std::array<double, 4> inputs, double sum) {
        const std::vector in(64, static_cast<std::uint16_t>(encode(type, inputs.at(me.rank))));
        std::vector<std::uint16_t> out(operation == TUTTI_REDUCE_SCATTER ? 16 : 64, 1);
        Call call{operation, {in.data(), out.data(), out.size()}, type};
        call.options.settings = settings.c_str();
        MUST(call.run(me.comm));
        if (operation != TUTTI_REDUCE || me.rank == 0) {
          EXPECT_THAT(out, ::testing::Each(encode(type, sum))) << settings;
        }
      };
      check(TUTTI_FLOAT16, {40'000, 40'000, -40'000, -40'000}, 0);
      check(TUTTI_BFLOAT16, {256, 1, 1, 0}, 258);
    }
  });
}

}  // namespace
}  // namespace tutti::testing
