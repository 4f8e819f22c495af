#include "algorithms/registry.hpp"

#include <algorithm>

#include "algorithms/algorithms.hpp"

namespace tutti::core {

std::span<const Algorithm> all_algorithms() {
  using enum Pattern;
  static constexpr auto table = std::to_array<Algorithm>({
      {allreduce, "one_shot", "", one_shot_allreduce, flat},
      {allreduce, "two_shot", "", two_shot_allreduce, flat},
      {allreduce, "linear", "", linear_allreduce, flat},
      {allreduce, "ring", "", ring_allreduce, plain},
      {allreduce, "recursive_doubling", "", recursive_doubling_allreduce, ordered},
      {reduce, "linear", "", linear_reduce, flat},
      {reduce, "two_shot", "", two_shot_reduce, flat},
      {reduce, "binomial", "", binomial_reduce, plain},
      {broadcast, "linear", "", linear_broadcast, plain},
      {broadcast, "binomial", "", binomial_broadcast, plain},
      {allgather, "one_shot", "", direct_allgather, plain},
      {allgather, "ring", "", ring_allgather, plain},
      {reduce_scatter, "one_shot", "", direct_reduce_scatter, flat},
      {reduce_scatter, "ring", "", ring_reduce_scatter, plain},
      {alltoall, "linear", "", linear_alltoall, private_counts},
      {alltoall, "pairwise", "", pairwise_alltoall, private_counts},
      {gather, "linear", "", linear_gather, private_counts},
      {scatter, "linear", "", linear_scatter, private_counts},
      {scan, "linear", "", linear_scan, ordered},
      {scan, "recursive_doubling", "", recursive_doubling_scan, ordered},
      {exscan, "linear", "", linear_exscan, ordered},
      {exscan, "recursive_doubling", "", recursive_doubling_exscan, ordered},
      {barrier, "linear", "", linear_barrier, plain},
      {barrier, "dissemination", "", dissemination_barrier, plain},
  });
  return table;
}

const Algorithm* find_algorithm(Pattern pattern, std::string_view name) {
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.pattern == pattern && algorithm.name == name) return &algorithm;
  }
  return nullptr;
}

Schedule write_schedule(const Algorithm& algorithm, const Role& role, const Layout& layout,
                        const Parameters& parameters) {
  Schedule s(role, layout, parameters);
  const Group g = Group::all(role.ranks, role.rank);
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
