// From the shape of a call to its algorithm. A pure function of what all ranks have agreed on.
#pragma once

#include <string>

#include "algorithms/registry.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

/// Where a call's ranks are.
struct Surroundings {
  Layout layout = Layout::even(1, 1);
  bool shared_memory = true;            ///< All of them are linked by it.
  bool crowded = false;                 ///< Some host has more ranks than cores for them.
  std::size_t buffer_size = 128 * KiB;  ///< The largest message that shared memory carries in one piece.
};

struct Problem {
  Operation operation = Operation::allreduce;
  Type type = Type::float32;
  bool commutative = true;
  std::uint64_t bytes = 0;  ///< Of the whole vector; zero where counts are private.
  Surroundings where;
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

/// Throws if a rule names an algorithm that does not exist. `candidate` is the name of the program's own.
void check_rules(const Settings& settings, std::string_view candidate);

/// Zero if messages are not forwarded.
int reach_of(const Settings& settings);

/// False where one_shot_limit rules it out.
bool admits_one_shot(const Problem& problem, const Settings& settings);

/// Why the algorithm must see the ranks as they are numbered; empty if it need not.
std::string_view need_for_rank_order(const Problem& problem, const Settings& settings);

/// The settings that force this choice, such as "allreduce=ring slice_size=16384".
std::string settings_for(const Choice& choice, Operation operation);

/// Why the algorithm cannot serve the call; empty if it can.
std::string objection(const Algorithm& algorithm, const Parameters& parameters, const Problem& problem,
                      const Settings& settings);

/// The algorithm with the parameters and the arrangement of the settings.
Choice unsliced(const Algorithm& algorithm, const Problem& problem, const Settings& settings);
/// `seen` is the layout that the algorithm follows.
void set_slices(const Problem& problem, const Settings& settings, const Layout& seen, Choice& choice);
/// For a call that all ranks make on devices, where each slice costs launches and waits.
void widen_for_devices(const Problem& problem, const Settings& settings, Choice& choice);

/// What `choose` would give if a rule forced this algorithm, which must be able to serve the call.
Choice tune(const Algorithm& algorithm, const Problem& problem, const Settings& settings);

/// Throws if a rule forces an algorithm that cannot serve the call, and has no fallback.
Choice choose(const Problem& problem, const Settings& settings, std::string_view candidate = {});

/// Why `choose` gives what it does, such as "forced by TUTTI_ALLREDUCE=ring".
std::string explain(const Problem& problem, const Settings& settings, std::string_view candidate = {});
/// The rules for the call that stronger ones have replaced, as they were given.
std::vector<std::string> overruled(const Problem& problem, const Settings& settings);

}  // namespace tutti::core
