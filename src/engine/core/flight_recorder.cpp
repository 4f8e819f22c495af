#include "engine/core/flight_recorder.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/record.hpp"

namespace tutti::core {
namespace {

void write_text(std::span<char> field, std::string_view text) {
  field[text.copy(field.data(), field.size() - 1)] = '\0';
}

}  // namespace

std::string RankLocation::text() const { return fmt::format("{}, pid {}", host, pid); }

std::string FlightRecorder::Entry::text(std::string_view communicator) const {
  if (index_of(type) >= type_names.size() || index_of(op) >= operator_names.size() ||
      operation > Operation::receive)
    return "an unknown call";
  if (is_collective(operation)) {
    return fmt::format("call {} on {} ({})", number, communicator,
                       Signature::of(operation, type, op, rank, count, 0).text());
  }
  return fmt::format(
      "a {} on {} ({} {} {}, {})", core::name_of(operation), communicator,
      amount_text(count, type, content_of(operation, type, op)), operation == Operation::send ? "to" : "from",
      rank < 0 ? "any rank" : fmt::format("rank {}", rank), tag < 0 ? "any tag" : fmt::format("tag {}", tag));
}

std::string FlightRecorder::Page::name_of(std::uint32_t context_id) const {
  for (const Name& name : names) {
    if (name.context_id == context_id && name.text.front() != '\0')
      return {name.text.data(), strnlen(name.text.data(), name.text.size())};
  }
  return fmt::format("communicator {}", context_id);
}

std::string FlightRecorder::directory_of(const std::string& job, const std::string& key, Rank rank,
                                         const std::vector<RankLocation>& locations) {
  Record record{job, key, std::to_string(rank)};
  for (const RankLocation& location : locations)
    record.push_back(pack({location.host, std::to_string(location.pid), pack(location.addresses)}));
  return pack(record);
}

FlightRecorder::FlightRecorder(std::string_view directory) : memory_(sizeof(Page)) {
  if (directory.empty()) return;
  try {
    Fd file = make_shared_file(label);
    reserve_pages(file, 0, sizeof(Page));
    memory_ = Mapping(file, sizeof(Page), true);
    file_ = std::move(file);
  } catch (const Error& error) {
    log(LogLevel::info, "`tutti doctor` will not see this rank: {}", error.what());
    return;
  }
  set_directory(directory);
  write_text(page().protocol, protocol_name);
}

void FlightRecorder::set_directory(std::string_view directory) {
  if (!file_) return;
  page().directory_size = 0;
  try {
    reserve_pages(file_, sizeof(Page), directory.size());
    if (pwrite(file_.get(), directory.data(), directory.size(), sizeof(Page)) < 0)
      fail_system("write the flight recorder");
    page().directory_size = directory.size();
  } catch (const Error& error) {
    log(LogLevel::info, "`tutti doctor` will not see this rank: {}", error.what());
  }
}

void FlightRecorder::open(std::uint32_t context_id, std::string_view name) {
  auto& names = page().names;
  // In turn, so that a name outlasts its communicator for as long as may be.
  for (std::size_t tries = 0; tries < names.size(); ++tries) {
    Name& slot = names[next_name_++ % names.size()];
    if (std::exchange(slot.is_open, 1) != 0) continue;
    slot.context_id = context_id;
    return write_text(slot.text, name.substr(name.size() - std::min(name.size(), slot.text.size() - 1)));
  }
}

void FlightRecorder::close(std::uint32_t context_id) {
  for (Name& name : page().names) name.is_open = name.context_id == context_id ? 0 : name.is_open;
}

std::string FlightRecorder::last_call() const {
  const Page& own = page();
  if (own.entries_made == 0) return {};
  const Entry& entry = own.entries[(own.entries_made - 1) % own.entries.size()];
  return entry.text(own.name_of(entry.context_id));
}

void FlightRecorder::show_wait(std::uint64_t id, Clock::time_point since, bool blocks_a_thread,
                               std::span<const Rank> blockers, std::string_view text) {
  auto& waits = page().waits;
  auto* slot = std::ranges::find(waits, id, &Wait::id);
  if (slot == waits.end()) slot = std::ranges::find(waits, 0, &Wait::id);
  if (slot == waits.end()) return;
  for (std::size_t i = 0; i < slot->blockers.size(); ++i)
    slot->blockers[i] = static_cast<std::int16_t>(i < blockers.size() ? blockers[i] : -1);
  write_text(slot->text, text);
  slot->since = since;
  slot->blocks_a_thread = blocks_a_thread ? 1 : 0;
  slot->id = id;
}

void FlightRecorder::hide_wait(std::uint64_t id) {
  for (Wait& wait : page().waits) {
    if (wait.id == id) wait.id = 0;
  }
}

}  // namespace tutti::core
