// From the shape of a call to its algorithm. A pure function of what all ranks have agreed on.
#pragma once

#include "select/problem.hpp"

namespace tutti::core {

/// Throws if a rule names an algorithm that does not exist. `candidate` is the name of the program's own.
void check_rules(const Settings& settings, std::string_view candidate);

/// False only if `choose` cannot throw for that operation.
bool has_rule(Operation operation, const Settings& settings);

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

/// Whether the call's numbers travel between hosts as int8.
bool quantizes(const Problem& problem, const Settings& settings);

}  // namespace tutti::core
