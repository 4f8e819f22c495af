// The table of tutti.h as a model: what each rank's buffers hold, and where each output comes from.
#pragma once

#include <tutti/tutti.h>

#include <cstdint>
#include <vector>

namespace tutti::testing {

std::vector<tutti_operation> all_collectives();
bool is_reduction(tutti_operation operation);
bool is_rooted(tutti_operation operation);
/// Whether it takes a count per rank.
bool is_uneven(tutti_operation operation);

/// All that is equal on the ranks of a group.
struct Shape {
  tutti_operation operation;
  int size;
  int root;
  std::uint64_t count;  ///< Uneven operations draw their counts, zeros among them, from 0 to about this.
  bool in_place;
  bool gaps;  ///< Uneven blocks lie apart and out of order.
};

/// One rank's send or receive buffer, in elements.
struct Side {
  bool used = true;
  std::uint64_t length = 0;
  std::vector<std::uint64_t> counts{};   ///< Empty unless it holds a block per rank.
  std::vector<std::uint64_t> offsets{};  ///< Likewise.
  std::uint64_t start = 0;               ///< In place: where it lies in the one buffer.
};

struct Layout {
  std::uint64_t count = 0;
  Side send;
  Side receive;
};

Layout layout_of(const Shape& shape, int rank);

/// `count` elements at `to` of the output stem from those at `from` of the inputs of ranks `first` onwards.
struct Origin {
  std::uint64_t to;
  std::uint64_t count;
  std::uint64_t from;
  int first;
  int ranks;  ///< Zero: the elements are zeros.
};

/// Elements of the output that no origin covers must be left alone.
std::vector<Origin> origins_of(const Shape& shape, int rank);

}  // namespace tutti::testing
