// A communicator's tuner. It does no I/O: it says when it needs a meeting or a survey, and is handed what the
// ranks have agreed there. So every rank's tuner is in the same state at the same call.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <tuple>

#include "select/sums.hpp"
#include "tuning/cell.hpp"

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
  /// `news` is a meeting at which rank 0 tells what it has learnt elsewhere.
  enum class Need : std::uint8_t { nothing, meeting, news, survey };

  /// Who learns of a call. Only one that all ranks make alike, and may meet about, can be tuned.
  enum class Audience : std::uint8_t { all, own, none };

  struct Turn {
    int candidate;
    bool timed;  ///< Its sample must be given to `record`.
  };

  /// With `has_file` it asks for lessons at once, and with `frozen` it makes no trials.
  Tuner(Layout layout, bool has_file, bool frozen)
      : layout_(std::move(layout)), has_file_(has_file), frozen_(frozen) {}

  /// `first` is the choice of the settings or the table.
  Cell& cell_for(const Problem& problem, const Choice& first, const Settings& settings,
                 std::uint64_t settings_hash, Audience audience);
  /// For calls with private counts: the size that earlier ones had.
  [[nodiscard]] std::uint64_t agreed_bytes(Operation operation) const {
    return agreed_bytes_.at(index_of(operation));
  }

  /// What must happen before the cell's next call. Ask again after it has. If ranks may not wait for
  /// each other in that call, the need is left to the next in which they may.
  Need prepare(Cell& cell, const Settings& settings, bool may_wait = true);
  static Turn take_turn(Cell& cell);
  /// For a report: true if the program's candidate should shadow the next call, or take it. Its sample goes
  /// to `record`.
  static bool take_shadow(Cell& cell);

  void record(Cell& cell, int candidate, Sample sample, std::uint64_t bytes);
  /// After the records of a meeting. `seconds` is what an earlier one took, or zero.
  void end_meeting(double seconds);
  /// `seconds` is what the survey took; zero if the wiring was known.
  void set_wiring(Wiring wiring, double seconds);
  /// What rank 0 has for these hosts. It does nothing once the racks of sums are fixed.
  void adopt_sum_wiring(Wiring wiring);
  void set_lessons(std::vector<Lesson> lessons) { lessons_ = std::move(lessons); }

  /// Null until the wiring is known.
  [[nodiscard]] const Model* model() const { return model_ ? &*model_ : nullptr; }
  [[nodiscard]] bool is_surveyed() const { return surveyed_; }
  /// Large sums follow its racks for good. Null until the first of them.
  [[nodiscard]] const Wiring* sum_wiring() const { return sum_wiring_ ? &*sum_wiring_ : nullptr; }
  /// What this communicator's surveys propose for that.
  [[nodiscard]] std::optional<Wiring> voted_wiring() const { return vote_.result(); }
  [[nodiscard]] const std::deque<Cell>& cells() const { return cells_; }
  /// Of the cells whose leader has been measured.
  [[nodiscard]] std::vector<Lesson> lessons_learnt() const;

 private:
  struct Key {
    std::uint64_t settings_hash;
    Operation operation;
    Arithmetic arithmetic;
    int size_class;
    const Algorithm* forced;
    Audience audience;
    bool rounds;
    bool is_bfloat16;

    auto operator<=>(const Key&) const = default;
  };
  static Key key_of(const Problem& problem, Arithmetic arithmetic, std::uint64_t settings_hash);

  Need need_of(Cell& cell, const Settings& settings);
  Need fix_racks(Cell& cell);
  void release_cells();
  Need warm_up(Cell& cell, const Settings& settings);
  void list(Cell& cell, const Settings& settings);
  [[nodiscard]] const Cell* neighbour_of(const Cell& cell) const;
  [[nodiscard]] const Lesson* lesson_for(const Cell& cell) const;
  [[nodiscard]] bool needs_survey(const Cell& cell) const;
  void plan(Cell& cell);

  Layout layout_;
  bool has_file_;
  bool frozen_;
  std::deque<Cell> cells_;
  std::map<Key, Cell*> index_;
  std::size_t shared_cells_ = 0;
  std::array<std::uint64_t, collective_count> agreed_bytes_{};
  std::array<std::pair<double, int>, collective_count>
      heard_bytes_{};  ///< In this meeting: their sum and count.

  std::optional<Model> model_;
  bool surveyed_ = false;
  unsigned wiring_version_ = 0;
  std::optional<Wiring> sum_wiring_;
  RackVote vote_;
  bool has_asked_for_racks_ = false;
  Need postponed_ = Need::nothing;
  std::vector<Lesson> lessons_;
  Times meeting_times_;
  bool has_met_ = false;
  double spent_ = 0;         ///< In tuned calls since the last survey.
  double survey_price_ = 0;  ///< What must have been spent before the next.
  double survey_patience_ = 0;
  int second_looks_ = 0;  ///< Surveys still due because the last was doubtful.
};

}  // namespace tutti::core
