// A communicator's tuner. It does no I/O: it says when it needs a tuning round or a survey, and is handed
// what the ranks have agreed there. So every rank's tuner is in the same state at the same call.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "select/sums.hpp"
#include "tuning/size_class.hpp"

namespace tutti::core {

/// What was fastest for a kind of call, on another communicator or in another job.
struct Lesson {
  Operation operation = Operation::allreduce;
  Arithmetic arithmetic{};
  std::uint64_t bytes = 0;
  std::string settings;  ///< That force it.
  double seconds = 0;
  std::uint64_t calls = 0;
  bool nested = false;  ///< Its algorithm is. A lesson with another order of sums does not replace it.
};

/// The choice that a lesson's settings force. Throws if they are malformed, or force none.
Choice choice_in(const Lesson& lesson);

class Tuner {
 public:
  /// `cache_update` is a tuning round at which the oldest member tells what it has learnt elsewhere.
  enum class Need : std::uint8_t { nothing, tuning_round, cache_update, survey };

  /// Only a call that all ranks make alike is `shared`, and can be tuned. An `internal` one is not the
  /// program's.
  enum class Sharing : std::uint8_t { shared, local, internal };

  struct Turn {
    int candidate;
    bool timed;  ///< Its sample must be given to `record`.
  };

  /// With `has_file` it asks for lessons at once, and with `frozen` it makes no trials.
  Tuner(Layout layout, bool has_file, bool frozen)
      : layout_(std::move(layout)), has_file_(has_file), frozen_(frozen) {}

  /// `first` is the choice of the settings or the table.
  SizeClass& size_class_for(const Problem& problem, const Choice& first, const Settings& settings,
                            std::uint64_t settings_hash, Sharing sharing);
  /// For calls with private counts: the size that earlier ones had.
  [[nodiscard]] std::uint64_t agreed_bytes(Operation operation) const {
    return agreed_bytes_.at(index_of(operation));
  }

  /// What must happen before the size class's next call. Ask again after it has. If ranks may not wait for
  /// each other in that call, the need is left to the next in which they may.
  Need prepare(SizeClass& size_class, const Settings& settings, bool may_wait = true);
  static Turn take_turn(SizeClass& size_class);
  /// For a report: true if the program's candidate should shadow the next call, or take it. Its sample goes
  /// to `record`.
  static bool take_shadow(SizeClass& size_class);

  void record(SizeClass& size_class, int candidate, Sample sample, std::uint64_t bytes);
  /// After the records of a tuning round. `seconds` is what an earlier one took, or zero.
  void end_round(double seconds);
  /// `seconds` is what the survey took; zero if the topology was known.
  void set_topology(NetworkTopology topology, double seconds);
  /// What the oldest member has for these hosts. It does nothing once the racks of sums are fixed.
  void adopt_sum_topology(NetworkTopology topology);
  void set_lessons(std::vector<Lesson> lessons) { lessons_ = std::move(lessons); }

  /// Null until the topology is known.
  [[nodiscard]] const Model* model() const { return model_ ? &*model_ : nullptr; }
  [[nodiscard]] bool is_surveyed() const { return surveyed_; }
  /// Large sums follow its racks for good. Null until the first of them.
  [[nodiscard]] const NetworkTopology* sum_topology() const {
    return sum_topology_ ? &*sum_topology_ : nullptr;
  }
  /// What this communicator's surveys propose for that.
  [[nodiscard]] std::optional<NetworkTopology> voted_topology() const { return vote_.result(); }
  [[nodiscard]] const std::deque<SizeClass>& size_classes() const { return size_classes_; }
  /// Of the size classes whose leader has been measured.
  [[nodiscard]] std::vector<Lesson> lessons_learnt() const;

 private:
  struct Key {
    std::uint64_t settings_hash;
    Operation operation;
    Arithmetic arithmetic;
    int log2_size;
    const Algorithm* forced;
    Sharing sharing;
    bool has_rounding;
    bool is_bfloat16;

    auto operator<=>(const Key&) const = default;
  };
  static Key key_of(const Problem& problem, Arithmetic arithmetic, std::uint64_t settings_hash);

  Need need_of(SizeClass& size_class, const Settings& settings);
  Need fix_racks(SizeClass& size_class);
  void release_size_classes();
  Need warm_up(SizeClass& size_class, const Settings& settings);
  void list(SizeClass& size_class, const Settings& settings);
  [[nodiscard]] const SizeClass* neighbour_of(const SizeClass& size_class) const;
  [[nodiscard]] const Lesson* lesson_for(const SizeClass& size_class) const;
  [[nodiscard]] bool needs_survey(const SizeClass& size_class) const;
  void plan(SizeClass& size_class);

  Layout layout_;
  bool has_file_;
  bool frozen_;
  std::deque<SizeClass> size_classes_;
  std::map<Key, SizeClass*> index_;
  std::size_t shared_size_classes_ = 0;
  std::array<std::uint64_t, collective_count> agreed_bytes_{};
  /// In this tuning round: their sum and count.
  std::array<std::pair<double, int>, collective_count> recorded_bytes_{};

  std::optional<Model> model_;
  bool surveyed_ = false;
  unsigned topology_version_ = 0;
  std::optional<NetworkTopology> sum_topology_;
  RackVote vote_;
  bool has_asked_for_racks_ = false;
  Need postponed_ = Need::nothing;
  std::vector<Lesson> lessons_;
  Times round_times_;
  bool has_held_round_ = false;
  double spent_ = 0;         ///< In tuned calls since the last survey.
  double survey_price_ = 0;  ///< What must have been spent before the next.
  double survey_patience_ = 0;
  int second_looks_ = 0;  ///< Surveys still due because the last was doubtful.
};

}  // namespace tutti::core
