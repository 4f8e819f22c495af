// A size class is one kind of call on a communicator (an operation at about one size).
// It holds all that is known of those calls.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "select/candidates.hpp"

namespace tutti::core {

/// What a reduction's type and operator mean for the choice.
enum class Arithmetic : std::uint8_t { plain, float16, ordered, deterministic };
inline constexpr auto arithmetic_names =
    std::to_array<std::string_view>({"plain", "float16", "ordered", "deterministic"});
Arithmetic arithmetic_of(const Problem& problem, const Settings& settings);

/// A size class holds the sizes above one power of two, up to the next. The first holds all up to 64 bytes.
/// It goes by the logarithm of its largest size.
int log2_size_of(std::uint64_t bytes);
std::uint64_t largest_in(int log2_size);
std::uint64_t smallest_in(int log2_size);

/// One call, as all ranks have agreed.
struct Sample {
  double seconds;  ///< From the last rank's start to the last rank's end, so that lateness does not count.
  double slowest;  ///< The longest that a rank spent in it.
  bool refused = false;  ///< By the program's candidate, on some rank. So the times mean nothing.
};

struct Change {
  std::uint64_t call;
  std::string from;
  std::string to;
  std::string reason;
};

struct Lateness {
  Rank rank = 0;
  double seconds = 0;
  std::uint64_t calls = 0;
};

/// Decides, cycle by cycle, which candidates of its size class run. It sees only agreed numbers, so all ranks
/// decide alike.
class TuningMethod {
 public:
  TuningMethod() = default;
  TuningMethod(const TuningMethod&) = delete;
  TuningMethod& operator=(const TuningMethod&) = delete;
  virtual ~TuningMethod() = default;

  virtual void record(int candidate, const Sample& sample) = 0;
  /// Starts the next cycle. All calls of the last have been recorded.
  virtual void plan(double round_seconds) = 0;
};

struct SizeClass {
  /// Not a candidate: what the settings or the fixed table say.
  static constexpr int untuned = -1;
  /// Nor is this: the program's candidate, timed for the report alone.
  static constexpr int shadow = -2;
  static constexpr std::uint64_t never = UINT64_MAX;

  /// A cycle is `quiet` calls of the leader, then the timed calls of `script`, then a tuning round.
  void start_cycle(std::uint64_t quiet) {
    quiet_until = quiet == never ? never : calls + quiet;
    script.clear();
    position = 0;
  }
  void time(int candidate, std::size_t times) { script.insert(script.end(), times, candidate); }
  /// `why` goes to the report, and the literal `reason` to tutti_last_choice.
  void lead_with(int candidate, const char* reason, std::string why);
  void set_on_devices(bool all) { version += std::exchange(on_devices, all) != all ? 1 : 0; }
  /// It takes the place of the least late rank if there is no other.
  Lateness& late_of(Rank rank);
  [[nodiscard]] bool is_measured() const {
    return leader != untuned && candidates[leader].times.count() >= 3;
  }
  [[nodiscard]] const Times& leaders_times() const {
    return leader == untuned ? untuned_times : candidates[leader].times;
  }
  /// What a call of it takes; zero if none has been timed.
  [[nodiscard]] double seconds_of(int candidate) const {
    if (candidate == untuned) return untuned_times.typical();
    return (candidates[candidate].choice.algorithm == nullptr ? candidates_times
                                                              : candidates[candidate].times)
        .typical();
  }
  [[nodiscard]] const Choice& leading() const {
    return leader == untuned ? first : candidates[leader].choice;
  }

  // Read at every call.
  std::uint64_t calls = 0;
  std::uint64_t quiet_until = 0;
  unsigned version = 1;  ///< Changes with the leader.

  Problem problem;  ///< Of its first call.
  Arithmetic arithmetic{};
  int log2_size = 0;
  std::uint64_t settings_hash = 0;
  bool shared = false;        ///< All ranks make its calls alike, and may hold tuning rounds about them.
  bool internal = false;      ///< They are not the program's.
  bool restricted = false;    ///< Settings fix a part of the choice.
  bool keeps_order = false;   ///< Only nested algorithms serve it.
  bool awaits_racks = false;  ///< Its first call cannot run until its sums' racks are fixed.
  bool is_held = false;  ///< It runs its leader until another call can hold the tuning round that it needs.
  bool on_devices = false;  ///< All ranks' buffers were, in the latest call that a tuning round has covered.
  TunerChoice tuner = TunerChoice::off;
  Choice first;  ///< By the settings or the table.

  std::vector<Candidate> candidates;
  int leader = untuned;
  std::string leader_name;
  const char* reason = "";
  std::unique_ptr<TuningMethod> method;
  std::vector<int> script;
  std::size_t position = 0;
  int unrecorded = 0;  ///< Calls of the script that no tuning round has covered.
  Times untuned_times;
  std::uint64_t counted_calls = 0;  ///< Towards the next survey.
  unsigned topology_version = 0;
  bool wants_survey = false;
  bool settled = false;

  // For the report.
  bool admits_candidate = false;  ///< Then its shadows are real calls.
  int shadows_due = 0;
  std::uint64_t shadowed_at = never;  ///< The value of `calls`.
  Times candidates_times;             ///< The program's, without the head start that it has in `candidates`.
  std::vector<Change> changes;        ///< The latest.
  std::uint64_t change_count = 0;
  std::array<Lateness, 8> late;  ///< The worst ranks, in no order.
  std::uint64_t compared_calls = 0;
  std::uint64_t clocked_calls = 0;  ///< By this rank, as are the seconds.
  double clocked_seconds = 0;
};

/// tuner=auto. `budget` is a share of the time.
std::unique_ptr<TuningMethod> make_explorer(SizeClass& size_class, double budget);
/// tuner=star, among the candidates that are predicted within `factor` of the best.
std::unique_ptr<TuningMethod> make_star(SizeClass& size_class, int trials, double factor);

}  // namespace tutti::core
