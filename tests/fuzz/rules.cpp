// The ranges that force algorithms, and the choices that follow from them.
#include "fuzz/target.hpp"
#include "select/select.hpp"
#include "settings/settings.hpp"

namespace tutti::fuzz {
namespace {

void check_choice(const Settings& settings, Operation operation, std::uint64_t bytes, int hosts) {
  std::string_view wanted = "auto";
  for (const Rule& rule : settings.rules.at(index_of(operation))) {
    if (rule.smallest <= bytes && bytes <= rule.largest) wanted = rule.algorithm;
  }
  const Problem problem{.operation = operation, .bytes = bytes, .where = {Layout::even(2 * hosts, 2)}};
  accepts([&] {
    const Choice choice = choose(problem, settings);
    require(choice.slice_bytes > 0 && choice.slices_in_flight > 0, "a choice can run");
    require(wanted == "auto" || choice.algorithm == find_algorithm(pattern_of(operation), wanted),
            "the last range that holds the size decides");
  });
}

/// Two bytes for the operation and the hosts, a line of ranges, and one for between hosts.
void fuzz_rules(std::string_view bytes) {
  static const Settings standard;
  const std::string text = without_slashes(bytes);
  Input input(text);
  const auto operation = static_cast<Operation>(input.number() % collective_count);
  const int hosts = 1 + input.number() % 8;
  std::string given = fmt::format("{}={}", name_of(operation), input.line());
  if (!input.empty()) given += fmt::format("\n{}_scale_out={}", name_of(operation), input.line());
  accepts([&] {
    const Settings settings = standard.with(given);
    check_rules(settings, {});
    constexpr std::uint64_t largest_call = std::uint64_t{1} << 48;
    for (const Rule& rule : settings.rules.at(index_of(operation))) {
      require(rule.smallest <= rule.largest, "a range is in order");
      for (const std::uint64_t size : {rule.smallest, rule.largest, rule.largest + 1})
        check_choice(settings, operation, std::min(size, largest_call), hosts);
    }
  });
}

Seeds rule_seeds() {
  const auto start = [](Operation operation) { return bytes_of(operation) + '\3'; };
  Seeds seeds{start(Operation::allreduce) + "RING : 0 - 1.5KiB; auto:1K-4G;topo:64k-MAX\nring:0-1M",
              start(Operation::broadcast) + "3", start(Operation::scan) + "rign:9-1"};
  for (const Algorithm& algorithm : all_algorithms())
    seeds.push_back(start(plain_operation(algorithm.pattern)) + std::string(algorithm.name) + ":8-64K");
  return seeds;
}

const Target rules_target("rules", fuzz_rules, rule_seeds);

}  // namespace
}  // namespace tutti::fuzz
