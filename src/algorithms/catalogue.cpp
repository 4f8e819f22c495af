// A row for each algorithm: pattern, name, aliases, function, traits, cost, summary, and any restriction.
#include <bit>

#include "algorithms/algorithms.hpp"
#include "algorithms/costs.hpp"
#include "algorithms/registry.hpp"

namespace tutti::core {
namespace {

using namespace costs;  // NOLINT(google-build-using-namespace)

std::string_view two_ranks(int ranks) { return ranks == 2 ? "" : "exactly two ranks"; }
std::string_view even_ranks(int ranks) { return ranks % 2 == 0 ? "" : "an even number of ranks"; }
std::string_view power_of_two(int ranks) {
  return std::has_single_bit(unsigned(ranks)) ? "" : "a number of ranks that is a power of two";
}

constexpr unsigned scales_out = hierarchical | takes_scale_out;

constexpr auto allreduce_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {allreduce, "one_shot", "broadcast allgather_reduce", one_shot_allreduce, flat | sends_whole_vectors,
       cost<each_vector>, "Every rank gets every vector and sums them itself."},
      {allreduce, "two_shot", "nreduce fixed_order", allreduce_of<direct_reduce_scatter, direct_allgather>,
       flat | shares_parts, cost<each_block, each_block>, "Each rank sums one part and gives it to all."},
      {allreduce, "multi_leader", "", multi_leader_allreduce, flat | shares_parts | redundant,
       cost<each_leader, each_leader>, "Every fourth rank sums one part and gives it to all."},
      {allreduce, "linear", "basic_linear", reduce_then_broadcast<linear_reduce, linear_broadcast>, flat,
       cost<each_vector, each_vector>, "The first rank sums for all."},
      {allreduce, "nonoverlapping", "non-overlapping",
       reduce_then_broadcast<binomial_reduce, binomial_broadcast>, ordered, cost<lg_vectors, lg_vectors>,
       "A binomial reduce, then a binomial broadcast."},
      {allreduce, "ring", "clockwise_ring segmented_ring ring_rma",
       allreduce_of<ring_reduce_scatter, ring_allgather>, plain, cost<each_block, each_block>,
       "Each part goes round the ring once to be summed, and once to be shared."},
      {allreduce, "anticlockwise_ring", "",
       allreduce_of<anticlockwise<ring_reduce_scatter>, anticlockwise<ring_allgather>>, redundant,
       cost<each_block, each_block>, "The ring, the other way round."},
      {allreduce, "bidirectional_ring_pair", "",
       allreduce_of<both_ways<ring_reduce_scatter>, both_ways<ring_allgather>>, plain,
       cost<ring_pair, ring_pair>, "Two opposite rings, with half the data each."},
      {allreduce, "meet_in_middle_ring", "",
       allreduce_of<meet_in_middle_reduce_scatter, meet_in_middle_allgather>, plain,
       cost<meet_in_middle, meet_in_middle>, "Each part travels half way round the ring in both directions."},
      {allreduce, "quad_directional_ring", "",
       allreduce_of<on_both_rails<ring_reduce_scatter>, on_both_rails<ring_allgather>>, redundant,
       cost<quad_ring, quad_ring>, "Four rings, on both rails of a ladder and in both directions.",
       even_ranks},
      {allreduce, "recursive_doubling", "", recursive_doubling_allreduce, ordered, cost<doubling>,
       "Partners at doubling distances swap whole vectors."},
      {allreduce, "recursive_exchange", "", recursive_exchange_allreduce, ordered | takes_radix,
       cost<exchange>, "Recursive doubling in teams of `radix` ranks (default 4)."},
      {allreduce, "rabenseifner", "", rabenseifner_allreduce, ordered | takes_radix, cost<rabenseifner>,
       "The vector is halved recursively (or cut in `radix` parts), and joined again."},
      {allreduce, "circulant", "", allreduce_of<circulant_reduce_scatter, circulant_allgather>, plain,
       cost<lg_blocks, lg_blocks>, "The ring's bytes in Rabenseifner's steps, for any number of ranks."},
      {allreduce, "double_tree", "", reduce_then_broadcast<double_tree_reduce, double_tree_broadcast>, plain,
       cost<double_tree, double_tree>,
       "Half the vector goes up and down each of two complementary binary trees."},
      {allreduce, "2d", "", two_d_allreduce, hierarchical, cost<two_d>,
       "Rings within each host, around `two_shot` between hosts."},
      {allreduce, "topo", "hierarchical", topo_allreduce, scales_out | takes_radix, cost<topo<allreduce>>,
       "Direct phases within each host, around `scale_out` (default `ring`) on a lane for each local rank."},
      {allreduce, "nested_one_shot", "", nested_one_shot_allreduce, nested | sends_whole_vectors,
       cost<each_vector>, "Every rank gets every vector and sums them itself."},
      {allreduce, "nested_linear", "", reduce_then_broadcast<nested_linear_reduce, linear_broadcast>, nested,
       cost<each_vector, each_vector>, "The first rank sums for all."},
      {allreduce, "nested_tree", "", nested_tree_allreduce, nested | takes_radix,
       cost<nested_tree, nested_tree>,
       "Sums go up a tree that joins up to `radix` hosts or racks at a time (default 2), and down again."},
      {allreduce, "nested_doubling", "", nested_doubling_allreduce, nested | takes_radix,
       cost<nested_doubling>,
       "Each host sums its own, and teams of up to `radix` hosts (default 2) swap whole vectors."},
      {allreduce, "nested_halving", "", nested_halving_allreduce, nested | takes_radix,
       cost<nested_halving, nested_halving>,
       "The vector is cut within each host, halved recursively (or cut in `radix` parts), and joined again."},
      {allreduce, "nested_two_shot", "", allreduce_of<nested_direct_reduce_scatter, direct_allgather>, nested,
       cost<each_block, each_block>, "Each rank sums one part and gives it to all."},
      {allreduce, "nested_circulant", "", allreduce_of<nested_direct_reduce_scatter, circulant_allgather>,
       nested | takes_rank_map, cost<each_block, lg_blocks>,
       "Each rank sums one part, and a circulant allgather shares them."},
      {allreduce, "nested_ring", "", allreduce_of<nested_topo_reduce_scatter, ring_allgather>,
       nested | takes_rank_map, cost<nested_levels, each_block>,
       "Parts are summed as in `nested_topo`, and go round one ring."},
      {allreduce, "nested_topo", "", nested_topo_allreduce, nested, cost<nested_levels, nested_levels>,
       "Parts are summed within hosts, within racks and between racks, and go back on rings."},
  });
}();

