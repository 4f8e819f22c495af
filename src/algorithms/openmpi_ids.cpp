#include "algorithms/openmpi_ids.hpp"

namespace tutti::core {

std::span<const OpenMpiCollective> openmpi_collectives() {
  using enum Operation;
  static const auto table = std::to_array<OpenMpiCollective>({
      {"allgather",
       allgather,
       {"linear", "bruck", "recursive_doubling", "ring", "neighbor", "two_proc", "sparbit",
        "direct-messaging"}},
      {"allgatherv", allgatherv, {"default", "bruck", "ring", "neighbor", "two_proc", "sparbit"}},
      {"allreduce",
       allreduce,
       {"basic_linear", "nonoverlapping", "recursive_doubling", "ring", "segmented_ring", "rabenseifner",
        "allgather_reduce"}},
      {"alltoall", alltoall, {"linear", "pairwise", "modified_bruck", "linear_sync", "two_proc"}},
      {"alltoallv", alltoallv, {"basic_linear", "pairwise"}},
      {"barrier", barrier, {"linear", "double_ring", "recursive_doubling", "bruck", "two_proc", "tree"}},
      {"bcast",
       broadcast,
       {"basic_linear", "chain", "pipeline", "split_binary_tree", "binary_tree", "binomial", "knomial",
        "scatter_allgather", "scatter_allgather_ring"}},
      {"exscan", exscan, {"linear", "recursive_doubling"}},
      {"gather", gather, {"basic_linear", "binomial", "linear_sync"}},
      {"reduce",
       reduce,
       {"linear", "chain", "pipeline", "binary", "binomial", "in-order_binary", "rabenseifner", "knomial"}},
      {"reduce_scatter", reduce_scatterv, {"non-overlapping", "recursive_halving", "ring", "butterfly"}},
      {"reduce_scatter_block",
       reduce_scatter,
       {"basic_linear", "recursive_doubling", "recursive_halving", "butterfly"}},
      {"scan", scan, {"linear", "recursive_doubling"}},
      {"scatter", scatter, {"basic_linear", "binomial", "linear_nb"}},
  });
  return table;
}

const Algorithm* openmpi_algorithm(std::string_view collective, int id) {
  for (const OpenMpiCollective& known : openmpi_collectives()) {
    if (known.name == collective && id >= 1 && id <= std::ssize(known.algorithms))
      return find_algorithm(pattern_of(known.operation), known.algorithms[id - 1]);
  }
  return nullptr;
}

}  // namespace tutti::core
