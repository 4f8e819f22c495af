// The MPI library: whichever the program has loaded, in any of the binary interfaces of abi.hpp.
#pragma once

#include <cstddef>

#include "abi.hpp"

namespace tutti::mpi {

/// A place for it in a table of 2^bits.
inline std::size_t index_for(Word key, int bits) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); }

/// Whose checks of arguments and habits it has. Intel MPI is MPICH's kin.
enum class Vendor : std::uint8_t { openmpi, mpich };

using Count = std::int64_t;
using CopyAttribute = int(Handle object, int key, void* context, void* value, void* copy, int* copied);
using DeleteAttribute = int(Handle object, int key, void* value, void* context);

// clang-format off
#define TUTTI_MPI_FUNCTIONS(X)                                                                    \
  X(Add_error_code, int, int*)                                                                    \
  X(Add_error_string, int, const char*)                                                           \
  X(Allgather, const void*, int, Handle, void*, int, Handle, Handle)                              \
  X(Allreduce, const void*, void*, int, Handle, Handle, Handle)                                   \
  X(Barrier, Handle)                                                                              \
  X(Bcast, void*, int, Handle, int, Handle)                                                       \
  X(Cancel, Handle*)                                                                              \
  X(Cart_create, Handle, int, const int*, const int*, int, Handle*)                               \
  X(Cart_shift, Handle, int, int, int*, int*)                                                     \
  X(Cartdim_get, Handle, int*)                                                                    \
  X(Comm_call_errhandler, Handle, int)                                                            \
  X(Comm_create, Handle, Handle, Handle*)                                                         \
  X(Comm_create_keyval, CopyAttribute*, DeleteAttribute*, int*, void*)                            \
  X(Comm_free, Handle*)                                                                           \
  X(Comm_get_attr, Handle, int, void*, int*)                                                      \
  X(Comm_group, Handle, Handle*)                                                                  \
  X(Comm_rank, Handle, int*)                                                                      \
  X(Comm_remote_size, Handle, int*)                                                               \
  X(Comm_set_attr, Handle, int, void*)                                                            \
  X(Comm_set_errhandler, Handle, Handle)                                                          \
  X(Comm_size, Handle, int*)                                                                      \
  X(Comm_test_inter, Handle, int*)                                                                \
  X(Dist_graph_create_adjacent, Handle, int, int*, int*, int, int*, int*, Handle, int, Handle*)   \
  X(Dist_graph_neighbors, Handle, int, int*, int*, int, int*, int*)                               \
  X(Dist_graph_neighbors_count, Handle, int*, int*, int*)                                         \
  X(Exscan, const void*, void*, int, Handle, Handle, Handle)                                      \
  X(Finalize, void)                                                                               \
  X(Finalized, int*)                                                                              \
  X(Get_count, const Status*, Handle, int*)                                                       \
  X(Get_library_version, char*, int*)                                                             \
  X(Graph_neighbors, Handle, int, int, int*)                                                      \
  X(Graph_neighbors_count, Handle, int, int*)                                                     \
  X(Group_compare, Handle, Handle, int*)                                                          \
  X(Group_free, Handle*)                                                                          \
  X(Group_incl, Handle, int, const int*, Handle*)                                                 \
  X(Group_rank, Handle, int*)                                                                     \
  X(Group_translate_ranks, Handle, int, const int*, Handle, int*)                                 \
  X(Iallgather, const void*, int, Handle, void*, int, Handle, Handle, Handle*)                    \
  X(Iallreduce, const void*, void*, int, Handle, Handle, Handle, Handle*)                         \
  X(Ibarrier, Handle, Handle*)                                                                    \
  X(Init_thread, int*, char***, int, int*)                                                        \
  X(Initialized, int*)                                                                            \
  X(Iprobe, int, int, Handle, int*, Status*)                                                      \
  X(Irecv, void*, int, Handle, int, int, Handle, Handle*)                                         \
  X(Isend, const void*, int, Handle, int, int, Handle, Handle*)                                   \
  X(Op_commutative, Handle, int*)                                                                 \
  X(Op_free, Handle*)                                                                             \
  X(Pack, const void*, int, Handle, void*, int, int*, Handle)                                     \
  X(Pack_size, int, Handle, Handle, int*)                                                         \
  X(Query_thread, int*)                                                                           \
  X(Recv_init, void*, int, Handle, int, int, Handle, Handle*)                                     \
  X(Reduce, const void*, void*, int, Handle, Handle, int, Handle)                                 \
  X(Reduce_local, Word, Word, int, Handle, Handle)                                                \
  X(Reduce_scatter_block, const void*, void*, int, Handle, Handle, Handle)                        \
  X(Request_free, Handle*)                                                                        \
  X(Request_get_status, Handle, int*, Word)                                                       \
  X(Start, Word)                                                                                  \
  X(Testall, int, Word, int*, Word)                                                               \
  X(Test, Handle*, int*, Status*)                                                                 \
  X(Testany, int, Word, int*, int*, Word)                                                         \
  X(Testsome, int, Word, int*, int*, Word)                                                        \
  X(Topo_test, Handle, int*)                                                                      \
  X(Type_create_keyval, CopyAttribute*, DeleteAttribute*, int*, void*)                            \
  X(Type_free, Handle*)                                                                           \
  X(Type_get_attr, Handle, int, void*, int*)                                                      \
  X(Type_get_contents, Handle, int, int, int, int*, std::int64_t*, Handle*)                       \
  X(Type_get_envelope, Handle, int*, int*, int*, int*)                                            \
  X(Type_get_extent_x, Handle, std::int64_t*, std::int64_t*)                                      \
  X(Type_get_true_extent_x, Handle, std::int64_t*, std::int64_t*)                                 \
  X(Type_set_attr, Handle, int, void*)                                                            \
  X(Type_size_x, Handle, std::int64_t*)                                                           \
  X(Unpack, const void*, int, int*, void*, int, Handle, Handle)                                   \
  X(Wait, Handle*, Status*)

