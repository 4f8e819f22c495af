#include "tuning/size_class.hpp"

#include <bit>

namespace tutti::core {
namespace {

constexpr int least_log2_size = 6;
constexpr std::size_t most_changes = 32;

}  // namespace

Arithmetic arithmetic_of(const Problem& problem, const Settings& settings) {
  if (!reduces(problem.operation)) return Arithmetic::plain;
  if (settings.deterministic) return Arithmetic::deterministic;
  if (!problem.commutative) return Arithmetic::ordered;
  return is_float16(problem.type) ? Arithmetic::float16 : Arithmetic::plain;
}

int log2_size_of(std::uint64_t bytes) {
  return std::max(static_cast<int>(std::bit_width(std::max<std::uint64_t>(bytes, 1) - 1)), least_log2_size);
}

std::uint64_t largest_in(int log2_size) { return std::uint64_t{1} << log2_size; }

std::uint64_t smallest_in(int log2_size) {
  return log2_size == least_log2_size ? 0 : largest_in(log2_size - 1) + 1;
}

Lateness& SizeClass::late_of(Rank rank) {
  const auto own = std::ranges::find(late, rank, &Lateness::rank);
  return own != late.end() ? *own : *std::ranges::min_element(late, {}, &Lateness::seconds) = {rank};
}

void SizeClass::lead_with(int candidate, const char* new_reason, std::string why) {
  leader = candidate;
  reason = new_reason;
  ++version;
  std::string name = name_of(leading(), problem);
  if (calls > 0 && name != leader_name) {
    if (changes.size() == most_changes) changes.erase(changes.begin());
    changes.push_back({calls + 1, leader_name, name, std::move(why)});
    ++change_count;
  }
  leader_name = std::move(name);
}

}  // namespace tutti::core
