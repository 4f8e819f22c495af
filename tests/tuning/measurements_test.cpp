// Tuning rounds between ranks whose clocks disagree.
#include "tuning/measurements.hpp"

#include <gtest/gtest.h>

namespace tutti::core {
namespace {

constexpr Instant microsecond = 1000;
constexpr Instant millisecond = 1000 * microsecond;

class TuningRounds : public ::testing::Test {
 protected:
  static constexpr int ranks = 3;

  struct Member {
    explicit Member(Rank rank) : measurements(rank, false) {}
    Measurements measurements;
    Tuner tuner{Layout::even(ranks, 1), false, false};
    SizeClass size_class;
  };

  TuningRounds() {
    for (Rank rank = 0; rank < ranks; ++rank) members.emplace_back(rank);
  }

  /// All leave when the last has been there for `duration`.
  void call(Rank late_rank, Instant lateness, Instant duration) {
    for (Rank rank = 0; rank < ranks; ++rank) {
      const Instant start = now + ahead[rank] + (rank == late_rank ? lateness : 0);
      members[rank].measurements.add({&members[rank].size_class,
                                      {SizeClass::untuned, true},
                                      0,
                                      start,
                                      start,
                                      now + ahead[rank] + lateness + duration});
    }
    now += lateness + duration;
  }

  void hold_round() {
    for (bool over = false; !over; now += 20 * microsecond) {
      std::vector<std::span<std::uint64_t>> words;
      words.reserve(ranks);
      for (Member& member : members) words.push_back(member.measurements.open(1, 0));
      for (std::size_t i = 0; i < words[0].size(); ++i)
        words[0][i] = words[1][i] = words[2][i] = std::max({words[0][i], words[1][i], words[2][i]});
      for (Rank rank = 0; rank < ranks; ++rank)
        over = members[rank].measurements.close(
            now + ahead[rank], now + ahead[rank] + (15 + rank) * microsecond, members[rank].tuner);
    }
  }

  [[nodiscard]] double measured() const { return members[1].size_class.untuned_times.typical(); }

  Instant now = 1'800'000'000'000 * millisecond;
  std::array<Instant, ranks> ahead{0, 3'600'000 * millisecond, -40 * millisecond};
  std::deque<Member> members;
};

TEST_F(TuningRounds, ALateRankIsNamedAndDoesNotLengthenTheCall) {
  for (int round = 0; round < 4; ++round) call(2, 50 * millisecond, millisecond);
  hold_round();
  EXPECT_NEAR(measured(), 1e-3, 2e-5);
  for (Member& member : members) {
    EXPECT_EQ(member.size_class.untuned_times.typical(), measured());
    EXPECT_NEAR(member.size_class.late_of(2).seconds, 0.2, 1e-3);
    EXPECT_EQ(member.size_class.late_of(2).calls, 4U);
    EXPECT_EQ(member.size_class.late_of(1).calls, 0U);
  }
}

TEST_F(TuningRounds, ClocksThatDriftOrJumpAreSetAgain) {
  for (int round = 0; round < 40; ++round) {
    ahead[1] += round == 10 ? 5000 * millisecond : 5 * microsecond;
    call(2, 100 * millisecond, millisecond);
    hold_round();
  }
  EXPECT_NEAR(measured(), 1e-3, 5e-5);
}

TEST_F(TuningRounds, StayRareBetweenBriefCallsHoweverLongTheWorkBetweenThem) {
  for (int round = 0; round < 12; ++round) {
    for (std::size_t made = 0; made < members[0].measurements.affordable_wait(); ++made)
      call(1, 2 * millisecond, 15 * microsecond);
    hold_round();
  }
  EXPECT_GE(members[0].measurements.affordable_wait(), 50U);
}

TEST_F(TuningRounds, ComeAsOftenAsTheRunCanAfford) {
  for (const Instant duration : {10 * millisecond, microsecond}) {
    for (int round = 0; round < 12; ++round) {
      for (std::size_t made = 0; made < members[0].measurements.affordable_wait(); ++made)
        call(0, 0, duration);
      hold_round();
    }
    EXPECT_EQ(members[2].measurements.affordable_wait(),
              duration == microsecond ? Measurements::most_entries : 1);
  }
}

}  // namespace
}  // namespace tutti::core
