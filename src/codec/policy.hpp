// Whether lossless coding pays on a link, given how fast this processor codes. It reads no clock.
#pragma once

#include "base/types.hpp"

namespace tutti::core {

class CodingPolicy {
 public:
  struct Transfer {
    std::size_t bytes;
    double rate;  ///< Of the link, in bytes a second.
    Duration round_trip;
    /// The call is long enough that one frame is coded while others travel.
    bool overlaps;
  };

  /// `is_crowded`: the host has more ranks than cores.
  explicit CodingPolicy(bool is_crowded = false) : most_share_(is_crowded ? 0.2 : 0.4) {}

  [[nodiscard]] bool pays(const Transfer& transfer);
  /// True for a while after coding has left the processor too little time for anything else.
  [[nodiscard]] bool is_resting(Clock::time_point now) const { return now < rests_until_; }

  void note_encoding(std::size_t bytes, Clock::time_point begin, Clock::time_point end);
  void note_decoding(Clock::time_point begin, Clock::time_point end) { note_work(begin, end); }

 private:
  static constexpr double usual_seconds_per_byte = 0.4e-9;
  static constexpr Duration shortest_rest = std::chrono::milliseconds(250);

  void note_work(Clock::time_point begin, Clock::time_point end);

  /// Of a frame's time on the wire, for coding and decoding. TCP and the sums need the rest: on the test
  /// network, coding gained at 0.3 and lost at 0.55.
  double most_share_;
  double seconds_per_byte_ = usual_seconds_per_byte;
  Clock::time_point period_start_;
  Duration work_in_period_{};
  Clock::time_point rests_until_;
  Duration next_rest_ = shortest_rest;
};

}  // namespace tutti::core
