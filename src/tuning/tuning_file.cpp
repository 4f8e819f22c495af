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

Platform platform_in(const Json& value, const std::string& where) {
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

/// A platform's lessons, and where the file has them.
struct Listed {
  PlatformLessons entry;
  std::size_t place = 0;
  std::map<LessonKind, std::size_t> lesson_places{};  ///< Of the last of each kind, which is what counts.
};

struct Contents {
  std::vector<Listed> platforms;
  std::vector<std::string> faults;  ///< Of the platforms and lessons that are left out.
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
            [&](const Json& platform, const std::string& where, std::size_t place) {
              Listed listed{{platform_in(platform, where), {}}, place};
              read_each(list_in(platform, "lessons", where), where + ".lessons",
                        [&](const Json& lesson, const std::string& at, std::size_t index) {
                          listed.entry.lessons.push_back(lesson_in(lesson, at));
                          listed.lesson_places[kind_of(listed.entry.lessons.back())] = index;
                        });
              contents.platforms.push_back(std::move(listed));
            });
  return contents;
}

/// In place, so that whatever else people have written there stays.
void merge_into(Json& list, Listed& known, const std::vector<Lesson>& learnt) {
  for (const Lesson& lesson : learnt) {
    const auto [old, is_new] = known.lesson_places.try_emplace(kind_of(lesson), list.size());
    if (is_new) list.push_back(Json::object());
    list[old->second].update(json_of(lesson));
  }
}

}  // namespace

std::string absolute_path(const std::string& path) {
  std::error_code unknown;
  return path.empty() ? path : std::filesystem::absolute(path, unknown).string();
}

std::optional<LessonSet> read_tuning_file(const std::string& path) {
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) return std::nullopt;
  const auto [platforms, faults] =
      contents_of(parse_tuning(read_text_file(path, longest_tuning_file, "tuning file"), path), path);
  for (const std::string& fault : std::span(faults).first(std::min(faults.size(), most_warnings)))
    warn_once(fault, fault + "; that entry is left out");
  if (faults.size() > most_warnings)
    warn_once(path, fmt::format("{}: {} more entries are left out", path, faults.size() - most_warnings));
  LessonSet stored;
  for (const Listed& listed : platforms) stored.add(listed.entry.platform, listed.entry.lessons);
  return stored;
}

void check_can_save(const std::string& path) {
  const Fd made = lock_file(path, Duration::zero());
  list_in(parse_for_saving(path), "venues", path);
}

bool add_to_tuning_file(const std::string& path, const LessonSet& learnt, Duration lock_timeout) {
  const Fd lock = lock_file(path, lock_timeout);
  if (!lock) return false;
  Json file = parse_for_saving(path);
  std::vector<Listed> platforms = contents_of(file, path).platforms;
  Json& list = file["venues"];
  for (const auto& [platform, lessons] : learnt.platforms()) {
    const Platform& wanted = platform;
    // Of a platform that is listed twice, the later lessons count.
    auto entry = std::find_if(platforms.rbegin(), platforms.rend(), [&](const Listed& one) {
      return is_same_platform(one.entry.platform, wanted);
    });
    if (entry == platforms.rend()) {
      platforms.push_back({{platform, {}}, list.size()});
      entry = platforms.rbegin();
      list.push_back({{"hardware", platform.hardware},
                      {"transport", platform.transport},
                      {"hosts", platform.hosts},
                      {"ranks_per_host", platform.ranks_per_host},
                      {"racks", platform.racks},
                      {"bandwidth", std::llround(platform.bandwidth)},
                      {"lessons", Json::array()}});
    }
    merge_into(list[entry->place]["lessons"], *entry, lessons);
  }
  const std::string content = json_text(file, 1) + "\n";
  if (content.size() > longest_tuning_file)
    fail(Status::setting, "{}: a tuning file is limited to {}, and this one is full", path,
         size_text(longest_tuning_file));
  replace_file(path, content);
  return true;
}

}  // namespace tutti::core