constexpr auto reduce_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {reduce, "linear", "basic_linear", linear_reduce, flat | root_only, cost<each_vector>,
       "The root sums every rank's vector."},
      {reduce, "two_shot", "fixed_order", reduce_of<direct_reduce_scatter>, flat,
       cost<each_block, each_block>, "Each rank sums one part and gives it to the root."},
      {reduce, "chain", "", chain_reduce, takes_radix | radix_counts_chains, cost<chains>,
       "Sums pass along `radix` chains (default 4) to the root."},
      {reduce, "pipeline", "", pipeline_reduce, plain, cost<each_vector>, "The sum passes along one chain."},
      {reduce, "binary", "binary_tree", binary_reduce, plain, cost<binary>, "Sums go up a binary tree."},
      {reduce, "in_order_binary", "in-order_binary", in_order_binary_reduce, ordered, cost<in_order>,
       "Sums go up a binary tree that keeps the ranks' order."},
      {reduce, "binomial", "tree", binomial_reduce, plain, cost<lg_vectors>, "Sums go up a binomial tree."},
      {reduce, "knomial", "", knomial_reduce, takes_radix, cost<knomial>,
       "Sums go up a k-nomial tree (default `radix` 4)."},
      {reduce, "double_tree", "", double_tree_reduce, plain, cost<double_tree>,
       "Half the vector goes up each of two complementary binary trees."},
      {reduce, "rabenseifner", "", rabenseifner_reduce, ordered, cost<rabenseifner_to_root>,
       "The vector is halved recursively, and its parts are gathered along a tree."},
      {reduce, "ring", "", reduce_of<ring_reduce_scatter>, plain, cost<each_block, each_block>,
       "Each part is summed round the ring, and sent to the root."},
      {reduce, "topo", "hierarchical", topo_reduce, scales_out | takes_radix, cost<topo<reduce>>,
       "Direct phases within hosts, around `scale_out` (default `double_tree`) on a lane for each local "
       "rank."},
      {reduce, "nested_linear", "", nested_linear_reduce, nested | root_only, cost<each_vector>,
       "The root sums every rank's vector."},
      {reduce, "nested_tree", "", nested_tree_reduce, nested | takes_radix, cost<nested_tree>,
       "Sums go up a tree that joins up to `radix` hosts or racks at a time (default 2)."},
      {reduce, "nested_halving", "", nested_halving_reduce, nested | takes_radix,
       cost<to_root<nested_halving>>,
       "The vector is halved recursively, and its parts go straight to the root."},
      {reduce, "nested_topo", "", nested_topo_reduce, nested, cost<to_root<nested_levels>>,
       "Parts are summed within hosts, within racks and between racks, and go straight to the root."},
  });
}();

