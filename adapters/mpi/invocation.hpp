// A call of the program's to one of MPI's collectives, kept as it came, so that it can go on to MPI
// unchanged.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "library.hpp"

namespace tutti::mpi {

// clang-format off
/// The name, the number of arguments, and which of them are counts (c) or arrays of counts or displacements (A).
#define TUTTI_BLOCKING_CALLS(X)            \
  X(Bcast, 5, ".c...")                     \
  X(Gather, 8, ".c..c...")                 \
  X(Gatherv, 9, ".c..AA...")               \
  X(Scatter, 8, ".c..c...")                \
  X(Scatterv, 9, ".AA..c...")              \
  X(Allgather, 7, ".c..c..")               \
  X(Allgatherv, 8, ".c..AA..")             \
  X(Alltoall, 7, ".c..c..")                \
  X(Alltoallv, 9, ".AA..AA..")             \
  X(Alltoallw, 9, ".AA..AA..")             \
  X(Reduce, 7, "..c....")                  \
  X(Allreduce, 6, "..c...")                \
  X(Reduce_scatter, 6, "..A...")           \
  X(Reduce_scatter_block, 6, "..c...")     \
  X(Scan, 6, "..c...")                     \
  X(Exscan, 6, "..c...")

/// These are only counted for the report.
#define TUTTI_OTHER_CALLS(X)                                                                              \
  X(Ibarrier, 2) X(Ibcast, 6) X(Igather, 9) X(Igatherv, 10) X(Iscatter, 9) X(Iscatterv, 10)               \
  X(Iallgather, 8) X(Iallgatherv, 9) X(Ialltoall, 8) X(Ialltoallv, 10) X(Ialltoallw, 10) X(Ireduce, 8)    \
  X(Iallreduce, 7) X(Ireduce_scatter, 7) X(Ireduce_scatter_block, 7) X(Iscan, 7) X(Iexscan, 7)            \
  X(Neighbor_allgather, 7) X(Neighbor_allgatherv, 8) X(Neighbor_alltoall, 7) X(Neighbor_alltoallv, 9)     \
  X(Neighbor_alltoallw, 9)

/// These make a communicator, which is their last argument, and wait for all of its ranks.
#define TUTTI_CONSTRUCTORS(X)                                                                             \
  X(Comm_dup, 2) X(Comm_dup_with_info, 3) X(Comm_create, 3) X(Comm_create_group, 4) X(Comm_split, 4)      \
  X(Comm_split_type, 5) X(Intercomm_merge, 3) X(Cart_create, 6) X(Cart_sub, 3) X(Graph_create, 6)         \
  X(Dist_graph_create, 9) X(Dist_graph_create_adjacent, 10)

#define TUTTI_ENUMERATE(name, ...) name,
#define TUTTI_SPELL(name, ...) "MPI_" #name,
enum class Call : std::uint8_t {
  Barrier, TUTTI_BLOCKING_CALLS(TUTTI_ENUMERATE) TUTTI_OTHER_CALLS(TUTTI_ENUMERATE)
  TUTTI_CONSTRUCTORS(TUTTI_ENUMERATE) Init, Init_thread, Comm_free, Comm_disconnect
};
inline constexpr std::array call_names{
  "MPI_Barrier", TUTTI_BLOCKING_CALLS(TUTTI_SPELL) TUTTI_OTHER_CALLS(TUTTI_SPELL)
  TUTTI_CONSTRUCTORS(TUTTI_SPELL) "MPI_Init", "MPI_Init_thread", "MPI_Comm_free", "MPI_Comm_disconnect"
};
#undef TUTTI_ENUMERATE
#undef TUTTI_SPELL
// clang-format on

inline constexpr std::size_t blocking_calls = static_cast<std::size_t>(Call::Exscan) + 1;

inline const char* name_of(Call call) { return call_names[static_cast<std::size_t>(call)]; }

/// Where the arguments of a gather, scatter, allgather or alltoall start.
struct Sides {
  int own;  ///< The side with the rank's own block.
  int all;  ///< The side with a block for each rank.
  bool has_counts;
};

constexpr Sides sides_of(Call kind) {
  if (kind == Call::Scatter) return {3, 0, false};
  if (kind == Call::Scatterv) return {4, 0, true};
  return {0, 3, kind == Call::Gatherv || kind == Call::Allgatherv};
}

/// One exported function.
struct Entry {
  Call call;
  const char* name;
  bool large = false;  ///< Its counts have 64 bits.
  std::string_view counts{};
  mutable std::atomic<void*> next = nullptr;  ///< The definition that it hides.
};

struct Invocation {
  /// Hands it to the underlying MPI.
  [[nodiscard]] int pass() const {
    void* next = entry.next.load(std::memory_order_acquire);
    return next != nullptr ? apply(next) : pass_first();
  }

  /// The first arguments, for a structured binding.
  template <std::size_t count>
  [[nodiscard]] std::array<Word, count> first() const {
    std::array<Word, count> some;
    for (std::size_t i = 0; i < count; ++i) some[i] = words[i];
    return some;
  }
  [[nodiscard]] std::int64_t count(Word word) const {
    return entry.large ? static_cast<std::int64_t>(word) : static_cast<int>(word);
  }
  [[nodiscard]] std::int64_t count_in(Word array, int index) const {
    return entry.large ? reinterpret_cast<const std::int64_t*>(array)[index]
                       : reinterpret_cast<const int*>(array)[index];
  }

  const Entry& entry;
  std::array<Word, 10> words;

 private:
  /// A function that takes fewer arguments leaves the rest alone.
  [[nodiscard]] int apply(void* function) const {
    const auto [a, b, c, d, e, f, g, h, i, j] = words;
    using Function = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
    return reinterpret_cast<Function*>(function)(a, b, c, d, e, f, g, h, i, j);
  }
  [[nodiscard]] int pass_first() const;
  [[nodiscard]] int pass_narrowed() const;
};

}  // namespace tutti::mpi
