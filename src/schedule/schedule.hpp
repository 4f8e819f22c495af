// The vocabulary of algorithms: one rank's steps over symbolic blocks.
//
// Blocks are variables. They start out holding the caller's input, and must end up holding the result. Steps
// run when their data is ready, not in the order written; the nth message to a rank is the nth that it
// receives from here.
#pragma once

#include <string_view>
#include <vector>

#include "schedule/block.hpp"
#include "schedule/role.hpp"
#include "topology/sum_order.hpp"

namespace tutti::core {

/// What an algorithm may be tuned by. Zero and empty leave it to the algorithm.
struct Parameters {
  int radix = 0;               ///< Also the fan-out of a tree, and the number of chains.
  int max_transfers = 0;       ///< The most messages that a rank has in flight.
  std::string_view scale_out;  ///< The algorithm between hosts.

  bool operator==(const Parameters&) const = default;
};

class Schedule {
 public:
  enum class Verb : std::uint8_t { send, receive, copy, reduce, fence };

  /// Names a send or a receive that a later send can wait for.
  struct Event {
    int index;
  };
  static constexpr Event start{-1};

  struct Step {
    Verb verb;
    Rank peer = -1;
    Block block;  ///< Sent, or written.
    std::vector<Block> inputs;
    Event after = start;
    bool repeats = false;  ///< A send of what the step before it sends.
    int ordinal = -1;      ///< Among the messages between two ranks. Negative: in the order written.
    bool relays = false;   ///< Passes on another rank's message, which no fence holds back.
  };

  Schedule(Role role, Layout layout, Parameters parameters = {},
           std::shared_ptr<const SumOrder> sum_order = nullptr)
      : role_(role), layout_(std::move(layout)), parameters_(parameters), sum_order_(std::move(sum_order)) {}

  [[nodiscard]] const Role& role() const { return role_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Parameters& parameters() const { return parameters_; }
  /// Only for a nested algorithm.
  [[nodiscard]] const SumOrder& sum_order() const { return *sum_order_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

  /// A new, empty variable of the same shape.
  Block temporary(const Block& like) { return like.in_space(++spaces_); }

  Event send(Rank peer, const Block& block, Event after = start) {
    return add({Verb::send, peer, block, {}, after});
  }
  Event receive(Rank peer, const Block& block) { return add({Verb::receive, peer, block}); }
  /// Sends to each of `peers`. Where they can read this rank's memory, it is written only once.
  void share(const Group& peers, const Block& block) {
    for (int i = 0; i < peers.size(); ++i) add({Verb::send, peers.at(i), block, {}, start, i > 0});
  }
  /// Costs nothing: it only renames.
  void copy(const Block& to, const Block& from) { add({Verb::copy, -1, to, {from}}); }
  /// to = inputs[0] op inputs[1] op ..., from the left, rounded once.
  void reduce(const Block& to, std::vector<Block> inputs) {
    const Verb verb = inputs.size() == 1 ? Verb::copy : Verb::reduce;
    add({verb, -1, to, std::move(inputs)});
  }

  /// Receives into a temporary, which it returns.
  Block receive_new(Rank peer, const Block& like) {
    Block block = temporary(like);
    receive(peer, block);
    return block;
  }
  /// block = received op block.
  void receive_and_reduce(Rank peer, const Block& block) { reduce(block, {receive_new(peer, block), block}); }

  /// Messages with no data.
  Event signal(Rank peer, Event after = start) { return send(peer, {}, after); }
  Event await(Rank peer) { return receive(peer, {}); }
  /// Later sends wait until all earlier sends and receives are over.
  void fence() { add({Verb::fence}); }

  /// For transformations of a schedule.
  Event add(Step step) {
    steps_.push_back(std::move(step));
    return {static_cast<int>(steps_.size()) - 1};
  }
  std::vector<Step>& steps() { return steps_; }

 private:
  Role role_;
  Layout layout_;
  Parameters parameters_;
  std::shared_ptr<const SumOrder> sum_order_;
  std::vector<Step> steps_;
  int spaces_ = 0;
};

}  // namespace tutti::core