constexpr auto broadcast_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {broadcast, "linear", "basic_linear naive", linear_broadcast, root_only, cost<each_vector>,
       "The root sends to each rank."},
      {broadcast, "chain", "", chain_broadcast, takes_radix | radix_counts_chains, cost<chains>,
       "The root feeds `radix` chains (default 4)."},
      {broadcast, "pipeline", "", pipeline_broadcast, plain, cost<each_vector>,
       "The data passes along one chain."},
      {broadcast, "binary_tree", "binary", binary_broadcast, plain, cost<binary>,
       "The data goes down a binary tree."},
      {broadcast, "split_binary_tree", "", split_binary_broadcast, plain, cost<split_binary>,
       "Each side of a binary tree gets half, and the sides swap."},
      {broadcast, "binomial", "", binomial_broadcast, plain, cost<lg_vectors>,
       "The data goes down a binomial tree."},
      {broadcast, "knomial", "", knomial_broadcast, takes_radix, cost<knomial>,
       "The data goes down a k-nomial tree (default `radix` 4)."},
      {broadcast, "double_tree", "", double_tree_broadcast, plain, cost<double_tree>,
       "Half goes down each of two complementary binary trees."},
      {broadcast, "scatter_allgather", "", scatter_allgather_broadcast, plain, cost<scatter_allgather>,
       "A binomial scatter, then a recursive-doubling allgather."},
      {broadcast, "scatter_allgather_ring", "ring", scatter_ring_broadcast, plain,
       cost<lg_blocks, each_block>, "A binomial scatter, then a ring allgather."},
      {broadcast, "topo", "hierarchical", topo_broadcast, scales_out | takes_radix, cost<topo<broadcast>>,
       "Direct phases within hosts, around `scale_out` (default `ring`) on a lane for each local rank."},
  });
}();

