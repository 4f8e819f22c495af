// A communicator's collectives, which start and end in the order of issue. Each runs as a window of slices
// or, if it is small, as a flat plan. The window may reach into a second call, if that is independent.
#pragma once

#include <array>
#include <memory>

#include "engine/collective/slice.hpp"
#include "engine/core/completion_queue.hpp"

namespace tutti::core {

class Collectives final : public PendingCollectives {
 public:
  /// `spare_slices` serve all communicators of the engine.
  Collectives(const EngineServices& engine, Members& members, SpareSlices& spare_slices)
      : engine_(engine), members_(members), spare_slices_(spare_slices) {}

  /// The number that the call which is being made will have.
  std::uint32_t issue() { return ++issued_; }

  /// If it `may_begin` and has no call before it, it does, and a flat plan runs as far as it can.
  void submit(Request& request, bool may_begin);
  /// Runs the first call on, if it has a flat plan.
  Attempt advance_flat();
  [[nodiscard]] bool runs_flat() const { return flat_.is_running(); }
  /// Whether `request` is the only call, and no peer needs any more of it. After an internal collective,
  /// all of it is still to come.
  [[nodiscard]] bool only_receives_for(const Request& request) const {
    return flat_.has_only_receives_left() && first_->binding->internal_call == nullptr &&
           queue_.front() == &request && request.next == nullptr;
  }
  /// No call begins while the program's candidate is being timed.
  void resume() { paused_ = false; }
  /// True if anything moved.
  bool advance();
  /// Then nothing but `submit` and `deliver` may be called.
  [[nodiscard]] bool is_unlocked() const { return unlocker_.is_unlocked(); }
  void deliver(Rank source, Arrival& arrival);
  /// Frames of running slices have been put aside for the next `advance`.
  [[nodiscard]] bool has_deferred_frames() const { return has_deferred_frames_; }
  /// Ends every call with `error`, and lets go of all memory.
  void abandon(const Error& error);

  void for_each(auto&& visit) const { queue_.for_each(visit); }
  [[nodiscard]] const CallHistory& history() const override { return history_; }
  [[nodiscard]] bool is_idle() const override { return queue_.empty(); }
  [[nodiscard]] Request* head() const override { return first_->call == nullptr ? nullptr : queue_.front(); }
  [[nodiscard]] bool has_begun_second() const override { return second_->call != nullptr; }
  [[nodiscard]] bool blocks_a_thread() const override {
    return queue_.find([](const Request& request) { return request.blocks_a_thread; }) != nullptr;
  }
  void add_blockers(std::vector<Rank>& ranks) const override;

 private:
  struct Window : RunningCollective {
    std::unique_ptr<Slice>& slot(std::uint64_t index) { return slices[index % most_slices_in_flight]; }
    [[nodiscard]] int in_flight() const { return static_cast<int>(next_slice - oldest_slice); }

    Request* request = nullptr;
    std::uint64_t oldest_slice = 0;
    std::array<std::unique_ptr<Slice>, most_slices_in_flight> slices;
  };

  void leave_to_candidate(Request& request, const Binding& binding) {
    request.candidates_turn = binding.shadow  ? Request::Turn::shadow
                              : binding.timed ? Request::Turn::timed
                                              : Request::Turn::plain;
    paused_ = binding.timed;
    if (binding.shadow) history_.discount();
    issued_ -= binding.shadow ? 1 : 0;
  }
  bool begin();
  bool begin_second();
  void end();
  /// More than the binding says if the links are long.
  [[nodiscard]] int slices_in_flight(const Binding& binding) const {
    return slices_to_cover(binding.round_trips, members_.bandwidth_delay(), binding.slice_bytes,
                           binding.slices_in_flight);
  }
  /// On a device, none until the stream's earlier work is done.
  int slices_in_flight(Request& request);
  void prepare_slices(Window& window, Request& request);
  bool advance_slices(Window& window, int most_slices);
  void start_slice(Window& window, const FlatRun* begun = nullptr);
  bool poll_peers(Window& window);
  /// For a send that has no credit.
  void extend_credit(Rank rank);
  void replay_unexpected();
  /// Throws if the frame is of a call that differs from this rank's, or that is over. False if it is of a
  /// later one.
  bool is_of_running_call(Rank source, const Header& header);
  /// Null if the frame's slice has not started. Throws if it never will.
  Window* window_for(Rank source, const Header& header);
  [[nodiscard]] bool must_defer(const Window& window, const Arrival& arrival) const;
  void deliver_to(Window& window, Rank source, Arrival& arrival);

  EngineServices engine_;
  Members& members_;
  SpareSlices& spare_slices_;
  IntrusiveQueue<Request> queue_;
  bool paused_ = false;
  bool has_deferred_frames_ = false;
  bool has_tried_second_ = false;
  std::uint32_t issued_ = 0;
  std::uint64_t slices_started_ = 0;  ///< In all calls.
  FlatRun flat_{members_, engine_.frames};
  std::vector<std::int64_t> extended_credit_;  ///< By rank; empty until there is any.
  Unlocker unlocker_{engine_.lock};
  std::array<Window, 2> windows_{{{{unlocker_}}, {{unlocker_}}}};
  Window* first_ = &windows_.front();
  /// It enters the history when it becomes the first. So fault detection watches one call only.
  Window* second_ = &windows_.back();
  CallHistory history_;
};

}  // namespace tutti::core
