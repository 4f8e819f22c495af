#include "topology.hpp"

namespace tutti::mpi {

Topology read_topology(Handle comm) {
  int kind = undefined;
  int in = 0;
  int out = 0;
  pmpi.Topo_test(comm, &kind);
  Topology topology{kind != undefined, kind == pmpi.cart};
  if (kind == pmpi.cart) {
    pmpi.Cartdim_get(comm, &in);
    for (int dimension = 0; dimension < in; ++dimension) {
      std::array<int, 2> pair{};
      pmpi.Cart_shift(comm, dimension, 1, pair.data(), &pair[1]);
      topology.sources.insert(topology.sources.end(), pair.begin(), pair.end());
    }
    topology.destinations = topology.sources;
  } else if (int rank = 0; kind == pmpi.graph) {
    pmpi.Comm_rank(comm, &rank);
    pmpi.Graph_neighbors_count(comm, rank, &in);
    topology.sources.resize(in);
    if (in > 0) pmpi.Graph_neighbors(comm, rank, in, topology.sources.data());
    topology.destinations = topology.sources;
  } else if (int is_weighted = 0; kind == pmpi.dist_graph) {
    pmpi.Dist_graph_neighbors_count(comm, &in, &out, &is_weighted);
    // MPI refuses null arrays, even for no neighbours.
    topology.sources.resize(in + 1);
    topology.destinations.resize(out + 1);
    std::vector<int> weights(in + out + 2);
    pmpi.Dist_graph_neighbors(comm, in, topology.sources.data(), weights.data(), out,
                              topology.destinations.data(), &weights[in + 1]);
    topology.sources.pop_back();
    topology.destinations.pop_back();
  }
  return topology;
}

}  // namespace tutti::mpi
