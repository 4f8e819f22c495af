// tutti's own choice, by fixed thresholds.
#pragma once

#include "select/problem.hpp"

namespace tutti::core {

/// All flat algorithms give the same bits. No scan is flat, so there one is picked.
bool is_deterministic(const Algorithm& algorithm);

/// What a reduction's algorithm must keep to.
enum class Order : std::uint8_t { any, nested, deterministic };
Order order_for(const Problem& problem, const Settings& settings);

/// Whether a rank may wait only for those whose data it needs. An MPI's ranks do not wait for more in a small
/// call with a root, and programs rely on that.
bool must_be_linear(const Problem& problem);

/// Sets the algorithm and the reason.
Choice look_up(const Problem& problem, Order order);

/// Whether peers should read large messages through the kernel, if no setting says.
bool prefers_single_copy(const Problem& problem);

/// Sets the slices for the algorithm that has been chosen.
void choose_slices(const Problem& problem, Choice& choice);

/// Below this, a copy for each reader is cheaper than keeping track of them.
constexpr std::uint64_t least_posting_bytes(Operation operation) {
  return has_root(operation) ? 4 * KiB : 8 * KiB;
}
/// Whether a large message for several ranks of a host is written once, or once for each.
bool uses_board(const Choice& choice, const Problem& problem);

}  // namespace tutti::core
