// Shared buffers for a message that goes to several ranks of the host: it is written once, and lent to each.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "transport/link.hpp"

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
    bool pinned = false;  ///< Its writer will lend it to more readers.
    std::vector<std::pair<Link*, Ticket>> readers;
  };

  Board(std::size_t posting_size, int most_readers)
      : posting_size_(posting_size), most_readers_(most_readers) {}
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  /// A pinned posting that nobody reads; null if there is none that holds `bytes`.
  Posting* take(std::size_t bytes, Turn turn);
  /// Whether a posting that holds `bytes` only waits for the readers of an earlier turn.
  [[nodiscard]] bool is_held_before(std::size_t bytes, Turn turn) const;

 private:
  static bool is_free(Posting& posting);
  bool set_up();

  std::size_t posting_size_;
  int most_readers_;
  std::array<Posting, 8> postings_;
};

}  // namespace tutti::core
