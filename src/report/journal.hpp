// What one rank keeps of a job's tuning, across its communicators: lessons, wirings, the report and the
// timeline. The job's engine lock guards it.
#pragma once

#include <list>
#include <map>

#include "report/section.hpp"
#include "report/timeline.hpp"
#include "tuning/tuning_cache.hpp"

namespace tutti::core {

/// What rank 0 of a communicator tells the others that it knows.
struct Letter {
  std::optional<Wiring> wiring;
  std::optional<Wiring> sum_wiring;  ///< Whose racks the sums of other communicators follow.
  std::vector<Lesson> lessons;

  /// Empty if it holds nothing.
  [[nodiscard]] std::string text() const;
  static Letter from(std::string_view text);
};

class Journal {
 public:
  /// `outer` is of another live job of the process, if there is one. Throws if a file that the settings name
  /// cannot be written.
  Journal(const Settings& settings, Rank job_rank, const Journal* outer);

  /// The section must stay where it is until it is closed.
  void open(const Section& section) { open_.push_back(&section); }
  void close(const Section& section);
  /// Prints and writes what the settings ask for, once.
  void finish() noexcept;
  /// Keeps the files fresh, so that a job that is killed leaves them.
  void tick(Clock::time_point now) {
    if (now >= next_writing_) write_files(now, Duration::zero());
  }

  void remember_wiring(const Section& section);
  void remember_sum_wiring(const Section& section);
  /// Nothing on the lessons until the wiring is known, since they are filed by it.
  [[nodiscard]] Letter letter_for(const Section& section);

  void note_passed(std::string call, std::string reason, std::uint64_t calls) {
    passed_[{std::move(call), std::move(reason)}] = calls;
  }
  [[nodiscard]] std::string report(bool as_json) const;
  /// Null unless one is written.
  Timeline* timeline() { return timeline_ ? &*timeline_ : nullptr; }

 private:
  [[nodiscard]] Venue venue_of(const Section& section, const Wiring& wiring);
  void take_lessons(const Section& section);
  const Memory& file_memory();
  /// It waits as long as `patience` for another job that is saving.
  void write_files(Clock::time_point now, Duration patience);
  void write_report() const;
  void save_lessons(Duration patience);

  Rank rank_;  ///< In the outermost job, so that rank 0 of a PyTorch group leaves the world's files alone.
  bool prints_;
  bool leads_;  ///< It is rank 0 of the job.
  std::string report_path_;
  std::string tuning_path_;
  TuningMode mode_;
  std::uint64_t number_;  ///< Among the journals of the process.
  std::optional<Timeline> timeline_;
  Clock::time_point next_writing_;
  Duration writing_interval_;
  bool finished_ = false;

  std::list<const Section*> open_;
  std::multimap<double, std::string, std::greater<>> closed_;  ///< Their reports, by the time spent in them.
  std::uint64_t left_out_ = 0;
  std::map<std::pair<std::string, std::string>, std::uint64_t> passed_;  ///< By call and reason.
  std::shared_ptr<Lore> lore_;
  std::string hardware_;
  std::optional<Memory> from_file_;
  bool file_is_damaged_ = false;
};

}  // namespace tutti::core
