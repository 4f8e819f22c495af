// delta=on: a broadcast that sends only what has changed. It runs as internal collectives in the call's
// place, three for each segment of the buffer:
// 1. The receivers show the hash of each block that they hold.
// 2. The root says how many bytes it will send of each block: none, a patch, or all.
// 3. It sends them.
// A patch is the coded XOR of the new block and the root's snapshot with the receivers' hash.
#pragma once

#include "dispatch/internal_collectives.hpp"
#include "dispatch/snapshots.hpp"
#include "report/report.hpp"

namespace tutti::core {

class DeltaBroadcast {
 public:
  DeltaBroadcast(Planner& planner, CommunicatorRecord& record)
      : planner_(planner), record_(record), calls_(planner) {}

  /// The same on all ranks.
  [[nodiscard]] bool serves(const Shape& shape) const;
  /// What to run next for the call: an internal collective, and at last a plan that does nothing. Null if
  /// some rank's buffer is unfit, until `reset`. `model` is null until there is one.
  const Binding* next(const Call& call, const Settings& settings, Signature cause, const Model* model);
  /// Whether the binding from `next` was an internal collective, which must be finished.
  [[nodiscard]] bool is_running() const { return call_ != nullptr; }
  void finish();
  void reset() { step_ = Step::hashes; }

 private:
  enum class Step : std::uint8_t { hashes, sizes, data, done, declined };

  [[nodiscard]] bool is_root() const { return call_->shape.root == planner_.rank(); }
  [[nodiscard]] std::uint64_t total_bytes() const { return call_->longest_share * call_->shape.element_size; }
  [[nodiscard]] std::size_t block_count() const;
  /// Of this segment.
  [[nodiscard]] std::span<std::byte> block(std::size_t index) const;

  void show_hashes();
  /// Nothing if the receivers differ.
  [[nodiscard]] std::optional<Hash> hash_held(std::size_t index) const;
  /// Gives how many bytes to send.
  std::size_t make_patch(std::size_t index, const Settings& settings);
  [[nodiscard]] bool is_whole(std::size_t index) const { return sizes_[index] == block(index).size(); }
  /// What the root sends: the segment itself if all its blocks are whole, and otherwise `patches_`.
  std::span<std::byte> prepare_message();
  void apply_patches();

  Planner& planner_;
  CommunicatorRecord& record_;
  InternalCollectives calls_;
  Snapshots snapshots_;
  Coder coder_;

  const Call* call_ = nullptr;
  Step step_ = Step::hashes;
  std::uint64_t offset_ = 0;  ///< Of the segment.
  std::vector<std::uint64_t> hashes_;
  std::vector<std::uint64_t> sizes_;
  std::vector<std::byte> patches_;     ///< The whole blocks follow them.
  std::vector<std::byte> difference_;  ///< Of one block.
  Binding nothing_;
};

}  // namespace tutti::core
