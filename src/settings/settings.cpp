#include "settings/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view prefix = "TUTTI_";
constexpr std::size_t longest_text = MiB;
/// A list of ranges may be as long as a file, and each forced choice quotes its setting.
constexpr std::size_t longest_shown = 400;

/// The table's size if there is none.
std::size_t index_of_setting(std::string_view name) {
  std::string wanted = lower_case(name);
  std::ranges::replace(wanted, '-', '_');
  if (wanted.starts_with(lower_case(prefix))) wanted.erase(0, prefix.size());
  const auto table = all_settings();
  return static_cast<std::size_t>(std::ranges::find(table, wanted, &Setting::name) - table.begin());
}

std::size_t find_setting(std::string_view name, Source source, std::string_view place) {
  const auto table = all_settings();
  if (const std::size_t index = index_of_setting(name); index < table.size()) return index;

  std::vector<std::string> spellings;
  for (const Setting& setting : table) {
    spellings.push_back(source == Source::environment ? setting.variable() : setting.name);
  }
  fail(Status::setting, "{}unknown setting {}{}; `tutti info` lists them all", place, in_quotes(name),
       suggestion(name, std::vector<std::string_view>(spellings.begin(), spellings.end())));
}

/// The length of the value that `text` starts with: it runs up to the next "name=".
std::size_t value_length(std::string_view text) {
  const std::size_t equals = find_unquoted(text, '=');
  if (equals == text.size()) return equals;
  const std::size_t name_end = text.substr(0, equals).find_last_not_of(" \t");
  const std::size_t gap = name_end == text.npos ? name_end : text.find_last_of(" \t,;", name_end);
  return gap == text.npos ? text.size() : gap;
}

std::string_view without_separators(std::string_view text) {
  constexpr std::string_view separators = " \t,;";
  text.remove_prefix(std::min(text.find_first_not_of(separators), text.size()));
  return text.substr(0, text.find_last_not_of(separators) + 1);
}

}  // namespace

std::vector<Rule> with_bounds(std::vector<Rule> rules) {
  for (Rule& rule : rules) rule.bounds = {rule.smallest, rule.largest, rule.least_ranks, rule.most_ranks};
  for (std::size_t n = 1; n <= rules.size(); ++n) {
    if (n + lowest_bit(n) > rules.size()) continue;
    const Rule::Bounds& part = rules[n - 1].bounds;
    Rule::Bounds& whole = rules[n + lowest_bit(n) - 1].bounds;
    whole = {std::min(whole.smallest, part.smallest), std::max(whole.largest, part.largest),
             std::min(whole.least_ranks, part.least_ranks), std::max(whole.most_ranks, part.most_ranks)};
  }
  return rules;
}

std::string Setting::variable() const { return std::string(prefix) + upper_case(name); }

Settings::Settings() {
  for (const Setting& setting : all_settings()) {
    setting.read(*this, setting.standard);
    entries_.push_back({setting.standard});
  }
}

Settings Settings::load(std::string_view text, std::string_view defaults, Translator translator) {
  Settings settings;
  settings.apply(defaults, {Source::standard}, translator);
  settings.read_environment();
  settings.apply(text, {Source::program}, translator);
  settings.read_file(translator);
  return settings;
}

Settings Settings::with(std::string_view text, Translator translator) const {
  Settings settings = *this;
  settings.apply(text, {.source = Source::program, .scope = Scope::call}, translator);
  return settings;
}

std::uint64_t Settings::agreed_hash() const {
  std::uint64_t hash = 0;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    if (all_settings()[i].agreed) hash = hash_number(hash_text(entries_[i].text), hash);
  }
  return hash;
}

const Settings::Entry& Settings::entry(std::string_view name) const {
  return entries_[find_setting(name, Source::program, "")];
}

std::string Settings::as_given(std::string_view name) const {
  const std::size_t index = find_setting(name, Source::program, "");
  return as_given(all_settings()[index], entries_[index]);
}

std::string Settings::as_given(const Setting& setting, const Entry& entry) const {
  const std::string& name = entry.source == Source::environment ? setting.variable() : setting.name;
  const std::string value =
      entry.text.size() > longest_shown ? entry.text.substr(0, longest_shown) + "..." : entry.text;
  return (entry.origin.empty() ? name + "=" + value : entry.origin) +
         (entry.source == Source::file ? " in " + settings_file : "");
}

