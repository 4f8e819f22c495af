// The MPI library: whichever the program has loaded, in Open MPI's binary interface or in MPICH's.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace tutti::mpi {

/// An argument in its register or stack slot. Above an int, the bits may be anything.
using Word = std::uintptr_t;
/// A pointer in Open MPI and an int in MPICH. One that MPI fills in must start as zero.
using Handle = Word;
static_assert(sizeof(Word) == 8 && std::endian::native == std::endian::little);

/// A place for it in a table of 2^bits.
inline std::size_t index_for(Word key, int bits) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); }

enum class Abi : std::uint8_t { unknown, openmpi, mpich };

inline constexpr int undefined = -32766;
inline constexpr int identical = 0;
inline constexpr int any_tag = -1;
inline constexpr int thread_multiple = 3;
inline constexpr int error_count = 2;
inline constexpr int error_type = 3;

/// Large enough for either MPI_Status.
struct alignas(8) Status {
  std::array<int, 8> fields{};
};

using CopyAttribute = int(Handle object, int key, void* context, void* value, void* copy, int* copied);
using DeleteAttribute = int(Handle object, int key, void* value, void* context);

// clang-format off
#define TUTTI_MPI_FUNCTIONS(X)                                                                    \
  X(Add_error_code, int, int*)                                                                    \
  X(Add_error_string, int, const char*)                                                           \
  X(Allreduce, const void*, void*, int, Handle, Handle, Handle)                                   \
  X(Allgather, const void*, int, Handle, void*, int, Handle, Handle)                              \
  X(Barrier, Handle)                                                                              \
  X(Bcast, void*, int, Handle, int, Handle)                                                       \
  X(Cancel, Handle*)                                                                              \
  X(Comm_call_errhandler, Handle, int)                                                            \
  X(Comm_create_keyval, CopyAttribute*, DeleteAttribute*, int*, void*)                            \
  X(Comm_create, Handle, Handle, Handle*)                                                         \
  X(Comm_free, Handle*)                                                                           \
  X(Comm_get_attr, Handle, int, void*, int*)                                                      \
  X(Comm_group, Handle, Handle*)                                                                  \
  X(Comm_rank, Handle, int*)                                                                      \
  X(Comm_remote_size, Handle, int*)                                                               \
  X(Comm_set_attr, Handle, int, void*)                                                            \
  X(Comm_set_errhandler, Handle, Handle)                                                          \
  X(Comm_size, Handle, int*)                                                                      \
  X(Comm_test_inter, Handle, int*)                                                                \
  X(Exscan, const void*, void*, int, Handle, Handle, Handle)                                      \
  X(Finalize, void)                                                                               \
  X(Finalized, int*)                                                                              \
  X(Get_count, const Status*, Handle, int*)                                                       \
  X(Group_compare, Handle, Handle, int*)                                                          \
  X(Group_free, Handle*)                                                                          \
  X(Group_translate_ranks, Handle, int, const int*, Handle, int*)                                 \
  X(Iallgather, const void*, int, Handle, void*, int, Handle, Handle, Handle*)                    \
  X(Iallreduce, const void*, void*, int, Handle, Handle, Handle, Handle*)                         \
  X(Ibarrier, Handle, Handle*)                                                                    \
  X(Init_thread, int*, char***, int, int*)                                                        \
  X(Initialized, int*)                                                                            \
  X(Iprobe, int, int, Handle, int*, Status*)                                                      \
  X(Irecv, void*, int, Handle, int, int, Handle, Handle*)                                         \
  X(Isend, const void*, int, Handle, int, int, Handle, Handle*)                                   \
  X(Pack, const void*, int, Handle, void*, int, int*, Handle)                                     \
  X(Query_thread, int*)                                                                           \
  X(Reduce, const void*, void*, int, Handle, Handle, int, Handle)                                 \
  X(Reduce_scatter_block, const void*, void*, int, Handle, Handle, Handle)                        \
  X(Sendrecv, const void*, int, Handle, int, int, void*, int, Handle, int, int, Handle, Status*)  \
  X(Test, Handle*, int*, Status*)                                                                 \
  X(Type_commit, Handle*)                                                                         \
  X(Type_create_hindexed, int, const int*, const std::int64_t*, Handle, Handle*)                  \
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
// clang-format on

struct Library {
  /// False if the process has loaded no MPI. Until it has been true, nothing else may be used.
  bool find();
  /// Null if the library lacks it.
  [[nodiscard]] void* symbol(const char* name) const;
  /// A predefined object, by Open MPI's symbol and MPICH's number; zero if there is none.
  [[nodiscard]] Handle predefined(const char* openmpi, std::uint32_t mpich) const;
  [[nodiscard]] Handle handle(Word word) const { return word & handle_bits; }
  [[nodiscard]] Handle handle_in(Word array, int index) const {
    return abi == Abi::openmpi ? reinterpret_cast<const Handle*>(array)[index]
                               : reinterpret_cast<const std::uint32_t*>(array)[index];
  }
  [[nodiscard]] bool is_revoked(Handle comm) const {
    int revoked = 0;
    return Comm_is_revoked != nullptr && Comm_is_revoked(comm, &revoked) == 0 && revoked != 0;
  }
  [[nodiscard]] int source_of(const Status& status) const {
    return status.fields[abi == Abi::openmpi ? 0 : 2];
  }

  Abi abi = Abi::unknown;  ///< If it is, only `symbol` works.
  const char* path = "";
  void* object = nullptr;
  Word handle_bits = 0;
  Word in_place = 0;
  int any_source = 0;
  int root = 0;  ///< MPI_ROOT.
  int error_truncate = 15;
  int error_other = 16;
  Handle world = 0;
  Handle self = 0;
  Handle no_comm = 0;
  Handle no_type = 0;
  Handle byte = 0;
  Handle int64 = 0;
  Handle sum = 0;
  Handle max = 0;
  Handle bitwise_or = 0;
  Handle errors_return = 0;

  // Each is the PMPI_ function of that name.
#define TUTTI_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TUTTI_MPI_FUNCTIONS(TUTTI_DECLARE)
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
/// Runs `work` in MPI_Finalize, while MPI still works, and before all that was registered earlier.
void at_finalize(void (*work)(void*), void* context);

}  // namespace tutti::mpi
