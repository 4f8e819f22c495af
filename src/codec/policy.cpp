#include "codec/policy.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

/// For the tables of a frame, whatever its size.
constexpr double seconds_per_frame = 8e-6;

double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

bool CodingPolicy::pays(const Transfer& transfer) {
  const auto bytes = static_cast<double>(transfer.bytes);
  // The peer decodes, and in most calls this rank decodes as much.
  const double work = 2 * (seconds_per_frame + bytes * seconds_per_byte_);
  const double travel = bytes / transfer.rate;
  constexpr double usual_saving = 0.15;
  // Without overlap the work delays the frame. And the rate that a lone frame meets includes the round trip.
  const double allowed =
      transfer.overlaps ? most_share_ * travel : usual_saving * (travel - in_seconds(transfer.round_trip));
  if (work < allowed) return true;
  // So that slow data, or a busy moment, does not end coding for good.
  seconds_per_byte_ += (usual_seconds_per_byte - seconds_per_byte_) / 1024;
  return false;
}

void CodingPolicy::note_encoding(std::size_t bytes, Clock::time_point begin, Clock::time_point end) {
  // It follows the quicker frames. The others have met fresh pages, or lost their core.
  const double sample = std::clamp((in_seconds(end - begin) - seconds_per_frame) / static_cast<double>(bytes),
                                   seconds_per_byte_ / 2, seconds_per_byte_ * 2);
  seconds_per_byte_ += (sample - seconds_per_byte_) / (sample < seconds_per_byte_ ? 4 : 128);
  note_work(begin, end);
}

/// This catches what the rate of one link does not show: many links at once, and ranks that share cores.
void CodingPolicy::note_work(Clock::time_point begin, Clock::time_point end) {
  constexpr Duration period = std::chrono::milliseconds(50);
  constexpr Duration longest_rest = std::chrono::seconds(8);
  if (is_resting(end)) return;
  if (begin - period_start_ > 2 * period) {
    period_start_ = begin;
    work_in_period_ = {};
  }
  work_in_period_ += end - begin;
  if (end - period_start_ < period) return;
  const bool is_overloaded = 3 * work_in_period_ > 2 * (end - period_start_);
  if (is_overloaded) rests_until_ = end + next_rest_;
  next_rest_ = is_overloaded ? std::min(2 * next_rest_, longest_rest) : shortest_rest;
  period_start_ = {};
}

}  // namespace tutti::core
