// One run of a flat plan, for a call of any style.
//
// An operation takes nothing from a link until all of its messages are there. So whenever anything is unusual
// the run can stop between two operations, and a Slice does the rest as if it had done those itself.
#pragma once

#include "engine/core/completion_queue.hpp"
#include "engine/core/members.hpp"

namespace tutti::core {

class FlatRun {
 public:
  FlatRun(Members& members, FramePoller& frames) : members_(members), frames_(frames) {}

  void start(const Call& call, const Binding& binding, std::uint32_t sequence);
  /// Counts what it does in `progress`.
  Attempt advance(std::uint64_t& progress);
  void stop() { is_running_ = false; }
  [[nodiscard]] bool is_running() const { return is_running_; }
  [[nodiscard]] bool has_only_receives_left() const { return is_running_ && next_ >= sends_end_; }
  /// Frames have been taken from the links and put aside.
  void look_again() { messages_found_ = 0; }

  /// Appends the ranks whose messages have yet to come. Those that have come must have been put aside.
  void add_blockers(std::vector<Rank>& ranks) const;

  [[nodiscard]] std::span<const FlatPlan::Operation> operations_done() const { return {first_, next_}; }
  /// Not for a message.
  [[nodiscard]] std::byte* address_of(const FlatPlan::Place& place) const {
    const std::size_t offset = element_at(place.begin, count_) * element_size_;
    if (place.storage == Flow::Storage::scratch) [[unlikely]]
      return scratch_.get() + place.index * count_ * element_size_ + offset;
    const Piece& piece = pieces_[place.index];
    return (place.storage == Flow::Storage::input ? const_cast<std::byte*>(piece.in) : piece.out) + offset;
  }

 private:
  [[nodiscard]] std::size_t elements_of(const auto& stretch) const {
    return element_at(stretch.end, count_) - element_at(stretch.begin, count_);
  }
  [[nodiscard]] Header header_for(std::uint32_t context_id, std::uint32_t ordinal, std::size_t bytes) const {
    return {kind_and_call_, extent_, context_id, sequence_, ordinal, static_cast<std::uint32_t>(bytes)};
  }
  [[nodiscard]] bool is_skipped(const FlatPlan::Operation& operation) const;
  /// In a call with counts, takes on that of the operation's share. False if there is nothing to do.
  bool enter_share(const FlatPlan::Operation& operation);
  bool send(const FlatPlan::Operation& send);
  Attempt find(const FlatPlan::Receive& receive, const std::byte*& data);
  void compute(const FlatPlan::Operation& operation);
  void apply_operator(const Fold& fold);
  void consume(const FlatPlan::Receive& receive);

  Members& members_;
  FramePoller& frames_;
  const std::uint32_t context_id_ = members_[members_.self()].context_id;
  bool is_running_ = false;
  bool has_counts_ = false;
  CopyStrategy::Direction direction_{};
  const FlatPlan::Operation* first_ = nullptr;
  const FlatPlan::Operation* next_ = nullptr;
  const FlatPlan::Operation* end_ = nullptr;
  const FlatPlan::Operation* sends_end_ = nullptr;
  std::size_t messages_found_ = 0;  ///< Of the next operation.

  const Call* call_ = nullptr;
  const Piece* pieces_ = nullptr;
  std::uint64_t count_ = 0;  ///< Of each share, or of the present one.
  std::size_t element_size_ = 0;
  std::size_t scratch_parts_ = 0;
  FoldKernel kernel_ = nullptr;
  std::uint32_t kind_and_call_ = 0;
  std::uint32_t sequence_ = 0;
  std::uint64_t extent_ = 0;

  // These only ever grow, so that a steady state allocates nothing.
  std::vector<const std::byte*> messages_;
  std::vector<const std::byte*> inputs_;
  std::unique_ptr<std::byte[]> scratch_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t scratch_size_ = 0;
};

}  // namespace tutti::core
