// The collectives that tutti makes for itself, before a call of the program's.
#pragma once

#include "dispatch/planner.hpp"
#include "select/model.hpp"
#include "tuning/survey.hpp"

namespace tutti::core {

/// One at a time. Each binding lasts until the next.
class InternalCollectives {
 public:
  explicit InternalCollectives(Planner& planner) : planner_(planner) {}

  /// Replaces each word with the largest that any rank has there. `model` is null until there is one.
  const Binding& agree(std::span<std::uint64_t> words, Signature cause, const Model* model);
  /// The root's bytes are only read.
  const Binding& broadcast(std::span<std::byte> bytes, Rank root, const Settings& settings, Signature cause);
  const Binding& probe(const Probe& probe, Signature cause);

  /// The ranks that probe: the first of each host, or on one host all.
  const Group& ends();
  /// Of the probe that has just run, which ended just now. It frees the probe's memory.
  Reading take_reading();

 private:
  const Binding& sign(Signature cause, std::uint64_t what);

  Planner& planner_;
  std::optional<Group> ends_;  ///< Made on first use, since most communicators never probe.
  Call call_;
  Binding binding_;
  std::vector<std::byte> buffer_;
  std::vector<Clock::time_point> arrivals_;  ///< By step.
};

}  // namespace tutti::core