/// Those of MPI 4, which are null if the library lacks them.
#define TUTTI_LATER_MPI_FUNCTIONS(X)                                                              \
  X(Comm_create_from_group, Handle, const char*, Handle, Handle, Handle*)                         \
  X(Group_from_session_pset, Handle, const char*, Handle*)                                        \
  X(Session_finalize, Handle*)                                                                    \
  X(Session_init, Handle, Handle, Handle*)                                                        \
  X(Type_get_contents_c, Handle, Count, Count, Count, Count, int*, Count*, Count*, Handle*)       \
  X(Type_get_envelope_c, Handle, Count*, Count*, Count*, Count*, int*)
// clang-format on

struct Library : Constants {
  /// False if the process has loaded no MPI. Until it has been true, nothing else may be used.
  bool find();
  /// Null if the library lacks it.
  [[nodiscard]] void* symbol(const char* name) const;
  /// Zero if there is none.
  [[nodiscard]] Handle predefined(const Predefined& name) const;
  [[nodiscard]] Handle handle(Word word) const { return word & handle_bits; }
  [[nodiscard]] Word address_in(Word handles, int index) const {
    return handles + static_cast<Word>(index) * (abi == Abi::mpich ? sizeof(int) : sizeof(Handle));
  }
  [[nodiscard]] Handle handle_in(Word handles, int index) const {
    const Word address = address_in(handles, index);
    return abi == Abi::mpich ? *reinterpret_cast<const std::uint32_t*>(address)
                             : *reinterpret_cast<const Handle*>(address);
  }
  void set_handle(Word address, Handle value) const {
    if (abi == Abi::mpich) {
      *reinterpret_cast<std::uint32_t*>(address) = static_cast<std::uint32_t>(value);
    } else {
      *reinterpret_cast<Handle*>(address) = value;
    }
  }
  [[nodiscard]] bool is_revoked(Handle comm) const {
    int revoked = 0;
    return Comm_is_revoked != nullptr && Comm_is_revoked(comm, &revoked) == 0 && revoked != 0;
  }
  [[nodiscard]] int source_of(const Status& status) const { return status.fields[status_source]; }

  Abi abi = Abi::unknown;  ///< If it is, only `symbol` works.
  const char* path = "";
  void* object = nullptr;
  Vendor vendor = Vendor::mpich;
  Handle world = 0;
  Handle self = 0;
  Handle no_comm = 0;
  Handle no_type = 0;
  Handle no_op = 0;
  Handle no_request = 0;
  Handle no_info = 0;
  Handle byte = 0;
  Handle int64 = 0;
  Handle sum = 0;
  Handle max = 0;
  Handle bitwise_or = 0;
  Handle errors_return = 0;
  /// A private communicator of this rank alone, which returns errors. Only the preload makes it.
  Handle alone = 0;

  // Each is the PMPI_ function of that name.
#define TUTTI_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TUTTI_MPI_FUNCTIONS(TUTTI_DECLARE)
  TUTTI_LATER_MPI_FUNCTIONS(TUTTI_DECLARE)
#undef TUTTI_DECLARE
  /// PMPIX_Comm_is_revoked; null if the library lacks it.
  int (*Comm_is_revoked)(Handle, int*) = nullptr;

 private:
  bool read_interface();
};

/// The underlying MPI. Its functions are the PMPI_ ones, so the preload does not intercept its own calls.
inline constinit Library pmpi;

inline int never_copy(Handle, int, void*, void*, void*, int* copied) { return *copied = 0; }

/// A communicator of the same ranks for tutti alone. It returns errors, and has no attribute of the
/// program's. Zero on failure.
Handle private_copy(Handle comm);

}  // namespace tutti::mpi
