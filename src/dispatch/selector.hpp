// Wires selection to the engine: binds each call, under one set of settings, to what the tuner wants next.
#pragma once

#include <tutti/tutti.h>

#include <atomic>

#include "dispatch/delta_broadcast.hpp"
#include "dispatch/tuning_driver.hpp"

namespace tutti::core {

/// What the selectors of a communicator share. But for the last choice, the engine's lock guards it.
struct Dispatcher {
  Dispatcher(const JobView& job, const Membership& membership, std::string name, const tutti_candidate& given)
      : planner(job.info.layout.of(membership.job_ranks), membership.rank, job.info),
        tuning(planner, job, membership, given.competes != 0 && given.takes_sums_between_hosts != 0),
        delta(planner, tuning.record()),
        candidate_name(std::move(name)),
        candidate(given) {}

  Planner planner;
  TuningDriver tuning;
  DeltaBroadcast delta;
  const std::string candidate_name;
  const tutti_candidate candidate;
  Binding trial;
  std::set<std::string> reasons;
  std::atomic<const char*> last_algorithm = "";
  std::atomic<const char*> last_reason = "";
};

class Selector final : public Binder {
 public:
  /// Throws if the settings name an unknown algorithm. The report leaves out `internal` calls.
  Selector(Dispatcher& dispatcher, Settings settings, bool internal = false);

  const Binding& bind(const Call& call) override;
  const Binding* bind_early(const Call& call) override;
  void check_rule(const Shape& shape) override;
  void restart_clock() override { dispatcher_.tuning.restart_clock(); }
  void finish() override {
    dispatcher_.delta.is_running() ? dispatcher_.delta.finish() : dispatcher_.tuning.finish();
  }

 private:
  /// What is known of a shape. Ranks forget at different times, so it may save work but never decide.
  struct Memo {
    Shape shape;
    SizeClass* size_class = nullptr;
    unsigned version = 0;            ///< Of the size class, when the leader was bound.
    bool is_seen_each_time = false;  ///< No call of it is bound as the last was.
    bool is_delta = false;
    const char* algorithm = "";
    const char* reason = "";
    Binding binding;
    Problem problem;
    Choice first;
    const char* first_reason = "";
  };
  static constexpr int memo_bits = 6;
  static std::size_t index_for(const Shape& shape);

  Memo* find(const Shape& shape);
  [[nodiscard]] Problem problem_of(const Shape& shape) const;
  [[nodiscard]] bool can_candidate_serve(const Shape& shape) const;
  /// The candidate's name, unless a rule that names it is to leave the choice to tutti.
  [[nodiscard]] std::string_view candidate_for(const Shape& shape) const;
  /// Throws if the settings name something that cannot serve.
  [[nodiscard]] Choice first_choice(const Shape& shape, const Problem& problem) const;
  Memo& add(const Shape& shape);
  void find_size_class(Memo& memo);
  /// Null unless the call can be bound as the last of its shape was.
  const Memo* find_quiet(const Shape& shape);
  const Binding& repeat(const Memo& memo);
  const Binding& bind_slowly(const Call& call);
  const Binding& bind_turn(const Call& call, Memo& memo);
  Binding bind_choice(const Memo& memo, Choice choice);
  void log_call(const Binding& binding, const Memo& memo, const char* algorithm) const;
  void announce(const char* algorithm, const char* reason);

  Dispatcher& dispatcher_;
  const bool internal_;
  const bool watched_;
  const std::uint64_t settings_hash_;
  std::atomic<std::uint64_t> last_checked_ = 0;  ///< The hash of a shape.
  /// A shape is at its index, or at the one beside it.
  std::array<std::unique_ptr<Memo>, 1 << memo_bits> memos_;
};

}  // namespace tutti::core
