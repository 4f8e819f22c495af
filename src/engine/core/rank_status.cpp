#include "engine/core/rank_status.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t calls_in_rank_status = 8;
constexpr std::size_t largest_recorder = 64 * MiB;

std::string read_field(std::span<const char> field) {
  return printable({field.data(), strnlen(field.data(), field.size())});
}

RankStatus rank_status_from(const FlightRecorder::Page& page) {
  RankStatus rank_status;
  for (std::uint64_t back = std::min(page.entries_made, calls_in_rank_status); back > 0; --back) {
    const FlightRecorder::Entry& entry = page.entries[(page.entries_made - back) % page.entries.size()];
    rank_status.calls.push_back({printable(entry.text(page.name_of(entry.context_id))), entry.outcome});
  }
  for (const FlightRecorder::Wait& wait : page.waits) {
    if (wait.id == 0) continue;
    const auto* end = std::ranges::find_if(wait.blockers, [](Rank rank) { return rank < 0; });
    const Clock::time_point now = Clock::now();
    rank_status.waits.push_back({now - std::clamp(wait.since, Clock::time_point(), now),
                                 {wait.blockers.begin(), end},
                                 read_field(wait.text),
                                 wait.blocks_a_thread != 0});
  }
  return rank_status;
}

std::optional<RecorderDump> read_recorder(const Fd& file) {
  const std::size_t size = file ? file_size(file) : 0;
  if (size < sizeof(FlightRecorder::Page) || size > largest_recorder) return std::nullopt;
  std::string bytes(size, '\0');
  if (pread(file.get(), bytes.data(), size, 0) != static_cast<ssize_t>(size)) return std::nullopt;
  const auto page = std::make_unique<FlightRecorder::Page>();
  std::memcpy(static_cast<void*>(page.get()), bytes.data(), sizeof *page);
  const auto directory = unpack(std::string_view(bytes).substr(sizeof *page, page->directory_size));
  if (read_field(page->protocol) != protocol_name || !directory || directory->size() < 4) return std::nullopt;
  const std::uint64_t rank = parse_number((*directory)[2]).value_or(max_ranks);
  if (rank >= directory->size() - 3) return std::nullopt;
  const auto& oldest = *std::ranges::min_element(page->names, {}, [](const FlightRecorder::Name& name) {
    return std::pair(name.is_open == 0, name.context_id);
  });
  RecorderDump dump{(*directory)[0],
                    (*directory)[1],
                    static_cast<Rank>(rank),
                    {},
                    printable(page->name_of(oldest.context_id)),
                    rank_status_from(*page)};
  for (const std::string& text : std::span(*directory).subspan(3)) {
    const Record fields = unpack(text).value_or(Record());
    if (fields.size() != 3) return std::nullopt;
    dump.locations.push_back({printable(fields[0]), static_cast<int>(parse_number(fields[1]).value_or(0)),
                              unpack(fields[2]).value_or(Record())});
  }
  return dump;
}

bool is_stopped(int pid) {
  std::string status;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), status, '\0');
  // The state follows the program's name, which may hold anything.
  const std::size_t name_end = status.rfind(") ");
  return name_end != std::string::npos && lower_case(status.substr(name_end + 2, 1)) == "t";
}

}  // namespace

std::string RankStatus::packed() const {
  Record told_calls;
  for (const Call& call : calls)
    told_calls.push_back(pack({call.text, std::to_string(index_of(call.outcome))}));
  Record told_waits;
  for (const Wait& wait : waits) {
    Record fields{wait.text, std::to_string(wait.time.count()), wait.blocks_a_thread ? "blocks" : ""};
    for (const Rank rank : wait.blockers) fields.push_back(std::to_string(rank));
    told_waits.push_back(pack(fields));
  }
  return pack({stopped ? "stopped" : "", pack(told_calls), pack(told_waits)});
}

std::optional<RankStatus> RankStatus::from(std::string_view text) {
  const auto fields_of = [](std::string_view packed) { return unpack(packed).value_or(Record()); };
  const auto number = [](const std::string& field, std::uint64_t most) {
    return std::min(parse_number(field).value_or(0), most);
  };
  const Record parts = fields_of(text);
  if (parts.size() != 3) return std::nullopt;
  RankStatus rank_status{!parts[0].empty(), {}, {}};
  for (const std::string& call : fields_of(parts[1])) {
    const Record fields = fields_of(call);
    if (fields.size() != 2) return std::nullopt;
    rank_status.calls.push_back(
        {printable(fields[0]), static_cast<FlightRecorder::Outcome>(number(fields[1], UINT8_MAX))});
  }
  for (const std::string& wait : fields_of(parts[2])) {
    const Record fields = fields_of(wait);
    if (fields.size() < 3) return std::nullopt;
    rank_status.waits.push_back(
        {Duration(number(fields[1], INT64_MAX)), {}, printable(fields[0]), !fields[2].empty()});
    for (const std::string& rank : std::span(fields).subspan(3))
      rank_status.waits.back().blockers.push_back(static_cast<Rank>(number(rank, max_ranks)));
  }
  return rank_status;
}

std::vector<RecorderDump> read_recorders(int pid) {
  namespace fs = std::filesystem;
  std::vector<RecorderDump> dumps;
  const std::string wanted = fmt::format("/memfd:{} (deleted)", FlightRecorder::label);
  std::error_code error;
  for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", pid), error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    // Opening anything else, such as a pipe or a device, could disturb the process.
    if (std::error_code closed; fs::read_symlink(entry->path(), closed) != wanted) continue;
    auto dump = read_recorder(Fd::try_open(
        [&] { return open(entry->path().c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); }));
    if (!dump) continue;
    dump->rank_status.stopped = is_stopped(pid);
    dumps.push_back(std::move(*dump));
  }
  if (error) {
    fail(Status::argument, "cannot look into process {}: {}", pid,
         error.value() == ENOENT   ? "there is none on this host"
         : error.value() == EACCES ? "only its owner may"
                                   : error.message());
  }
  return dumps;
}

std::optional<RankStatus> rank_status_beside(const RecorderDump& known, Rank rank) {
  if (rank >= std::ssize(known.locations)) return std::nullopt;
  const RankLocation& location = known.locations.at(rank);
  if (location.host != known.locations.at(known.rank).host) return std::nullopt;
  try {
    for (const RecorderDump& dump : read_recorders(location.pid)) {
      if (dump.job == known.job && dump.rank == rank) return dump.rank_status;
    }
  } catch (const Error& error) {
    log(LogLevel::debug, "no status of rank {}: {}", rank, error.what());
  }
  return std::nullopt;
}

std::optional<RankStatus> rank_status_of(const FlightRecorder& own, Rank rank) {
  const auto self = read_recorder(own.file());
  if (!self) return std::nullopt;
  return rank == self->rank ? self->rank_status : rank_status_beside(*self, rank);
}

}  // namespace tutti::core
