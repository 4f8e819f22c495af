// Buffers for a message that goes to several ranks of the host: it is written once, and lent to each.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "transport/shm/segment.hpp"

namespace tutti::core {

class Board {
 public:
  /// A writer's place in a series, such as a slice among those of its communicator.
  struct Turn {
    const void* series = nullptr;
    std::uint64_t number = 0;
  };

  struct Posting {
    Turn turn;
    std::byte* data = nullptr;
    std::size_t reserved = 0;  ///< Bytes that have pages.
    bool pinned = false;       ///< Its writer will lend it to more readers.
    std::vector<std::pair<Link*, Ticket>> readers;
  };

  explicit Board(const Segment& segment) : segment_(segment) {}

  /// A pinned posting that nobody reads; null if there is none that holds `bytes`.
  Posting* take(std::size_t bytes, Turn turn);
  /// Whether a posting that holds `bytes` only waits for the readers of an earlier turn.
  [[nodiscard]] bool is_held_before(std::size_t bytes, Turn turn) const;

 private:
  static bool is_free(Posting& posting);
  bool reserve(Posting& posting, std::size_t bytes);

  const Segment& segment_;
  std::size_t largest_ = posting_limit;  ///< Zero once pages have been refused.
  std::array<Posting, shm::postings_per_board> postings_;
};

}  // namespace tutti::core
