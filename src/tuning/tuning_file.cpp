#include "tuning/tuning_file.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view tuning_format = "tutti tuning";
constexpr int tuning_version = 1;
constexpr std::size_t longest_tuning_file = 4 * MiB;
constexpr std::size_t most_warnings = 8;

Json parse_tuning(const std::string& content, const std::string& path) {
  if (trimmed(content).empty())
    return {{"format", tuning_format}, {"version", tuning_version}, {"venues", Json::array()}};
  Json file = parse_json(content, path);
  if (!file.is_object() || file.value("format", Json()) != tuning_format)
    fail(Status::setting, R"({}: this is no tuning file: it lacks "format": "{}")", path, tuning_format);
  if (const double version = number_in(file, "version", path); version != tuning_version)
    fail(Status::setting, "{}: it is of version {:g}, and this tutti reads version {}", path, version,
         tuning_version);
  return file;
}

Json parse_for_saving(const std::string& path) {
  const std::string content = read_text_file(path, longest_tuning_file, "tuning file");
  Json file = parse_tuning(content, path);
  if (!trimmed(content).empty() && !Json::accept(mended_json(content, path)))
    fail(Status::setting, R"({}: saving would drop its comments; make them members, as in "note": "...")",
         path);
  return file;
}

Venue venue_in(const Json& value, const std::string& where) {
  const auto count = [&](const char* name) {
    const double number = number_in(value, name, where);
    if (number < 1 || number > max_ranks)
      fail(Status::setting, R"({}: expected "{}" from 1 to {})", where, name, max_ranks);
    return static_cast<int>(number);
  };
  return {text_in(value, "hardware", where),
          lower_case(trimmed(text_in(value, "transport", where))),
          count("hosts"),
          count("ranks_per_host"),
          count("racks"),
          number_in(value, "bandwidth", where)};
}

/// A shelf, and where the file has it.
struct Listed {
  Shelf shelf;
  std::size_t place = 0;
  std::map<LessonKind, std::size_t> lesson_places{};  ///< Of the last of each kind, which is what counts.
};

struct Contents {
  std::vector<Listed> shelves;
  std::vector<std::string> faults;  ///< Of the venues and lessons that are left out.
};

Contents contents_of(const Json& file, const std::string& path) {
  Contents contents;
  const auto read_each = [&](const Json& list, const std::string& name, auto&& read) {
    for (std::size_t place = 0; place < list.size(); ++place) {
      try {
        read(list[place], fmt::format("{}[{}]", name, place), place);
      } catch (const Error& error) {
        contents.faults.emplace_back(error.what());
      }
    }
  };
  read_each(list_in(file, "venues", path), path + ": venues",
            [&](const Json& venue, const std::string& where, std::size_t place) {
              Listed listed{{venue_in(venue, where), {}}, place};
              read_each(list_in(venue, "lessons", where), where + ".lessons",
                        [&](const Json& lesson, const std::string& at, std::size_t index) {
                          listed.shelf.lessons.push_back(lesson_in(lesson, at));
                          listed.lesson_places[kind_of(listed.shelf.lessons.back())] = index;
                        });
              contents.shelves.push_back(std::move(listed));
            });
  return contents;
}

/// In place, so that whatever else people have written there stays.
void merge_into(Json& list, Listed& known, const std::vector<Lesson>& news) {
  for (const Lesson& lesson : news) {
    const auto [old, is_new] = known.lesson_places.try_emplace(kind_of(lesson), list.size());
    if (is_new) list.push_back(Json::object());
    list[old->second].update(json_of(lesson));
  }
}

}  // namespace

std::optional<Memory> read_tuning_file(const std::string& path) {
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) return std::nullopt;
  const auto [shelves, faults] =
      contents_of(parse_tuning(read_text_file(path, longest_tuning_file, "tuning file"), path), path);
  for (const std::string& fault : std::span(faults).first(std::min(faults.size(), most_warnings)))
    warn_once(fault, fault + "; that entry is left out");
  if (faults.size() > most_warnings)
    warn_once(path, fmt::format("{}: {} more entries are left out", path, faults.size() - most_warnings));
  Memory memory;
  for (const Listed& listed : shelves) memory.learn(listed.shelf.venue, listed.shelf.lessons);
  return memory;
}

void check_can_save(const std::string& path) {
  const Fd made = lock_file(path, Duration::zero());
  list_in(parse_for_saving(path), "venues", path);
}

bool add_to_tuning_file(const std::string& path, const Memory& news, Duration patience) {
  const Fd lock = lock_file(path, patience);
  if (!lock) return false;
  Json file = parse_for_saving(path);
  std::vector<Listed> shelves = contents_of(file, path).shelves;
  Json& venues = file["venues"];
  for (const auto& [venue, lessons] : news.shelves()) {
    const Venue& wanted = venue;
    // Of a venue that is listed twice, the later lessons count.
    auto shelf = std::find_if(shelves.rbegin(), shelves.rend(),
                              [&](const Listed& one) { return is_same_venue(one.shelf.venue, wanted); });
    if (shelf == shelves.rend()) {
      shelves.push_back({{venue, {}}, venues.size()});
      shelf = shelves.rbegin();
      venues.push_back({{"hardware", venue.hardware},
                        {"transport", venue.transport},
                        {"hosts", venue.hosts},
                        {"ranks_per_host", venue.ranks_per_host},
                        {"racks", venue.racks},
                        {"bandwidth", std::llround(venue.bandwidth)},
                        {"lessons", Json::array()}});
    }
    merge_into(venues[shelf->place]["lessons"], *shelf, lessons);
  }
  const std::string content = json_text(file, 1) + "\n";
  if (content.size() > longest_tuning_file)
    fail(Status::setting, "{}: a tuning file is limited to {}, and this one is full", path,
         size_text(longest_tuning_file));
  replace_file(path, content);
  return true;
}

}  // namespace tutti::core
