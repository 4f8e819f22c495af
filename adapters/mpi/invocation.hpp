// A call of the program's to one of MPI's functions, kept as it came, so that it can go on to MPI
// unchanged.
#pragma once

#include <array>
#include <atomic>
#include <string_view>

#include "library.hpp"

namespace tutti::mpi {

// clang-format off
/// The name, as it is and in lower case; the numbers of arguments of the blocking, non-blocking and persistent
/// forms; and which are counts (c) or arrays of counts or displacements (A). The last of those is the
/// communicator.
#define TUTTI_COLLECTIVES(X)                                         \
  X(Bcast, bcast, 5, 6, 7, ".c...")                                  \
  X(Gather, gather, 8, 9, 10, ".c..c...")                            \
  X(Gatherv, gatherv, 9, 10, 11, ".c..AA...")                        \
  X(Scatter, scatter, 8, 9, 10, ".c..c...")                          \
  X(Scatterv, scatterv, 9, 10, 11, ".AA..c...")                      \
  X(Allgather, allgather, 7, 8, 9, ".c..c..")                        \
  X(Allgatherv, allgatherv, 8, 9, 10, ".c..AA..")                    \
  X(Alltoall, alltoall, 7, 8, 9, ".c..c..")                          \
  X(Alltoallv, alltoallv, 9, 10, 11, ".AA..AA..")                    \
  X(Alltoallw, alltoallw, 9, 10, 11, ".AA..AA..")                    \
  X(Neighbor_allgather, neighbor_allgather, 7, 8, 9, ".c..c..")      \
  X(Neighbor_allgatherv, neighbor_allgatherv, 8, 9, 10, ".c..AA..")  \
  X(Neighbor_alltoall, neighbor_alltoall, 7, 8, 9, ".c..c..")        \
  X(Neighbor_alltoallv, neighbor_alltoallv, 9, 10, 11, ".AA..AA..")  \
  X(Neighbor_alltoallw, neighbor_alltoallw, 9, 10, 11, ".A...A...")  \
  X(Reduce, reduce, 7, 8, 9, "..c....")                              \
  X(Allreduce, allreduce, 6, 7, 8, "..c...")                         \
  X(Reduce_scatter, reduce_scatter, 6, 7, 8, "..A...")               \
  X(Reduce_scatter_block, reduce_scatter_block, 6, 7, 8, "..c...")   \
  X(Scan, scan, 6, 7, 8, "..c...")                                   \
  X(Exscan, exscan, 6, 7, 8, "..c...")

/// These look for the end of requests.
#define TUTTI_COMPLETIONS(X)                                                                              \
  X(Wait, 2) X(Test, 3) X(Request_get_status, 3) X(Waitall, 3) X(Testall, 4) X(Request_get_status_all, 4) \
  X(Waitany, 4) X(Testany, 5) X(Request_get_status_any, 5)                                                \
  X(Waitsome, 5) X(Testsome, 5) X(Request_get_status_some, 5)

/// These make a communicator, which is their last argument, and wait for all of its ranks.
#define TUTTI_CONSTRUCTORS(X)                                                                             \
  X(Comm_dup, 2) X(Comm_dup_with_info, 3) X(Comm_create, 3) X(Comm_create_group, 4) X(Comm_split, 4)      \
  X(Comm_split_type, 5) X(Intercomm_merge, 3) X(Cart_create, 6) X(Cart_sub, 3) X(Graph_create, 6)         \
  X(Dist_graph_create, 9) X(Dist_graph_create_adjacent, 10)

#define TUTTI_ENUMERATE(name, ...) name,
enum class Call : std::uint8_t {
  Barrier, TUTTI_COLLECTIVES(TUTTI_ENUMERATE) TUTTI_COMPLETIONS(TUTTI_ENUMERATE) TUTTI_CONSTRUCTORS(TUTTI_ENUMERATE)
  Comm_create_from_group, Init, Init_thread, Session_init, Session_finalize, Comm_free, Comm_disconnect,
  Start, Startall, Request_free, Cancel, Type_free, Op_free
};
#undef TUTTI_ENUMERATE

enum class Style : std::uint8_t { blocking, nonblocking, persistent };

#define TUTTI_SPELL(name, lower, ...) {"MPI_" #name, "MPI_I" #lower, "MPI_" #name "_init"},
/// By call, then by style.
inline constexpr auto collective_names = std::to_array<std::array<const char*, 3>>({
  TUTTI_SPELL(Barrier, barrier, 1) TUTTI_COLLECTIVES(TUTTI_SPELL)
});
#undef TUTTI_SPELL
// clang-format on

inline constexpr std::size_t collective_count = collective_names.size();

constexpr bool is_reduction(Call kind) { return kind >= Call::Reduce; }
constexpr bool is_among_neighbours(Call kind) {
  return kind >= Call::Neighbor_allgather && kind <= Call::Neighbor_alltoallw;
}
/// Whether each block has a datatype of its own, and a displacement in bytes.
constexpr bool has_types(Call kind) { return kind == Call::Alltoallw || kind == Call::Neighbor_alltoallw; }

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
  /// Of a collective, as the standard spells its form with counts of 32 bits.
  [[nodiscard]] const char* title() const {
    return collective_names[static_cast<std::size_t>(call)][static_cast<std::size_t>(style)];
  }
  /// Null if the underlying MPI lacks it.
  [[nodiscard]] void* find_next() const;

  Call call;
  const char* name;
  Style style = Style::blocking;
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

  /// The same for MPI's function of that name, or else of the name that it had before MPI 4. It gives
  /// `pmpi.error_other` if there is none.
  [[nodiscard]] int pass_to(const char* name) const;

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
  [[nodiscard]] std::size_t count_size() const { return entry.large ? sizeof(std::int64_t) : sizeof(int); }
  [[nodiscard]] std::int64_t count_in(Word array, int index) const {
    return entry.large ? reinterpret_cast<const std::int64_t*>(array)[index]
                       : reinterpret_cast<const int*>(array)[index];
  }

  /// Both are of a collective.
  [[nodiscard]] Handle comm() const { return pmpi.handle(words[entry.counts.size() - 1]); }
  [[nodiscard]] Word request() const {
    return words[entry.counts.size() + (entry.style == Style::persistent ? 1 : 0)];
  }

  const Entry& entry;
  std::array<Word, 11> words;

 private:
  /// A function that takes fewer arguments leaves the rest alone.
  [[nodiscard]] int apply(void* function) const {
    const auto [a, b, c, d, e, f, g, h, i, j, k] = words;
    using Function = int(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
    return reinterpret_cast<Function*>(function)(a, b, c, d, e, f, g, h, i, j, k);
  }
  [[nodiscard]] int pass_first() const;
  [[nodiscard]] int pass_narrowed() const;
};

}  // namespace tutti::mpi
