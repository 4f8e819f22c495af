// A flow, arranged for running. It holds no pointers and no counts, so it serves calls of any size.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/core/flat_plan.hpp"

namespace tutti::core {

struct Plan {
  /// `layout` covers the ranks that the flow's steps name.
  Plan(Flow from, const Layout& layout, Rank self);

  /// What the engine knows of a step beyond its flow.
  struct Step : Flow::Step {
    int waits = 0;
    std::span<const int> operands;
    std::span<const int> successors;
    /// The receives whose messages it reads, each once.
    std::span<const int> messages;

    int source = -1;         ///< A receive's index in `sources`.
    int readers = 0;         ///< Steps that read a receive's message where it arrived.
    bool forwarded = false;  ///< A send is among them.
    bool lands = false;      ///< All of a receive's message goes to the output.

    int feeds = -1;  ///< A send that carries just a reduction's result, and waits for nothing else.
    /// Of that result, or of what a receive puts in the output, besides the send it feeds.
    int result_readers = 0;

    bool leaves_host = false;  ///< A send to another host, or a reduction whose result is in one.

    int posting = -1;  ///< Sends with one number give the same bytes to several ranks of this host.
  };

  struct Source {
    Rank peer;
    std::vector<int> receives;  ///< By ordinal.
  };

  /// Negative if the plan has no such receive.
  [[nodiscard]] int find_receive(Rank peer, std::size_t ordinal) const {
    const int source = source_of[peer];
    return source < 0 || ordinal >= sources[source].receives.size() ? -1 : sources[source].receives[ordinal];
  }

  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Flow flow;
  const Successors successors;
  std::optional<FlatPlan> flat;  ///< Only if all its messages stay on this host.
  std::vector<Step> steps;
  std::vector<int> first_steps;  ///< Those that wait for nothing.
  std::vector<Source> sources;
  std::vector<int> source_of;      ///< By rank.
  std::vector<int> posting_sends;  ///< How many sends have each posting.
  std::size_t most_operands = 0;

 private:
  void find_messages();
  void find_postings(const Layout& layout, Rank self);
  void find_feeds();

  std::vector<int> messages_;
};

}  // namespace tutti::core
