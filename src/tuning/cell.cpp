#include "tuning/cell.hpp"

#include <bit>

namespace tutti::core {
namespace {

constexpr int first_size_class = 6;
constexpr std::size_t most_changes = 32;

}  // namespace

Arithmetic arithmetic_of(const Problem& problem, const Settings& settings) {
  if (!reduces(problem.operation)) return Arithmetic::plain;
  if (settings.deterministic) return Arithmetic::deterministic;
  if (!problem.commutative) return Arithmetic::ordered;
  return is_float16(problem.type) ? Arithmetic::float16 : Arithmetic::plain;
}

int size_class_of(std::uint64_t bytes) {
  return std::max(static_cast<int>(std::bit_width(std::max<std::uint64_t>(bytes, 1) - 1)), first_size_class);
}

std::uint64_t largest_in(int size_class) { return std::uint64_t{1} << size_class; }

std::uint64_t smallest_in(int size_class) {
  return size_class == first_size_class ? 0 : largest_in(size_class - 1) + 1;
}

Lateness& Cell::late_of(Rank rank) {
  const auto own = std::ranges::find(late, rank, &Lateness::rank);
  return own != late.end() ? *own : *std::ranges::min_element(late, {}, &Lateness::seconds) = {rank};
}

void Cell::lead_with(int candidate, const char* new_reason, std::string why) {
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
