// How this MPI pairs several edges between the same two ranks.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

enum class EdgeOrder : std::uint8_t {
  untried,
  as_listed,
  by_direction,  ///< What is sent up a dimension is received from below, as the standard has said since
                 ///< MPI 4.
  reversed,
  unknown,
};

/// MPIs differ in this, even between their own functions, and a program's results must stay as they are. So
/// the function is tried once on a rank that is its own neighbour. Local.
EdgeOrder edge_order_of(const Entry& entry, bool is_cartesian);

}  // namespace tutti::mpi