constexpr auto allgather_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {allgather, "one_shot", "naive flat direct_messaging direct-messaging", direct_allgather, plain,
       cost<each_block>, "Each rank sends its block to all."},
      {allgather, "two_proc", "", direct_allgather, redundant, cost<each_block>,
       "`one_shot`, for two ranks only.", two_ranks},
      {allgather, "linear", "default", linear_allgather, plain, cost<each_block, lg_vectors>,
       "The first rank gathers all blocks and broadcasts them."},
      {allgather, "multi_bcast", "", multi_broadcast_allgather, plain, cost<multi_broadcast>,
       "A binomial broadcast from each rank."},
      {allgather, "ring", "clockwise_ring", ring_allgather, plain, cost<each_block>,
       "Each block goes once round the ring."},
      {allgather, "anticlockwise_ring", "", anticlockwise<ring_allgather>, redundant, cost<each_block>,
       "The ring, the other way round."},
      {allgather, "bidirectional_ring_pair", "", both_ways<ring_allgather>, plain, cost<ring_pair>,
       "Two opposite rings, with half of each block."},
      {allgather, "meet_in_middle_ring", "", meet_in_middle_allgather, plain, cost<meet_in_middle>,
       "Each block goes half way round the ring in both directions."},
      {allgather, "quad_directional_ring", "", on_both_rails<ring_allgather>, redundant, cost<quad_ring>,
       "Four rings, on both rails of a ladder and in both directions.", even_ranks},
      {allgather, "neighbor", "", neighbor_allgather, plain, cost<neighbor>,
       "Each rank swaps two blocks with its two neighbours in turn.", even_ranks},
      {allgather, "recursive_doubling", "", recursive_doubling_allgather, plain, cost<lg_blocks>,
       "Partners at doubling distances swap all that they hold.", power_of_two},
      {allgather, "recursive_exchange", "", recursive_exchange_allgather, takes_radix,
       cost<exchange_allgather>, "Recursive doubling in teams of `radix` ranks (default 4)."},
      {allgather, "bruck", "bruck_k_fanout bruck-k-fanout", bruck_allgather, takes_radix, cost<bruck>,
       "What each rank holds doubles in each round, or grows by `radix`."},
      {allgather, "sparbit", "", sparbit_allgather, redundant, cost<lg_blocks>,
       "The distance halves as the data doubles."},
      {allgather, "circulant", "", circulant_allgather, plain, cost<lg_blocks>,
       "The circulant reduce-scatter backwards: no message holds more than half the blocks."},
      {allgather, "topo", "hierarchical", topo_allgather, scales_out | takes_radix, cost<topo<allgather>>,
       "`scale_out` (default `ring`) on a lane for each local rank, then direct sharing within each host."},
  });
}();

constexpr auto reduce_scatter_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {reduce_scatter, "one_shot", "naive fixed_order", direct_reduce_scatter, flat, cost<each_block>,
       "Each block goes straight to its owner."},
      {reduce_scatter, "linear", "basic_linear", reduce_then_scatter<linear_reduce>, flat,
       cost<each_vector, each_block>, "The first rank sums for all, and hands out the blocks."},
      {reduce_scatter, "nonoverlapping", "non-overlapping", reduce_then_scatter<binomial_reduce>, ordered,
       cost<lg_vectors, each_block>, "A binomial reduce, then a linear scatter."},
      {reduce_scatter, "ring", "clockwise_ring", ring_reduce_scatter, plain, cost<each_block>,
       "Each block is summed on its way round the ring."},
      {reduce_scatter, "anticlockwise_ring", "", anticlockwise<ring_reduce_scatter>, redundant,
       cost<each_block>, "The ring, the other way round."},
      {reduce_scatter, "bidirectional_ring_pair", "", both_ways<ring_reduce_scatter>, plain, cost<ring_pair>,
       "Two opposite rings, with half of each block."},
      {reduce_scatter, "meet_in_middle_ring", "", meet_in_middle_reduce_scatter, plain, cost<meet_in_middle>,
       "Each block is summed along two chains that meet at its owner."},
      {reduce_scatter, "quad_directional_ring", "", on_both_rails<ring_reduce_scatter>, redundant,
       cost<quad_ring>, "Four rings, on both rails of a ladder and in both directions.", even_ranks},
      {reduce_scatter, "recursive_halving", "", recursive_halving_reduce_scatter, plain, cost<halving>,
       "Partners at halving distances swap half of what they hold."},
      {reduce_scatter, "recursive_doubling", "", recursive_doubling_reduce_scatter, ordered,
       cost<doubling_reduce_scatter>, "Partners at doubling distances swap nearly the whole vector."},
      {reduce_scatter, "butterfly", "recursive_exchange", butterfly_reduce_scatter, ordered | takes_radix,
       cost<butterfly>, "Partners, or teams of `radix` ranks, at growing distances divide what they hold."},
      {reduce_scatter, "circulant", "", circulant_reduce_scatter, plain, cost<lg_blocks>,
       "The fewest steps and bytes, for any number of ranks."},
      {reduce_scatter, "topo", "hierarchical", topo_reduce_scatter, scales_out | takes_radix,
       cost<topo<reduce_scatter>>,
       "Direct sums within each host, then `scale_out` (default `one_shot`) on a lane for each local rank."},
      {reduce_scatter, "nested_one_shot", "", nested_direct_reduce_scatter, nested, cost<each_block>,
       "Each block goes straight to its owner."},
      {reduce_scatter, "nested_linear", "", reduce_then_scatter<nested_linear_reduce>, nested,
       cost<each_vector, each_block>, "The first rank sums for all, and hands out the blocks."},
      {reduce_scatter, "nested_halving", "", nested_halving_reduce_scatter, nested | takes_radix,
       cost<nested_halving>,
       "Each host sums its own, and teams of up to `radix` hosts (default 2) divide what they hold."},
      {reduce_scatter, "nested_topo", "", nested_topo_reduce_scatter, nested, cost<nested_levels>,
       "Blocks are summed within hosts, within racks and between racks, one message at a time."},
  });
}();

