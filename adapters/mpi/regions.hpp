// Reads the buffers, counts and datatypes among a call's arguments.
#pragma once

#include "translation.hpp"

namespace tutti::mpi {

/// A region's size is negative if MPI would refuse it.
class RegionReader {
 public:
  /// It notes the derived types in `translation`.
  RegionReader(const Invocation& call, Translation& translation) : call_(call), translation_(translation) {}

  /// From the three arguments at `first`: the buffer, the count of each block, and the type.
  [[nodiscard]] Region whole(int first, bool sends, int blocks = 1) const;
  /// From the four arguments at `first`: the buffer, counts, displacements, and type or types.
  void blocks(std::vector<Region>& regions, int count, int first, bool sends) const;

 private:
  [[nodiscard]] Datatype type_of(Word word, bool sends) const;

  const Invocation& call_;
  Translation& translation_;
};

}  // namespace tutti::mpi
