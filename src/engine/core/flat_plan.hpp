// A flow as a list of sends, copies and sums, which run in order. It is for small calls within a host, where
// keeping track of which step is ready would take longer than the steps.
#pragma once

#include <optional>
#include <vector>

#include "schedule/flow.hpp"

namespace tutti::core {

struct FlatPlan {
  /// Nothing if a message is in several pieces or has several readers, or if running in order could make a
  /// send wait for a message that it does not need.
  static std::optional<FlatPlan> from(const Flow& flow, const Successors& successors);

  struct Place {
    Flow::Storage storage = Flow::Storage::message;
    int index = 0;  ///< Of a share, of a part of the scratch, or among the operation's receives.
    Tick begin = 0;
    Tick end = 0;
  };

  struct Receive {
    Rank peer;
    std::uint32_t ordinal;
    Tick begin;
    Tick end;
    int step;
  };

  /// It runs once all of its messages are there, and reads them where they have arrived. A fence does
  /// nothing else, and a receive into the output counts as a copy.
  struct Operation {
    Flow::Action action;
    Rank peer = 0;  ///< Of a send.
    std::uint32_t ordinal = 0;
    Place place;  ///< That it sends or writes. Empty for a signal.
    std::vector<Receive> receives;
    std::vector<Place> inputs;
    int step = -1;  ///< Negative if it stands for its receive alone.
  };

  std::vector<Operation> operations;
  std::size_t sends_end = 0;  ///< No operation from this one on is a send.
  Rank first_destination = -1;
  Rank first_source = -1;
  int scratch_parts = 0;
  std::size_t most_inputs = 0;
  /// Each operation moves one whole share of the caller's, so shares may differ in their counts.
  bool moves_whole_shares = false;
};

}  // namespace tutti::core
