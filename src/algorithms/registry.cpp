#include "algorithms/registry.hpp"

#include <algorithm>

#include "algorithms/lanes.hpp"
#include "base/error.hpp"

namespace tutti::core {
namespace {

bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::string_view first = words.substr(0, words.find(' '));
    if (first == word) return true;
    words.remove_prefix(std::min(first.size() + 1, words.size()));
  }
  return false;
}

/// oneCCL's, where it has one.
std::string_view default_scale_out(Pattern pattern) {
  if (pattern == Pattern::reduce) return "double_tree";
  return is_one_of(pattern, Pattern::alltoall, Pattern::reduce_scatter) ? "naive" : "ring";
}

}  // namespace

const Algorithm* find_algorithm(Pattern pattern, std::string_view name) {
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.pattern == pattern && (algorithm.name == name || has_word(algorithm.aliases, name)))
      return &algorithm;
  }
  return nullptr;
}

const Algorithm* scale_out_of(Pattern pattern, const Parameters& parameters) {
  return find_algorithm(pattern,
                        parameters.scale_out.empty() ? default_scale_out(pattern) : parameters.scale_out);
}

std::string scale_out_needs(const Algorithm& algorithm, const Layout& layout, const Parameters& parameters) {
  if (!algorithm.is(takes_scale_out)) return {};
  const Algorithm* between = scale_out_of(algorithm.pattern, parameters);
  if (between == nullptr)
    return fmt::format("a known scale-out algorithm, which '{}' is not", parameters.scale_out);
  if (between->is(hierarchical))
    return fmt::format("a scale-out algorithm other than {}, which is itself hierarchical", between->name);
  if (layout.hosts() == 1) return {};
  if (between->needs != nullptr && !between->needs(layout.hosts()).empty()) {
    return fmt::format("a scale-out algorithm that can serve {} hosts, and {} needs {}", layout.hosts(),
                       between->name, between->needs(layout.hosts()));
  }
  if (between->is(even_counts) && !Lanes(Group::all(layout.ranks(), 0), layout, Level::host).even())
    return fmt::format("equally many ranks on each host, to scale out with {}", between->name);
  return {};
}

Schedule write_schedule(const Algorithm& algorithm, const Role& role, const Layout& layout,
                        const Parameters& parameters, std::span<const Rank> order,
                        std::shared_ptr<const SumOrder> sum_order) {
  if (const std::string needs = scale_out_needs(algorithm, layout, parameters); !needs.empty())
    fail(Status::argument, "{} needs {}", algorithm.name, needs);
  Schedule s(role, layout, parameters, std::move(sum_order));
  const Group g =
      order.empty() ? Group::all(role.ranks, role.rank) : Group({order.begin(), order.end()}, role.rank);
  const Block whole({0, 0});
  const Blocks shares([](Rank rank) { return Block({0, rank}); });
  const Blocks incoming([&](Rank rank) { return Block({0, role.ranks + rank}); });
  std::visit(
      [&](auto body) {
        const auto call_if_it_fits = [&](const auto&... arguments) {
          if constexpr (std::is_invocable_v<decltype(body), Schedule&, Group, decltype(arguments)...>)
            body(s, g, arguments...);
        };
        call_if_it_fits();
        call_if_it_fits(whole);
        call_if_it_fits(whole, role.root);
        call_if_it_fits(shares);
        call_if_it_fits(shares, role.root);
        call_if_it_fits(shares, incoming);
      },
      algorithm.body);
  return s;
}

}  // namespace tutti::core
