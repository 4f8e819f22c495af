// A rank's recent calls and present waits, in memory that its owner can open through /proc. So they can be
// read while the rank is stopped, with nothing set up beforehand. The engine's lock guards the writing; a
// reader takes a copy, which may be torn, and trusts nothing in it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/wait.hpp"
#include "engine/core/signature.hpp"
#include "memory/host/mapping.hpp"

namespace tutti::core {

/// Where a rank of the job lives, and where this rank would look for it.
struct RankLocation {
  std::string host;
  int pid = 0;
  std::vector<std::string> addresses;

  [[nodiscard]] std::string text() const;
};

class FlightRecorder {
 public:
  static constexpr const char* label = "tutti-recorder";

  enum class Outcome : std::uint8_t { running, done, failed, left_to_candidate };

  struct Entry {
    Operation operation;
    Type type;
    Operator op;
    Outcome outcome;
    Rank rank;  ///< The root or the peer.
    int tag;
    std::uint32_t context_id;
    std::uint64_t count;
    std::uint64_t number;  ///< Of a collective, in its communicator.

    /// Such as "call 812 on world (allreduce 1000 x float32 sum)".
    [[nodiscard]] std::string text(std::string_view communicator) const;
  };
  struct Name {
    std::uint32_t context_id;
    std::uint8_t is_open;
    std::array<char, 59> text;
  };
  struct Wait {
    std::uint64_t id;  ///< Zero in a free slot.
    Clock::time_point since;
    std::uint8_t blocks_a_thread;
    std::array<std::int16_t, 24> blockers;  ///< Ranks of the job, up to the first negative one.
    std::array<char, 960> text;
  };
  /// The directory follows it in the file.
  struct Page {
    std::array<char, 16> protocol;
    std::uint64_t directory_size;
    std::uint64_t entries_made;
    std::array<Entry, 64> entries;
    std::array<Name, 128> names;
    std::array<Wait, 4> waits;

    [[nodiscard]] std::string name_of(std::uint32_t context_id) const;
  };

  /// What a reader needs to find the job's other ranks, and to ask them.
  static std::string directory_of(const std::string& job, const std::string& key, Rank rank,
                                  const std::vector<RankLocation>& locations);

  /// With an empty directory, nobody else can open it.
  explicit FlightRecorder(std::string_view directory = {});
  void set_directory(std::string_view directory);

  [[nodiscard]] const Fd& file() const { return file_; }

  void open(std::uint32_t context_id, std::string_view name);
  void close(std::uint32_t context_id);

  /// Gives the entry's serial number.
  std::uint64_t begin(const Entry& entry) {
    Page& own = page();
    own.entries[own.entries_made % own.entries.size()] = entry;
    return own.entries_made++;
  }
  void end(std::uint64_t serial, Outcome outcome) {
    Page& own = page();
    if (own.entries_made - serial <= own.entries.size())
      own.entries[serial % own.entries.size()].outcome = outcome;
  }
  [[nodiscard]] std::uint64_t entries_made() const { return page().entries_made; }
  /// Empty before the first.
  [[nodiscard]] std::string last_call() const;

  /// Left out if all slots are taken.
  void show_wait(std::uint64_t id, Clock::time_point since, bool blocks_a_thread,
                 std::span<const Rank> blockers, std::string_view text);
  void hide_wait(std::uint64_t id);

 private:
  [[nodiscard]] Page& page() const { return *reinterpret_cast<Page*>(memory_.data()); }

  Fd file_;
  Mapping memory_;
  std::size_t next_name_ = 0;
};

}  // namespace tutti::core
