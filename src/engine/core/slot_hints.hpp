// Where a communicator's next small messages within the host will probably lie.
//
// A cache line can take longer to cross between cores than a call takes to be checked and bound. So a call
// asks for its lines first, before it has the engine's lock. A prefetch reads and writes nothing, so a hint
// that is out of date, or whose memory has gone, does no harm.
#pragma once

#include <atomic>
#include <vector>

#include "base/copy.hpp"

namespace tutti::core {

class SlotHints {
 public:
  SlotHints(Rank self, int ranks) : self_(self), ranks_(ranks) {}

  void set_outgoing(Rank rank, Bytes lines) { ranks_[rank].outgoing.set(lines); }
  void set_incoming(Rank rank, Bytes lines) { ranks_[rank].incoming.set(lines); }
  /// The ranks with which a collective starts, as the next probably will. Negative if there is none.
  void set_first_peers(Rank destination, Rank source) {
    if (destination >= 0) first_destination_.store(destination, relaxed);
    if (source >= 0) first_source_.store(source, relaxed);
  }

  /// `rank` is the call's root or peer. Neither argument need have been checked.
  void prefetch(Operation operation, Rank rank) const {
    using enum Operation;
    const bool spreads = is_one_of(operation, broadcast, scatter, scatterv);
    const bool collects = is_one_of(operation, reduce, gather, gatherv);
    // Asking for lines that this call will not use would take them from the peer.
    if (operation != receive && !(rank == self_ ? collects : spreads)) {
      if (const Pair* to = find(operation == send ? rank : first_destination_.load(relaxed)))
        to->outgoing.for_each_line([](const void* line) { prefetch_for_writing(line); });
    }
    if (operation != send && !(rank == self_ ? spreads : collects)) {
      if (const Pair* from = find(operation == receive ? rank : first_source_.load(relaxed)))
        from->incoming.for_each_line([](const void* line) { __builtin_prefetch(line); });
    }
  }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;

  class Lines {
   public:
    void set(Bytes lines) {
      begin_.store(reinterpret_cast<std::uintptr_t>(lines.data()), relaxed);
      size_.store(lines.size(), relaxed);
    }
    void for_each_line(auto visit) const {
      const std::uintptr_t begin = begin_.load(relaxed);
      for (std::uintptr_t line = begin, end = begin + size_.load(relaxed); line < end; line += cache_line)
        visit(reinterpret_cast<const void*>(line));  // NOLINT(performance-no-int-to-ptr)
    }

   private:
    std::atomic<std::uintptr_t> begin_ = 0;
    std::atomic<std::size_t> size_ = 0;
  };
  struct Pair {
    Lines outgoing;
    Lines incoming;
  };

  [[nodiscard]] const Pair* find(Rank rank) const {
    return static_cast<std::size_t>(rank) < ranks_.size() ? &ranks_[rank] : nullptr;
  }

  Rank self_;
  std::vector<Pair> ranks_;
  std::atomic<Rank> first_destination_ = -1;
  std::atomic<Rank> first_source_ = -1;
};

}  // namespace tutti::core
