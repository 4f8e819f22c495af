// What a communicator's calls publish about themselves. Fault detection reads this, and nothing else of them.
#pragma once

#include <array>
#include <functional>

#include "engine/core/arrival.hpp"
#include "engine/core/request.hpp"

namespace tutti::core {

/// The latest collectives to have started on this rank.
class CallHistory {
 public:
  struct Past {
    Signature signature;
    std::uint32_t number;
    bool is_grouped;
    bool needs_everyone;
    bool redirects;  ///< Its counts may differ between ranks.
  };

  /// Of the latest, from 1. It counts internal collectives, which `number` does not: an internal collective
  /// has that of the call after it.
  [[nodiscard]] std::uint32_t sequence() const { return sequence_; }
  [[nodiscard]] std::uint32_t number() const { return sequence_ - internal_calls_; }
  [[nodiscard]] const Signature& signature() const { return calls_[sequence_ % calls_.size()].signature; }

  void add(const Binding& binding, const Call& call) {
    const Shape& shape = call.shape;
    // Field by field, or g++ builds it on the stack and stalls on reading that back.
    Past& past = calls_[++sequence_ % calls_.size()];
    past.signature = binding.signature;
    past.number = number();
    past.is_grouped = shape.group_size != 0;
    past.needs_everyone = binding.internal_call == nullptr && needs_everyone(shape);
    past.redirects = binding.internal_call == nullptr && call.mpi_semantics.redirects(shape.operation);
  }
  /// The latest was not the program's.
  void discount() { ++internal_calls_; }

  /// Null unless this rank has started that call, and still remembers it.
  [[nodiscard]] const Past* past(std::uint32_t sequence) const {
    const std::int32_t age = distance(sequence, sequence_);
    const Past& found = calls_[sequence % calls_.size()];
    return age < 0 || std::cmp_greater_equal(age, calls_.size()) || found.number == 0 ? nullptr : &found;
  }

  /// Throws a Disagreement if that call of this rank's was another.
  void compare(Rank peer, std::uint32_t sequence, Signature theirs) const {
    const Past* own = past(sequence);
    if (has_private_counts(theirs.operation())) theirs = theirs.with_count(0);
    if (own != nullptr && own->redirects && own->signature.operation() == theirs.operation())
      theirs = theirs.with_count(own->signature.count());
    if (own != nullptr && !own->signature.agrees_with(theirs)) [[unlikely]]
      throw Disagreement{sequence, own->number, own->signature, peer, theirs, !own->is_grouped};
  }

 private:
  std::uint32_t sequence_ = 0;
  std::uint32_t internal_calls_ = 0;
  std::array<Past, 256> calls_{};
};

class PendingCollectives {
 public:
  [[nodiscard]] virtual const CallHistory& history() const = 0;
  [[nodiscard]] virtual bool is_idle() const = 0;
  /// The one that runs; null between calls.
  [[nodiscard]] virtual Request* head() const = 0;
  /// Whether the one after it is under way too. The history does not have that yet.
  [[nodiscard]] virtual bool has_begun_second() const = 0;
  /// A thread that blocks on a later call waits for the first, too.
  [[nodiscard]] virtual bool blocks_a_thread() const = 0;
  /// Appends the ranks that the head is waiting for, perhaps more than once.
  virtual void add_blockers(std::vector<Rank>& ranks) const = 0;

 protected:
  ~PendingCollectives() = default;
};

class PendingMessages {
 public:
  [[nodiscard]] virtual std::size_t open_calls() const = 0;
  virtual void for_each(const std::function<void(Request&)>& visit) const = 0;
  /// Whether a send or receive needs nothing more of its peer.
  [[nodiscard]] virtual bool is_over(const Request& request) const = 0;
  /// Whether a send to that rank can move on without a further call of the receiver's.
  [[nodiscard]] virtual bool is_sending_to(Rank rank) const = 0;
  /// The oldest message from that rank, or from any, that no receive has matched; null if there is none.
  [[nodiscard]] virtual const Unexpected* unmatched_from(Rank rank) const = 0;

 protected:
  ~PendingMessages() = default;
};

}  // namespace tutti::core
