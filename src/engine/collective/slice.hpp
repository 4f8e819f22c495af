// One run of a plan, over one slice of each share. A step runs as soon as all that it waits for is done.
#pragma once

#include <optional>
#include <vector>

#include "engine/collective/flat_run.hpp"
#include "engine/collective/runs.hpp"
#include "engine/collective/staging.hpp"
#include "engine/core/members.hpp"
#include "engine/core/pending_calls.hpp"

namespace tutti::core {

/// A collective that is under way.
struct RunningCollective {
  Unlocker& unlocker;
  const Call* call = nullptr;
  const Binding* binding = nullptr;
  /// By source of the plan: messages that the slices in flight still expect.
  std::vector<int> expected;
  std::uint64_t slice_count = 0;
  std::uint64_t next_slice = 0;
  /// What `call` points at once a block has been redirected.
  Call redirected;
  std::uint32_t sequence = 0;  ///< As CallHistory counts, like the next.
  std::uint32_t number = 0;

  [[nodiscard]] bool is_small() const {
    return call->longest_share * call->shape.element_size <= eager_limit;
  }
};

class Slice {
 public:
  /// A frame's tag holds the low bits of its slice's index, above its ordinal.
  static constexpr int ordinal_bits = 16;

  /// `serial` counts the slices of all of the communicator's calls, from 1. From here on it can be abandoned.
  void prepare(Members& members, RunningCollective& running, std::uint64_t index, std::uint64_t serial);
  /// It goes on where `begun` has stopped, if that is given.
  void start(const FlatRun* begun);
  /// Takes a frame of this slice, whose call has been checked. Throws if the slice does not expect it.
  void deliver(Rank source, Arrival& arrival);
  /// Tries the sends that had to wait. True if one moved.
  bool retry();

  [[nodiscard]] bool is_done() const { return steps_left_ == 0; }
  /// Both free what it holds; `finish` hands the results over first.
  void finish();
  void abandon();

  /// The sends that wait for a link, for credit, for room or for their reader.
  [[nodiscard]] std::span<const int> stuck_sends() const { return stuck_; }
  [[nodiscard]] bool is_sent(int send) const { return states_[send].sent; }
  /// Whether such a send needs nothing more of its peer.
  [[nodiscard]] bool is_over(int send) const;

 private:
  struct Place {
    std::byte* data;
    std::size_t bytes;
  };
  struct State {
    int waits;
    int readers;  ///< Of a received message.
    std::uint32_t size;
    std::uint32_t moved;
    bool begun;
    bool sent;
    bool lent;        ///< The payload is the sender's own memory.
    Payload payload;  ///< A received message, or a packed one that waits for its link.
    Ticket ticket;
  };
  struct Posting {
    Board::Posting* on_board;
    int sends_left;
    Board* board;  ///< Null until it has been tried.
  };

  /// A send from a device.
  struct Outgoing {
    const std::byte* data;  ///< On the device if it is described, and else pinned.
    std::optional<Export> description;
    EventId ready;
    bool staged;
    bool in_place;  ///< Its step is done only when the peer has read it.
  };
  /// A message that is read on its sender's device.
  struct Import {
    int receive;
    Borrowed borrowed;
    std::optional<EventId> read;
  };

  [[noreturn]] void disagree(const std::string& how) const;
  void place_values();
  void take_over(const FlatRun& begun);
  [[nodiscard]] std::uint32_t size_of(const Plan::Step& step) const;
  [[nodiscard]] bool is_skipped(const Plan::Step& step) const { return skips_empty_ && size_of(step) == 0; }
  /// The index of its first element in its share.
  [[nodiscard]] std::uint64_t first_element_of(int value) const;
  [[nodiscard]] Signature signature_of(const Plan::Step& step) const;

  void run_ready();
  void satisfy(int step) {
    if (--states_[step].waits == 0) ready_[ready_end_++] = step;
  }
  void complete(int step);
  /// Before memory that may have been sent is written, or freed.
  void reclaim(const std::byte* data, std::size_t bytes) {
    members_->peers().retained().release({data, bytes});
  }
  /// Copies into a value, which may lie in fused buffers.
  void fill(int value, Runs from, bool stream);

