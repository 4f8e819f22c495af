// What selection is given, and what it answers.
#pragma once

#include <algorithm>

#include "algorithms/registry.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

/// Where a call's ranks are.
struct Locality {
  Layout layout = Layout::even(1, 1);
  bool shared_memory = true;            ///< All of them are linked by it.
  int ranks_per_core = 1;               ///< On the job's most crowded host, rounded up.
  std::size_t buffer_size = 128 * KiB;  ///< The largest message that shared memory carries in one piece.
  std::size_t pool_size = 2 * MiB;      ///< What a rank can have under way there.

  [[nodiscard]] bool is_crowded() const { return ranks_per_core > 1; }
  /// Whether they are many ranks of one host, bound to several of its sockets, NUMA nodes or caches. With
  /// fewer, a hierarchy would only add steps.
  [[nodiscard]] bool is_divided_host() const {
    return layout.hosts() == 1 && layout.ranks() > 8 && layout.outermost_division().has_value();
  }
};

struct Problem {
  Operation operation = Operation::allreduce;
  Type type = Type::float32;
  bool commutative = true;
  std::uint64_t bytes = 0;  ///< Of the whole vector; zero where counts are private.
  Locality where;
  std::string_view candidate;  ///< The name of the program's own, if it competes for this call.
  bool disputed = false;       ///< Libraries differ on some of its results, in whatever order they reduce.
  bool strided = false;        ///< The ranks are a group of a communicator's that are not neighbours.
  bool grouped = false;        ///< They are a group of any kind, so the call is never tuned.
  Operator op = Operator::sum;
  bool adds_no_waits = false;    ///< As in tutti_candidate.
  std::span<const int> racks{};  ///< By host, if its sums follow them. The tuner owns them.
};

struct Choice {
  const Algorithm* algorithm = nullptr;  ///< Null: the program's candidate.
  Parameters parameters;
  std::uint64_t slice_bytes = 0;  ///< Of each share.
  int slices_in_flight = 1;
  int reach = 0;  ///< For store-and-forward; zero for none.
  Arrangement arrangement = Arrangement::given;
  Switch board = Switch::automatic;
  bool forced = false;
  std::string_view reason;  ///< If not forced.
};

/// Zero if messages are not forwarded.
inline int reach_of(const Settings& settings) {
  return settings.forwarding == Switch::off
             ? 0
             : std::max(settings.reach, settings.forwarding == Switch::on ? 1 : 0);
}

}  // namespace tutti::core
