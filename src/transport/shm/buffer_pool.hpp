// The buffers in which a rank sends to all peers of its host. How many it has does not depend on theirs.
//
// No peer can hold up the sends to another. One may hold half of the pool at most, and all together may
// borrow three quarters. If stopped peers hold the rest, each link has a spare buffer.
#pragma once

#include <optional>
#include <vector>

#include "transport/shm/segment.hpp"

namespace tutti::core {

class BufferPool {
 public:
  /// A peer's buffers are told apart by these. The last is the spare one's.
  static constexpr unsigned handles = 17;

  struct Buffer {
    std::size_t offset;  ///< In the segment.
    unsigned handle;
    bool is_lendable;
  };

  explicit BufferPool(Segment& segment);

  /// For up to the frame limit. The peer returns it through its ring.
  std::optional<Buffer> take(int peer, std::size_t bytes);
  /// For one that has not been sent.
  void put_back(int peer, unsigned handle);
  /// While this rank is writing into one, a peer's death frees none.
  void note_filling(int peer, int change) { holders_[peer].filling += change; }
  /// The offset of a buffer that the link to the peer keeps for good, if it should have one more.
  std::optional<std::size_t> grant_exchange_buffer(int peer);

  /// Whether a `take` has found the pool empty since this was last asked.
  bool has_run_out() { return std::exchange(has_run_out_, false); }
  [[nodiscard]] bool is_held_by(int peer) const { return holders_[peer].held != 0; }

 private:
  /// A word of `free_` stands for a block of the frame limit's size, and each bit for one unit of that.
  static constexpr unsigned units_per_block = 64;
  static constexpr unsigned spare_handle = handles - 1;

  struct Run {
    std::uint16_t block;
    std::uint8_t first;
    std::uint8_t units;

    [[nodiscard]] std::uint64_t bits() const { return UINT64_MAX >> (units_per_block - units) << first; }
  };
  /// The masks have a bit for each handle.
  struct Holder {
    std::uint32_t held = 0;
    std::uint32_t lendable = 0;
    std::uint32_t returned = 0;  ///< The ring's word, as last read.
    unsigned units = 0;
    unsigned lendable_units = 0;
    unsigned exchange_buffers = 0;
    int filling = 0;
    bool has_spare_pages = false;
    std::array<Run, handles> runs{};
  };

  std::optional<Run> allocate(unsigned units);
  std::optional<Buffer> take_spare(int peer, unsigned units);
  bool may_lend(const Holder& holder, unsigned units);
  void reclaim(int peer);
  void reclaim_all();

  Segment& segment_;
  std::size_t unit_;
  unsigned all_units_;
  int reclaim_batch_;
  std::vector<std::uint64_t> free_;
  std::vector<Holder> holders_;
  unsigned lendable_units_ = 0;
  std::size_t exchange_buffers_ = 0;
  int last_peer_ = -1;
  bool has_run_out_ = false;
  /// The largest request that has failed, with none as large met since, and when the first such failed.
  unsigned wanted_units_ = 0;
  Clock::time_point wanted_since_;
};

}  // namespace tutti::core
