// A communicator's collectives, which run one at a time in the order of issue, each as a window of slices.
#pragma once

#include <array>
#include <memory>

#include "base/mutex.hpp"
#include "engine/request.hpp"
#include "engine/slice.hpp"

namespace tutti::core {

class Endpoint;

class Collectives {
 public:
  struct Past {
    Signature signature;
    std::uint32_t number;
    bool is_grouped;
    bool needs_everyone;
    bool redirects;  ///< Its counts may differ between ranks.
  };

  Collectives(Endpoint& endpoint, Members& members) : endpoint_(endpoint), members_(members) {}

  /// The number that the call which is being made will have.
  std::uint32_t issue() { return ++issued_; }

  /// For an idle engine: see express.hpp. If false, the request must be submitted before the lock is
  /// released.
  bool run_express(Request& request, const Patience& patience, const Mutex& engine);
  void submit(Request& request) { queue_.push(request); }
  /// No call begins while the program's candidate is being timed.
  void resume() { paused_ = false; }
  /// True if anything moved.
  bool advance();
  void deliver(Rank source, Arrival& arrival);
  /// Ends every call with `error`, and lets go of all memory.
  void abandon(const Error& error);

  void for_each(auto&& visit) const { queue_.for_each(visit); }
  [[nodiscard]] bool is_idle() const { return queue_.empty(); }
  /// A thread that blocks on a later call waits for the first, too.
  [[nodiscard]] bool blocks_a_thread() const {
    return queue_.find([](const Request& request) { return request.blocks_a_thread; }) != nullptr;
  }
  /// Null between calls.
  [[nodiscard]] Request* head() const { return running_.call == nullptr ? nullptr : queue_.front(); }
  /// The number of the latest call to have started, from 1. It counts errands, which `number` does not.
  [[nodiscard]] std::uint32_t sequence() const { return running_.sequence; }
  [[nodiscard]] const Signature& signature() const {
    return history_[sequence() % history_.size()].signature;
  }
  [[nodiscard]] std::uint32_t number() const { return running_.number(); }
  /// Appends the ranks that the head is waiting for, perhaps more than once.
  void add_blockers(std::vector<Rank>& ranks) const;

  /// Null unless this rank has started that call, and still remembers it.
  [[nodiscard]] const Past* past(std::uint32_t sequence) const {
    const std::int32_t age = distance(sequence, running_.sequence);
    const Past& found = history_[sequence % history_.size()];
    return age < 0 || std::cmp_greater_equal(age, history_.size()) || found.number == 0 ? nullptr : &found;
  }
  /// Throws a Disagreement if that call of this rank's was another.
  void compare(Rank peer, std::uint32_t sequence, Signature theirs) const;

 private:
  static constexpr std::size_t most_in_flight = 16;

  void count(const Binding& binding, const Call& call) {
    const Shape& shape = call.shape;
    ++running_.sequence;
    // Field by field, or g++ builds it on the stack and stalls on reading that back.
    Past& past = history_[running_.sequence % history_.size()];
    past.signature = binding.signature;
    past.number = running_.number();
    past.is_grouped = shape.group_size != 0;
    past.needs_everyone = binding.errand == nullptr && needs_everyone(shape);
    past.redirects = binding.errand == nullptr && call.leniency.redirects(shape.operation);
  }
  void leave_to_candidate(Request& request, const Binding& binding) {
    request.candidates_turn = binding.shadow  ? Request::Turn::shadow
                              : binding.timed ? Request::Turn::timed
                                              : Request::Turn::plain;
    paused_ = binding.timed;
    running_.errands += binding.shadow ? 1 : 0;
    issued_ -= binding.shadow ? 1 : 0;
  }
  bool begin();
  void end();
  /// On a device, none until the stream's earlier work is done.
  int slices_in_flight(Request& request);
  void start_slice();
  bool poll_peers();
  /// For a send that has no credit.
  void extend_credit(Rank rank);
  void replay_early();
  /// Null if the frame's slice has not started. Throws if it never will.
  Slice* slice_for(Rank source, const Header& header);
  std::unique_ptr<Slice>& slot(std::uint64_t index) { return slices_[index % most_in_flight]; }

  Endpoint& endpoint_;
  Members& members_;
  Chain<Request> queue_;
  Running running_;
  const Binding* bound_ = nullptr;  ///< By the express path, for the call that it gave up.
  bool paused_ = false;
  std::uint32_t issued_ = 0;
  std::uint64_t oldest_slice_ = 0;
  std::uint64_t slices_started_ = 0;  ///< In all calls.
  std::size_t early_count_ = 0;
  std::array<std::unique_ptr<Slice>, most_in_flight> slices_;
  std::array<Past, 256> history_{};
  std::vector<const std::byte*> express_inputs_;
  std::vector<std::int64_t> extended_credit_;  ///< By rank; empty until there is any.
};

}  // namespace tutti::core
