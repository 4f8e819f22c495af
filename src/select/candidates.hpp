// The choices that a tuner may try for one kind of call.
#pragma once

#include "select/model.hpp"
#include "select/times.hpp"

namespace tutti::core {

struct Candidate {
  Choice choice;
  double predicted = 0;
  double unhindered = 0;  ///< The prediction if no hosts shared a bottleneck.
  double expected = 0;    ///< The prediction, corrected by what nearby sizes have shown.
  double setup = 0;       ///< What its first trial takes more, outside the time that is measured.
  Times times;
  bool nominated = false;       ///< It has beaten the leader narrowly, and must do so again.
  std::uint64_t calls = 0;      ///< Timed ones.
  std::uint64_t last_call = 0;  ///< When it was last timed.
};

/// Whether a tuner may run it, with the promises on results kept. Needs nothing but the choice to be sound.
bool is_eligible(const Choice& choice, const Problem& problem, const Settings& settings, const Model& model);

/// Whether the program's candidate may, though nothing is known of the order in which it sums.
bool admits_candidate(const Problem& problem, const Settings& settings);

/// Fastest first, by the model. `also` are listed whatever it predicts, if they are eligible.
std::vector<Candidate> list_candidates(const Problem& problem, const Settings& settings, const Model& model,
                                       std::span<const Choice> also);

/// Whether they differ in nothing but their slices.
bool same_schedule(const Choice& a, const Choice& b);
bool same_choice(const Choice& a, const Choice& b);

const char* algorithm_name(const Choice& choice, const Problem& problem);
/// Such as "ring, fitted, slices of 16 KiB".
std::string name_of(const Choice& choice, const Problem& problem);

}  // namespace tutti::core
