#include "algorithms/cases.hpp"

#include <fmt/format.h>

#include <bit>

#include "explain/counting.hpp"

namespace tutti::testing {

using namespace core;

std::string Case::text() const {
  std::string places;
  for (Rank rank = 0; rank < std::min(layout.ranks(), 24); ++rank) {
    places += fmt::format(" {}.{}.{}.{}", layout.host_of(rank), layout.domain_of(rank, Level::socket),
                          layout.domain_of(rank, Level::numa), layout.domain_of(rank, Level::cache));
  }
  return fmt::format(
      "{}: {} ranks, root {}, radix {}, max_transfers {}, scale_out '{}', in place {}, layout{}",
      title_of(*spec.algorithm), layout.ranks(), spec.root, spec.parameters.radix,
      spec.parameters.max_transfers, spec.parameters.scale_out, spec.in_place, places);
}

std::string title_of(const Algorithm& algorithm) {
  return fmt::format("{}_{}", name_of(plain_operation(algorithm.pattern)), algorithm.name);
}

bool serves(const Algorithm& algorithm, int ranks) {
  return algorithm.needs == nullptr || algorithm.needs(ranks).empty();
}

std::vector<Operation> operations_of(const Algorithm& algorithm) {
  std::vector<Operation> operations;
  for (std::size_t index = 0; index < collective_count; ++index) {
    const auto operation = static_cast<Operation>(index);
    if (pattern_of(operation) != algorithm.pattern) continue;
    if (operation != plain_operation(algorithm.pattern) && algorithm.is(even_counts)) continue;
    if (!has_private_counts(operation) || algorithm.is(private_counts)) operations.push_back(operation);
  }
  return operations;
}

std::vector<Layout> layouts_of(int ranks) {
  const auto labelled = [&](auto labels_of) {
    std::vector<Layout::Labels> labels(ranks);
    for (Rank rank = 0; rank < ranks; ++rank) labels[rank] = labels_of(rank);
    return Layout(labels);
  };
  using Labels = Layout::Labels;
  return {Layout::even(ranks, ranks),
          Layout::even(ranks, 1),
          Layout::even(ranks, ranks > 64 ? 12 : 4),
          labelled([](Rank r) {
            return Labels{r % 3, 0, 0};
          }),
          labelled([](Rank r) {
            return Labels{static_cast<int>(std::bit_width(unsigned(r % 32))) + r / 32 * 6, 0, 0};
          }),
          labelled([](Rank r) {
            return Labels{r / 8, 0, r / 4, r / 2};
          }),
          labelled([](Rank r) {
            return Labels{r % 2, r % 11 / 8, r % 7 / 5, r % 5 / 2};
          })};
}

std::vector<Parameters> parameters_of(const Algorithm& algorithm) {
  std::vector<Parameters> spread{{}};
  if (algorithm.is(takes_scale_out)) {
    for (const Algorithm& between : all_algorithms()) {
      if (between.pattern != algorithm.pattern || between.is(hierarchical)) continue;
      for (Parameters parameters : parameters_of(between)) {
        parameters.scale_out = between.name;
        if (is_one_of(parameters.radix + parameters.max_transfers, 0, 3)) spread.push_back(parameters);
      }
    }
    return spread;
  }
  for (const int value : {1, 2, 3, 8, 1000}) {
    if (algorithm.is(takes_radix)) spread.push_back({.radix = value});
    if (algorithm.is(takes_max_transfers)) spread.push_back({.max_transfers = value});
  }
  return spread;
}

Cost counted_cost(const Traffic& traffic, int links) {
  const cli::Counted counted = cli::count(traffic, links);
  const Role& role = traffic.flow(0).role;
  return {counted.steps, counted.shares / (has_blocks(role.pattern) ? role.ranks : 1), links};
}

}  // namespace tutti::testing
