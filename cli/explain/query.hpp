// The call that `tutti explain` is asked about.
#pragma once

#include <optional>

#include "algorithms/flow_spec.hpp"
#include "explain/cluster.hpp"
#include "select/select.hpp"

namespace tutti::cli {

struct Query {
  core::Operation operation = core::Operation::allreduce;
  core::Type type = core::Type::float32;
  std::uint64_t bytes = 0;  ///< Of the whole vector. Operations with counts are taken to have even ones.
  Cluster cluster;
  std::vector<int> racks;  ///< The cluster's, by host.
  core::Grouping grouping;
  core::Rank root = 0;
  core::Settings settings;

  /// As rank 0's group sees it, on hosts with a core for each rank.
  [[nodiscard]] core::Problem problem() const;
  [[nodiscard]] core::FlowSpec spec(const core::Choice& choice) const;
  [[nodiscard]] double share_bytes() const;
  /// "allreduce of 1 MiB on 8 ranks"
  [[nodiscard]] std::string text() const;

  /// The memory that the traffic would take; nothing if it is too large to build.
  [[nodiscard]] std::optional<std::size_t> footprint(const core::Choice& choice) const;
};

/// The most memory that traffics may take at once.
inline constexpr std::size_t traffic_budget = 1536 * core::MiB;

}  // namespace tutti::cli