constexpr auto alltoall_rows = [] {
  using enum Pattern;
  using enum Partners;
  using enum Pacing;
  return std::to_array<Algorithm>({
      {alltoall, "linear", "basic_linear simple naive scatter", linear_alltoall, private_counts,
       cost<each_block>, "All messages at once, each rank starting with a different peer."},
      {alltoall, "two_proc", "", linear_alltoall, private_counts | redundant, cost<each_block>,
       "`linear`, for two ranks only.", two_ranks},
      {alltoall, "linear_sync", "", capped_alltoall, private_counts | takes_max_transfers, cost<each_block>,
       "At most `max_transfers` sends (default 4) are in flight."},
      {alltoall, "pairwise", "ring", pairwise_alltoall<ring>, private_counts, cost<each_block>,
       "Step s sends to rank + s: Open MPI's `pairwise`, and STAR-MPI's `ring`, not its `pair`."},
      {alltoall, "ring_light_barrier", "", pairwise_alltoall<ring, light_barrier>, plain,
       cost<each_block, light_barriers>, "`pairwise`, where each receiver invites its next sender."},
      {alltoall, "ring_full_barrier", "ring_mpi_barrier", pairwise_alltoall<ring, full_barrier>, plain,
       cost<each_block, full_barriers>, "`pairwise`, with a barrier between steps."},
      {alltoall, "ring_one_barrier", "", pairwise_alltoall<ring, one_barrier>, plain,
       cost<each_block, signals<lg_vectors>>, "`pairwise`, after a barrier."},
      {alltoall, "pair", "", pairwise_alltoall<pair>, private_counts, cost<each_block>,
       "Step s swaps with rank XOR s.", power_of_two},
      {alltoall, "pair_light_barrier", "", pairwise_alltoall<pair, light_barrier>, plain,
       cost<each_block, light_barriers>, "`pair`, where each receiver invites its next sender.",
       power_of_two},
      {alltoall, "pair_full_barrier", "pair_mpi_barrier", pairwise_alltoall<pair, full_barrier>, plain,
       cost<each_block, full_barriers>, "`pair`, with a barrier between steps.", power_of_two},
      {alltoall, "pair_one_barrier", "", pairwise_alltoall<pair, one_barrier>, plain,
       cost<each_block, signals<lg_vectors>>, "`pair`, after a barrier.", power_of_two},
      {alltoall, "bruck", "modified_bruck", bruck_alltoall, even_counts | takes_radix, cost<bruck_forwarding>,
       "Blocks travel together, a hop for each digit of their distance (default `radix` 2)."},
      {alltoall, "topo", "hierarchical", topo_alltoall, scales_out | takes_radix | takes_max_transfers,
       cost<topo<alltoall>>,
       "Each host bundles its blocks by receiver, and `scale_out` (default `linear`) moves the bundles."},
  });
}();

