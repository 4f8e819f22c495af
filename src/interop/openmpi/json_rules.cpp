// The rules file of Open MPI 6, in which the first block and the first rule that match win.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "interop/openmpi/files.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

using Warnings = std::vector<std::string>;

/// An object whose keys are checked, whatever their letter case. Without `warnings`, an unknown one is an
/// error.
class Members {
 public:
  Members(const Json& object, std::string where, std::span<const std::string_view> keys, Warnings* warnings)
      : where_(std::move(where)) {
    if (!object.is_object()) fail(Status::setting, "{}: expected an object", where_);
    const auto plain = [](std::string_view key) {
      std::string result = lower_case(trimmed(key));
      // The schema spells reduce_scatter without.
      std::erase(result, '_');
      return result;
    };
    for (const auto& member : object.items()) {
      const auto key = std::ranges::find(keys, plain(member.key()), plain);
      if (key != keys.end()) values_[*key] = &member.value();
      if (key != keys.end() || (warnings != nullptr && warnings->size() >= most_file_warnings)) continue;
      std::string complaint = fmt::format("{}: unknown key {}{}; expected {}", where_,
                                          in_quotes(member.key()), suggestion(member.key(), keys),
                                          listed(std::vector<std::string>(keys.begin(), keys.end())));
      if (warnings == nullptr) fail(Status::setting, "{}", complaint);
      warnings->push_back(std::move(complaint));
    }
  }

  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }

  [[nodiscard]] const Json& at(std::string_view key) const {
    if (!has(key)) fail(Status::setting, "{}: expected \"{}\"", where_, key);
    return *values_.at(key);
  }

  [[nodiscard]] const Json& list(std::string_view key) const {
    if (!at(key).is_array()) fail(Status::setting, "{}: expected \"{}\" to be a list", where_, key);
    return at(key);
  }

  /// Empty if it is missing. In JSON, 8.0 and 8e0 are the number 8.
  [[nodiscard]] ForeignValue given(std::string_view key) const {
    if (!has(key)) return {std::string(key), "", where_};
    const Json& value = at(key);
    const bool is_whole = value.is_number_float() && value == std::floor(value.get<double>());
    return {std::string(key), is_whole ? fmt::format("{:.0f}", value.get<double>()) : scalar_text(value),
            where_};
  }

  [[nodiscard]] std::int64_t number(std::string_view key, std::int64_t standard = 0) const {
    if (!has(key)) return standard;
    const ForeignValue value = given(key);
    if (lower_case(value.value).starts_with("inf")) return INT64_MAX;
    if (const LeadingNumber whole(value.value, 10); !value.value.empty() && whole.rest.empty())
      return whole.value;
    const auto size = parse_size(value.value);
    if (!size) value.refuse("a whole number, or \"inf\"");
    return static_cast<std::int64_t>(*size);
  }

  /// Open MPI keeps these unsigned, so -1 is no limit.
  [[nodiscard]] std::uint64_t bytes(std::string_view key, std::int64_t standard) const {
    const std::int64_t size = number(key, standard);
    return size == INT64_MAX ? UINT64_MAX : static_cast<std::uint64_t>(size);
  }

 private:
  std::string where_;
  std::map<std::string_view, const Json*> values_;
};

constexpr auto file_keys =
    std::to_array<std::string_view>({"collectives", "rule_file_version", "module", "$schema"});
constexpr auto block_keys =
    std::to_array<std::string_view>({"comm_size_min", "comm_size_max", "comm_rank_distribution", "rules"});
constexpr auto rule_keys =
    std::to_array<std::string_view>({"msg_size_min", "msg_size_max", "alg", "faninout", "seg_size", "reqs"});

/// Strongest first. The last is for the sizes that no rule covers, which no later block may take.
std::vector<Rule> read_json_block(const Json& value, const std::string& where,
                                  const OpenMpiCollective& collective, Warnings& warnings) {
  const auto warn = [&](const std::string& place, const std::string& text) {
    if (warnings.size() < most_file_warnings) warnings.push_back(place + ": " + text);
  };
  const Members block(value, where, block_keys, &warnings);
  std::vector<Rule> rules;
  int index = 0;
  for (const Json& entry : block.list("rules")) {
    const std::string place = fmt::format("{}.rules[{}]", where, index++);
    const Members given(entry, place, rule_keys, &warnings);
    const std::string name = given.given("alg").value;
    const auto id = openmpi_id(collective, name);
    Rule rule = openmpi_rule(collective, id.value_or(0),
                             {given.number("faninout"), given.number("seg_size"), given.number("reqs")});
    rule.smallest = given.bytes("msg_size_min", 0);
    rule.largest = given.bytes("msg_size_max", -1);
    if (!given.has("alg")) {
      warn(place, R"(tutti chooses for its sizes, since it has no "alg")");
    } else if (!id) {
      warn(place, fmt::format("alg cannot be {}: expected {}", in_quotes(name), openmpi_choices(collective)));
      continue;
    }
    if (rule.smallest <= rule.largest) {
      rules.push_back(std::move(rule));
    } else {
      warn(place, "it fits no call, since msg_size_max is below msg_size_min");
    }
  }
  rules.push_back(openmpi_rule(collective, 0));

  const std::int64_t least = block.number("comm_size_min");
  const std::int64_t most = block.number("comm_size_max", INT64_MAX);
  if (least > most) warn(where, "it fits no communicator, since comm_size_max is below comm_size_min");
  const std::string spread = lower_case(block.given("comm_rank_distribution").value);
  if (!is_one_of(spread, "", "any", "one-per-node", "single-node")) {
    warn(where, fmt::format("comm_rank_distribution {} counts as any: expected one-per-node or single-node",
                            in_quotes(spread)));
  }
  for (Rule& rule : rules) {
    rule.least_ranks = static_cast<int>(std::clamp<std::int64_t>(least, 2, max_ranks + 1));
    rule.most_ranks = static_cast<int>(std::clamp<std::int64_t>(most, 0, max_ranks));
    rule.spread = spread == "one-per-node"  ? Spread::one_per_host
                  : spread == "single-node" ? Spread::one_host
                                            : Spread::any;
  }
  return rules;
}

}  // namespace

RulesFile parse_json_rules(std::string_view text, const std::string& path) {
  const Json content = parse_json(text, path);
  RulesFile file;
  for (const std::string& key : repeated_keys(text, most_file_warnings))
    file.warnings.push_back(
        fmt::format("{}: {} is listed again, and only the last counts", path, in_quotes(key)));
  const Members top(content, path, file_keys, &file.warnings);
  const Members collectives(top.at("collectives"), path + ": collectives", rules_file_collectives, nullptr);
  for (const std::string_view name : rules_file_collectives) {
    if (!collectives.has(name)) continue;
    const OpenMpiCollective* collective = tuned_collective(name);
    if (collective == nullptr) {
      file.warnings.push_back(fmt::format("{}: {} has no tuned algorithms", path, name));
      continue;
    }
    std::vector<Rule>& rules = file.rules[collective->operation];
    int index = 0;
    for (const Json& block : collectives.list(name)) {
      const auto more =
          read_json_block(block, fmt::format("{}: {}[{}]", path, name, index++), *collective, file.warnings);
      rules.insert(rules.end(), more.begin(), more.end());
    }
    std::ranges::reverse(rules);
  }
  return file;
}

}  // namespace tutti::core