void Settings::set(std::string_view name, std::string_view value, const Provenance& provenance) {
  const std::size_t index = find_setting(name, provenance.source, provenance.place);
  const Setting& setting = all_settings()[index];
  if (provenance.scope == Scope::call && setting.scope == Scope::job) {
    fail(Status::setting, "{}{} can be set only when joining the job", provenance.place, setting.name);
  }
  if (provenance.source == Source::file && setting.name == "settings_file") {
    fail(Status::setting, "{}a settings file cannot name another", provenance.place);
  }
  value = unquoted(value);
  Values overruled;
  const auto spelling = setting.read(provenance.source < entries_[index].source ? overruled : *this,
                                     value.empty() ? setting.standard : value);
  if (!spelling)
    fail(Status::setting, "{}{} cannot be {}: expected {}", provenance.place, name, in_quotes(value),
         setting.form);
  record(index, {value.empty() ? setting.standard : *spelling, provenance.source, provenance.origin});
}

void Settings::set_rules(Operation operation, bool scale_out, std::vector<Rule> given,
                         const Provenance& provenance) {
  const std::size_t index = find_setting(
      fmt::format("{}{}", name_of(operation), scale_out ? "_scale_out" : ""), provenance.source, "");
  std::string text = rules_text(given);
  if (provenance.source >= entries_[index].source)
    (scale_out ? scale_out_rules : rules).at(index_of(operation)) = with_bounds(std::move(given));
  record(index, {std::move(text), provenance.source, provenance.origin});
}

void Settings::drop_foreign(std::string_view name) {
  const std::size_t index = find_setting(name, Source::program, "");
  Entry& entry = entries_[index];
  // GCL's method=auto gives a default of its own, which only its origin shows.
  if (entry.origin.empty() || is_one_of(entry.source, Source::file, Source::program)) return;
  const Setting& setting = all_settings()[index];
  setting.read(*this, setting.standard);
  entry = {setting.standard};
}

void Settings::record(std::size_t index, Entry given) {
  const Setting& setting = all_settings()[index];
  Entry& kept = entries_[index];
  const bool loses = given.source < kept.source;
  if (!loses) {
    std::swap(kept, given);
    kept.overruled = std::move(given.overruled);
  }
  if (given.source == Source::standard || given.text == kept.text) return;
  // Each generation of communicators could add one.
  if (kept.overruled.size() < source_names.size()) kept.overruled.push_back(as_given(setting, given));
  if (given.source == Source::program && kept.source > Source::program) {
    const std::string winner = kept.source == Source::environment ? setting.variable() : "GCL_OPTIONS";
    warn_once(winner, fmt::format("{} overrides the program's value of {}", winner, setting.name));
  }
}

void Settings::apply(std::string_view text, const Provenance& provenance, Translator translator) {
  const std::string_view place = provenance.place;
  if (text.size() > longest_text)
    fail(Status::setting, "{}settings are limited to {}", place, size_text(longest_text));
  for (std::string_view line : split(text, "\r\n")) {
    line = without_separators(line.substr(0, find_unquoted(line, '#')));
    if (line.starts_with("export ")) line.remove_prefix(7);
    while (!line.empty()) {
      const std::size_t equals = line.find('=');
      if (equals == line.npos) fail(Status::setting, "{}expected name=value, not {}", place, in_quotes(line));
      const std::string_view rest = line.substr(equals + 1);
      const std::size_t length = value_length(rest);
      const std::string_view name = unquoted(line.substr(0, equals));
      const std::string_view value = without_separators(rest.substr(0, length));
      const bool is_own = translator == nullptr || index_of_setting(name) < all_settings().size();
      if (is_own || !translator(*this, name, unquoted(value), provenance)) set(name, value, provenance);
      line = without_separators(rest.substr(length));
    }
  }
}

void Settings::read_environment() {
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    const std::string_view text(*variable);
    const std::size_t equals = text.find('=');
    // An empty variable is how a shell script unsets one.
    if (!text.starts_with(prefix) || equals == text.npos || equals + 1 == text.size()) continue;
    set(text.substr(0, equals), text.substr(equals + 1),
        {.source = Source::environment, .place = "in the environment: "});
  }
}

void Settings::read_file(Translator translator) {
  if (settings_file.empty()) return;
  const std::string content = read_text_file(settings_file, longest_text, "settings file");
  int number = 0;
  for (const std::string_view line : lines_of(content)) {
    const std::string place = fmt::format("{}:{}: ", settings_file, ++number);
    apply(line, {.source = Source::file, .place = place}, translator);
  }
}

}  // namespace tutti::core
