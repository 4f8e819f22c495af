// What one rank keeps of a job's tuning, across its communicators: lessons, wirings, the report and the
// timeline. The job's engine lock guards it.
#pragma once

#include <list>
#include <map>

#include "journal/memory.hpp"
#include "journal/section.hpp"
#include "journal/timeline.hpp"

namespace tutti::core {

/// What rank 0 of a communicator tells the others that it knows.
struct Letter {
  std::optional<Wiring> wiring;
  std::vector<Lesson> lessons;

  /// Empty if it holds nothing.
  [[nodiscard]] std::string text() const;
  static Letter from(std::string_view text);
};

class Journal {
 public:
  /// `rank` is the process's in its outermost job, and `first` says that this is that job. Throws if a file
  /// that the settings name cannot be written.
  Journal(const Settings& settings, Rank job_rank, Rank rank, bool first);

  /// The section must stay where it is until it is closed.
  void open(const Section& section) { open_.push_back(&section); }
  void close(const Section& section);
  /// Prints and writes what the settings ask for, once.
  void finish() noexcept;
  /// Keeps the files fresh, so that a job that is killed leaves them.
  void tick(Clock::time_point now) {
    if (now >= next_writing_) write_in_passing(now);
  }

  void remember_wiring(const Section& section);
  /// Nothing on the lessons until the wiring is known, since they are filed by it.
  [[nodiscard]] Letter letter_for(const Section& section);

  [[nodiscard]] std::string report(bool as_json) const;
  /// Null unless one is written.
  Timeline* timeline() { return timeline_ ? &*timeline_ : nullptr; }

 private:
  struct Surveyed {
    std::vector<int> job_hosts;
    Wiring wiring;
  };

  [[nodiscard]] Venue venue_of(const Section& section, const Wiring& wiring);
  void take_lessons(const Section& section);
  const Memory& file_memory();
  void write_in_passing(Clock::time_point now);
  void write_report() const;
  void save_lessons();

  Rank rank_;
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
  std::list<Surveyed> wirings_;  ///< Newest first.
  std::string hardware_;
  Memory learnt_;
  std::optional<Memory> from_file_;
  bool file_is_damaged_ = false;
};

}  // namespace tutti::core
