// From one of Open MPI's algorithms, with its parameters, to a rule.
#include <algorithm>

#include "base/text.hpp"
#include "interop/openmpi/files.hpp"

namespace tutti::core {

const OpenMpiCollective* tuned_collective(std::string_view name) {
  const auto all = openmpi_collectives();
  const auto found = std::ranges::find(all, name, &OpenMpiCollective::name);
  return found == all.end() ? nullptr : &*found;
}

Rule openmpi_rule(const OpenMpiCollective& collective, int id, const TunedParameters& tuned) {
  using enum Operation;
  // coll/tuned serves no communicator of one.
  Rule rule{.algorithm = "auto", .dialect = Dialect::openmpi, .falls_back = true, .least_ranks = 2};
  if (id == 0) return rule;
  rule.algorithm = collective.algorithms.at(id - 1);
  const auto is = [&](Operation operation, auto... ids) {
    return collective.operation == operation && is_one_of(id, ids...);
  };
  const auto within = [](std::int64_t count, int least, int most) {
    return static_cast<int>(std::clamp<std::int64_t>(count, least, most));
  };
  constexpr int most_chains = 32;
  if (tuned.fan_out && (is(broadcast, 2) || is(reduce, 2)))
    rule.radix = within(*tuned.fan_out, 1, most_chains);
  if (tuned.fan_out && (is(reduce, 8) || is(allgather, 2))) rule.radix = within(*tuned.fan_out, 0, max_ranks);
  // Zero is no limit there, but a default here.
  if (is(alltoall, 4) || is(scatter, 3))
    rule.max_transfers = tuned.max_requests < 1 ? max_ranks : within(tuned.max_requests, 1, max_ranks);
  if (is(broadcast, 2, 3, 4, 5, 6, 7, 8, 9) || is(reduce, 2, 3, 4, 5, 6, 8) || is(allreduce, 5) ||
      is(gather, 3))
    rule.slice_size = within(tuned.segment_size, 0, GiB);
  return rule;
}

std::optional<int> openmpi_id(const OpenMpiCollective& collective, std::string_view word) {
  const auto plain = [](std::string_view name) {
    std::string result = lower_case(name);
    std::ranges::replace(result, '-', '_');
    return result == "bruck_k_fanout" ? "bruck" : result;
  };
  if (const LeadingNumber id(word, 0);
      !word.empty() && id.rest.empty() && id.value >= 0 && id.value <= std::ssize(collective.algorithms))
    return static_cast<int>(id.value);
  if (plain(word) == "ignore") return 0;
  const auto found = std::ranges::find(collective.algorithms, plain(word), plain);
  if (found == collective.algorithms.end()) return std::nullopt;
  return static_cast<int>(found - collective.algorithms.begin()) + 1;
}

std::string openmpi_choices(const OpenMpiCollective& collective) {
  std::string text = "0 (ignore)";
  for (std::size_t i = 0; i < collective.algorithms.size(); ++i)
    text += fmt::format(", {} ({})", i + 1, collective.algorithms[i]);
  return text;
}

RulesFile parse_rules_file(std::string_view text, const std::string& path, std::int64_t max_requests) {
  // A classic file may hold any remark, so only an object or its one required key tells.
  const std::string plain = lower_case(text);
  const auto is_json = [&](std::string_view line) {
    return !line.starts_with('#') && !line.starts_with("//") &&
           (line.starts_with('{') || line.find(R"("collectives")") < line.find('#') ||
            line.find("'collectives'") < line.find('#'));
  };
  return std::ranges::any_of(split(plain, "\r\n"), is_json) ? parse_json_rules(text, path)
                                                            : parse_classic_rules(text, path, max_requests);
}

}  // namespace tutti::core