constexpr auto other_rows = [] {
  using enum Pattern;
  return std::to_array<Algorithm>({
      {gather, "linear", "basic_linear", linear_gather, private_counts | root_only, cost<each_block>,
       "Each rank sends its block to the root."},
      {gather, "linear_sync", "", linear_sync_gather, plain, cost<called_in_turn>,
       "The root calls on the ranks in turn."},
      {gather, "binomial", "", binomial_gather, plain, cost<lg_blocks>, "Blocks go up a binomial tree."},
      {scatter, "linear", "basic_linear", linear_scatter, private_counts | root_only, cost<each_block>,
       "The root sends each rank its block."},
      {scatter, "linear_nb", "", capped_scatter, private_counts | takes_max_transfers, cost<each_block>,
       "At most `max_transfers` sends (default 4) are in flight."},
      {scatter, "binomial", "", binomial_scatter, plain, cost<lg_blocks>, "Blocks go down a binomial tree."},
      {scan, "linear", "", linear_scan, ordered, cost<each_vector>, "The sum passes along the ranks."},
      {scan, "recursive_doubling", "", recursive_doubling_scan, ordered, cost<lg_vectors>,
       "Each rank's sum reaches twice as far back in each round."},
      {exscan, "linear", "", linear_exscan, ordered, cost<each_vector>, "The sum passes along the ranks."},
      {exscan, "recursive_doubling", "", recursive_doubling_exscan, ordered, cost<lg_vectors>,
       "Each rank's sum reaches twice as far back in each round."},
      {barrier, "linear", "", linear_barrier, plain, cost<signals<each_vector>, signals<each_vector>>,
       "All report to the first rank, which releases them."},
      {barrier, "two_proc", "", dissemination_barrier, redundant, cost<signals<lg_vectors>>,
       "`dissemination`, for two ranks only.", two_ranks},
      {barrier, "dissemination", "bruck ring", dissemination_barrier, plain, cost<signals<lg_vectors>>,
       "Signals go doubling distances round the circle; oneCCL calls this `ring`."},
      {barrier, "recursive_doubling", "", recursive_doubling_barrier, plain, cost<signals<doubling>>,
       "Partners at doubling distances swap signals."},
      {barrier, "tree", "", tree_barrier, plain, cost<signals<lg_vectors>, signals<lg_vectors>>,
       "Signals go up a binomial tree, and down again."},
      {barrier, "double_ring", "", double_ring_barrier, plain, cost<token_ring, token_ring>,
       "A token goes twice round the ring."},
      {barrier, "topo", "hierarchical", topo_barrier, scales_out, cost<topo<barrier>>,
       "One rank of each host joins `scale_out` (default `dissemination`) for the others."},
  });
}();

template <std::size_t... sizes>
constexpr auto joined(const std::array<Algorithm, sizes>&... parts) {
  std::array<Algorithm, (sizes + ...)> all{};
  auto end = all.begin();
  ((end = std::ranges::copy(parts, end).out), ...);
  return all;
}

}  // namespace

std::span<const Algorithm> all_algorithms() {
  static constexpr auto table = joined(allreduce_rows, reduce_rows, broadcast_rows, allgather_rows,
                                       reduce_scatter_rows, alltoall_rows, other_rows);
  return table;
}

}  // namespace tutti::core
