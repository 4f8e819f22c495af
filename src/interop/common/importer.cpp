#include "interop/common/importer.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// Finding the nearest name takes time, and a file can hold any number of wrong ones.
constexpr std::size_t most_warnings = 32;

/// A name that ends in * stands for all that start like it.
bool covers(std::string_view known, std::string_view name) {
  return known.ends_with('*') ? name.starts_with(known.substr(0, known.size() - 1)) : name == known;
}

std::string as_word(std::string_view text) {
  std::string quoted = in_quotes(text);
  return quoted.size() == text.size() + 2 ? std::string(text) : quoted;
}

}  // namespace

LeadingNumber::LeadingNumber(std::string_view text, int base) {
  // Enough for any number, and a line of a file may hold any count of them.
  const std::string start(text.substr(0, 64));
  char* end = nullptr;
  value = std::strtoll(start.c_str(), &end, base);
  rest = text.substr(static_cast<std::size_t>(end - start.c_str()));
}

std::string ForeignValue::words() const {
  return fmt::format("{}={}{}{}", as_word(name), as_word(value), place.empty() ? "" : " at ", place);
}

void ForeignValue::refuse(std::string_view expected) const {
  fail(Status::setting, "{}{}{} cannot be {}: expected {}", place, place.empty() ? "" : ": ", name,
       in_quotes(value), expected);
}

bool ForeignValue::truth() const {
  const std::string word = lower_case(value);
  if (const LeadingNumber number(word, 10); !word.empty() && number.rest.empty()) return number.value != 0;
  if (is_one_of(word, "true", "t", "yes", "y", "on", "enabled")) return true;
  if (!is_one_of(word, "false", "f", "no", "n", "off", "disabled")) refuse("true or false, or 1 or 0");
  return false;
}

std::uint64_t ForeignValue::size() const {
  const auto parsed = parse_size(value);
  if (!parsed) refuse("a number of bytes");
  return *parsed;
}

std::string_view ForeignValue::choice(std::string_view choices) const {
  const auto words = split(choices, " ");
  const auto found = std::ranges::find(words, lower_case(value), lower_case);
  if (found == words.end())
    refuse(fmt::format("one of {}{}", fmt::join(words, ", "), suggestion(value, words)));
  return *found;
}

ForeignValues ForeignValues::of(const Environment& environment, std::string_view prefix) {
  ForeignValues variables;
  for (const auto& [name, value] : environment.variables) {
    if (!name.starts_with(prefix)) continue;
    const std::string plain(unquoted(with_plain_spaces(value)));
    if (!plain.empty()) variables[name] = {name, plain};
  }
  return variables;
}

const ForeignValue* ForeignValues::get(std::string_view name) const {
  const auto found = find(name);
  return found == end() ? nullptr : &found->second;
}

std::string listed(std::span<const std::string> words) { return fmt::format("{}", fmt::join(words, ", ")); }

void Importer::review(std::vector<ForeignName> (*known_names)(), const ForeignValues& variables) {
  if (variables.empty()) return;
  const std::vector<ForeignName> names = known_names();
  for (const auto& [key, given] : variables) {
    const std::string& name = key;
    const auto known =
        std::ranges::find_if(names, [&](const ForeignName& one) { return covers(one.name, name); });
    if (known != names.end()) {
      if (!known->choices.empty())
        attempt([&, &one = given] { static_cast<void>(one.choice(known->choices)); });
      if (known->settings.empty()) note(given, "has no meaning here: " + known->remark);
    } else if (imported_.warnings.size() < most_warnings) {
      std::vector<std::string_view> near(names.size());
      std::ranges::transform(names, near.begin(), &ForeignName::name);
      warn(given, "is unknown" + suggestion(name, near) + ", and is ignored");
    }
  }
}

void Importer::attempt(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    // A value may be checked twice.
    const auto is_same = [&](const Error& other) { return std::string_view(other.what()) == error.what(); };
    if (std::ranges::none_of(imported_.faults, is_same)) imported_.faults.push_back(error);
  }
}

void Importer::give(const ForeignValue& given, std::string_view setting, std::string_view value,
                    std::string aside) {
  const std::string place = given.words() + ": ";
  settings_.set(setting, value, {.source = Source::inherited, .origin = given.words(), .place = place});
  assignments_.push_back({given.words(), std::string(setting), std::move(aside)});
}

void Importer::give_rules(const ForeignValue& given, Operation operation, bool scale_out,
                          std::vector<Rule> rules) {
  settings_.set_rules(operation, scale_out, std::move(rules), {Source::inherited, given.words()});
  credit(given.words(), fmt::format("{}{}", name_of(operation), scale_out ? "_scale_out" : ""));
}

void Importer::credit(std::string origin, std::string setting) {
  assignments_.push_back({std::move(origin), std::move(setting)});
}

void Importer::note(const ForeignValue& given, std::string outcome) {
  imported_.findings.push_back({given.words(), std::move(outcome)});
}

void Importer::warn(const ForeignValue& given, const std::string& outcome) {
  note(given, outcome);
  imported_.warnings.push_back(given.words() + " " + outcome);
}

void Importer::demote_faults() {
  for (const Error& fault : std::exchange(imported_.faults, {}))
    imported_.warnings.push_back(fmt::format("{}; it is ignored", fault.what()));
}

ImportResult Importer::finish() {
  for (const auto& [origin, setting, aside] : assignments_) {
    const Settings::Entry& entry = settings_.entry(setting);
    imported_.findings.push_back(
        {origin, entry.origin == origin ? fmt::format("sets {}={}{}", setting, as_word(entry.text), aside)
                                        : "yields to " + settings_.as_given(setting)});
  }
  std::ranges::stable_sort(imported_.findings, {}, &ImportResult::Finding::given);
  return std::move(imported_);
}

}  // namespace tutti::core