  /// Takes a block of another count to where the program wants it. False if that cannot be.
  bool redirect(int index, Rank source, std::uint64_t count);
  void begin_receive(int index, Arrival& arrival);
  void unpack(int index);
  /// After reading a message where it arrived, and before anything depends on that.
  void check_not_withdrawn(int receive) const;

  bool has_credit(Member& member) const;
  Header begin_send(int index, Member& member);
  [[nodiscard]] CopyStrategy::SendOptions options_of(const Plan::Step& send, const Link& link) const;
  /// Fills `pieces_` with what is left of a message, and gives their number.
  std::size_t list_pieces(const Plan::Step& send, std::size_t skip);
  /// Like Link::send, for what is left of a message.
  Sent send_rest(int index, Link& link, const Header& header);
  /// Likewise. Nothing if the bytes are better sent as they are.
  std::optional<Sent> send_compressed(Link& link, const Header& header, Bytes bytes);
  Sent send_quantized(int index, Link& link, const Header& header);
  /// True once the send is over.
  bool send(int index);
  std::optional<Bytes> post_posting(const Plan::Step& step, Link& link, std::size_t size);

  void reduce(int index);
  bool reduce_into_message(const Plan::Step& step, Fold& fold);
  void fold(const Plan::Step& step, const Fold& fold);
  void fold_contiguous(const Fold& fold);

  [[nodiscard]] Runs runs_of(int value) const;
  std::size_t list_runs(const Plan::Step& send, std::size_t skip);
  void copy_runs(Runs to, Runs from) const;
  void fold_runs(const Plan::Step& step, const Fold& whole);

  /// Such a value has no address.
  [[nodiscard]] bool is_strided(int value) const {
    return staging_.is_strided() && places_[value].data == nullptr && places_[value].bytes > 0;
  }
  [[nodiscard]] bool has_strided_operand(const Plan::Step& step) const;
  [[nodiscard]] Strided strided_of(int value) const;
  void fill_strided(int value, Strided from);
  /// Fills `room` with a message's bytes from `skip` on.
  void pack(const Plan::Step& send, std::size_t skip, std::span<std::byte> room);
  /// Like Link::send.
  Sent send_packed(int index, Link& link, const Header& header);

  void run_ready_on_device();
  bool retry_on_device();
  /// For a frame that describes its bytes. False if it was declined.
  bool import(int index, Rank source, Arrival& arrival);
  void unpack_on_device(int index);
  std::byte* gather(const Plan::Step& step, DevicePool& pool);
  void stage_send(int index);
  void download(int index);
  bool send_from_device(int index);
  void abandon_on_device();

  Members* members_ = nullptr;
  RunningCollective* running_ = nullptr;
  const Plan* plan_ = nullptr;
  std::uint64_t index_ = 0;
  std::uint64_t serial_ = 0;
  bool private_counts_ = false;
  bool skips_empty_ = false;
  bool moved_ = false;
  DeviceContext* device_ = nullptr;

  Staging staging_;
  Payload scratch_;
  int steps_left_ = 0;
  std::size_t ready_begin_ = 0;
  std::size_t ready_end_ = 0;
  // These only ever grow, so that a steady state allocates nothing.
  std::vector<Place> places_;
  std::vector<State> states_;
  std::vector<int> ready_;
  std::vector<int> stuck_;
  std::vector<Posting> postings_;
  std::vector<Bytes> pieces_;
  std::vector<const std::byte*> inputs_;
  std::vector<Runs> runs_;

  // Only on a device.
  DeviceScratch device_scratch_;
  std::vector<Outgoing> outgoing_;  ///< By step.
  std::vector<Import> imports_;
  int downloaded_ = -1;  ///< The latest send that went to the host at once.
  EventId reached_ = 0;  ///< As of the last check of the imports.
  std::optional<EventId> end_;
};

using SpareSlices = std::vector<std::unique_ptr<Slice>>;

}  // namespace tutti::core
