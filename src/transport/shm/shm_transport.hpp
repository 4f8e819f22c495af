// A rank's links to the other ranks of its host, and what they share. Ranks are the job's here.
#pragma once

#include "transport/shm/board.hpp"
#include "transport/shm/shm_link.hpp"

namespace tutti::core {

class ShmTransport {
 public:
  struct Options {
    std::vector<Rank> ranks;  ///< Those of the host, in ascending order.
    Rank self = 0;
    std::size_t frame_limit = 0;
    bool single_copy = false;
    /// Sends that rank the descriptor of this process's heap.
    std::function<void(Rank)> offer_heap;

    [[nodiscard]] shm::Offsets offsets() const { return {static_cast<int>(ranks.size()), frame_limit}; }
  };

  /// Throws if this rank cannot use the segment.
  ShmTransport(Fd segment, Options options);

  Segment& segment() { return segment_; }

  [[nodiscard]] bool is_local(Rank rank) const { return index_of_rank(rank) >= 0; }
  /// Once for each peer. Null if it is on another host, does without the segment, or has gone. The link must
  /// last as long as the transport is used.
  std::unique_ptr<ShmLink> make_link(Rank peer);
  /// Those that have opened a link to this rank so far.
  std::vector<Rank> take_callers();

  /// Asks to be woken through the segment's descriptor. The caller fences and looks for news once more.
  void arm();
  /// Gives the link of each peer that has closed or died its fault.
  void check_peers();

 private:
  [[nodiscard]] int index_of_rank(Rank rank) const;

  Options options_;
  Segment segment_;
  BufferPool pool_{segment_};
  Board board_{segment_};
  std::vector<ShmLink*> links_;
};

}  // namespace tutti::core
