// Collectives in the Trace Event format that Perfetto opens. It allows a list that is never closed, so all
// ranks can append to one file, and a job that is killed leaves one that opens.
#pragma once

#include <string>

#include "base/process.hpp"

namespace tutti::core {

class Timeline {
 public:
  /// With `starts_anew`, what the file holds is dropped. Throws if it cannot be written.
  Timeline(std::string path, int rank, bool starts_anew);

  struct Event {
    std::string_view name;
    int track;
    std::int64_t begin;  ///< In nanoseconds since 1970.
    std::int64_t end;
    std::string_view algorithm;  ///< Empty for what is not the program's call.
    std::uint64_t bytes = 0;
  };
  void add(const Event& event);
  /// Returns its number.
  int add_track(std::string_view name);
  /// Warns once if it cannot write.
  void flush();

 private:
  void add_label(std::string_view kind, int track, std::string_view name);

  std::string path_;
  int rank_;
  Fd file_;
  std::string pending_;
};

}  // namespace tutti::core
