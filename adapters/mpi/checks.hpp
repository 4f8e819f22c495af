// Which calls the MPI refuses. tutti must pass on just those: other ranks may be valid, and in tutti's call.
//
// The rules are those of Open MPI's ompi/mpi/c and of MPICH's bindings. Both can be built or run without
// them.
#pragma once

#include "invocation.hpp"

namespace tutti::mpi {

struct Checks {
  /// Tries bad calls on `pmpi.alone`.
  void learn();

  /// Whether it refuses a datatype that has not been committed, on that side of a call that moves data.
  [[nodiscard]] static bool needs_commit(const Invocation& call, bool sends);
  /// Whether it refuses a null datatype even for no elements.
  [[nodiscard]] bool needs_type_for_nothing(Call kind) const {
    return arguments && (pmpi.vendor == Vendor::openmpi || !has_types(kind));
  }
  /// Whether it refuses this reduction of so many elements, if a rank with a result gives one buffer twice.
  [[nodiscard]] bool refuses_alias(Call kind, std::int64_t count) const;
  /// For a call that moves data, on a rank that has both sides: whether they are one in a way that it
  /// refuses.
  [[nodiscard]] bool refuses_alias(const Invocation& call, int rank) const;

  bool arguments = false;      ///< It checks them at all.
  bool aliases = false;        ///< It looks for one buffer given twice, in every collective.
  bool exscan_output = false;  ///< It wants a receive buffer even of rank 0.
};

inline constinit Checks checks;

}  // namespace tutti::mpi
