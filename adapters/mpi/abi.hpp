// The three binary interfaces of MPI, as far as they differ in constants. The numbers are those of each
// mpi.h.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace tutti::mpi {

/// An argument in its register or stack slot. Above an int, the bits may be anything.
using Word = std::uintptr_t;
/// An int in MPICH's interface, and otherwise a pointer. One that MPI fills in must start as zero.
using Handle = Word;
static_assert(sizeof(Word) == 8 && std::endian::native == std::endian::little);

enum class Abi : std::uint8_t { openmpi, mpich, standard, unknown };

/// A predefined object in each interface. Open MPI has a symbol for it, which starts with "ompi_".
struct Predefined {
  const char* openmpi;
  std::uint32_t mpich;
  std::uint32_t standard;
};

inline constexpr int undefined = -32766;
inline constexpr int error_count = 2;
inline constexpr int error_type = 3;

/// Large enough for any MPI_Status.
struct alignas(8) Status {
  std::array<int, 8> fields{};
};

/// Each is MPI's constant of that name, unless it says otherwise.
struct Constants {
  Word handle_bits = 0;
  Word in_place = 0;
  Word status_ignore = 0;
  int status_ints = 0;    ///< The size of an MPI_Status.
  int status_source = 0;  ///< The index of that field. The tag and the error follow it.
  int any_source = 0;
  int any_tag = 0;
  int proc_null = 0;
  int root = 0;
  int identical = 0;
  int thread_multiple = 0;
  int cart = 0;
  int graph = 0;
  int dist_graph = 0;
  int order_c = 0;
  int distribute_block = 0;
  int distribute_cyclic = 0;
  int default_darg = 0;
  int error_request = 0;
  int error_truncate = 0;
  int error_other = 16;
  int error_in_status = 0;
};

// clang-format off
/// In the order of Abi.
inline constexpr std::array<Constants, 3> constants_by_abi{{
    {.handle_bits = UINTPTR_MAX, .in_place = 1, .status_ignore = 0, .status_ints = 6, .status_source = 0,
     .any_source = -1, .any_tag = -1, .proc_null = -2, .root = -4, .identical = 0, .thread_multiple = 3,
     .cart = 1, .graph = 2, .dist_graph = 3,
     .order_c = 0, .distribute_block = 0, .distribute_cyclic = 1, .default_darg = -1,
     .error_request = 7, .error_truncate = 15, .error_other = 16, .error_in_status = 18},
    {.handle_bits = UINT32_MAX, .in_place = UINTPTR_MAX, .status_ignore = 1, .status_ints = 5, .status_source = 2,
     .any_source = -2, .any_tag = -1, .proc_null = -1, .root = -3, .identical = 0, .thread_multiple = 3,
     .cart = 2, .graph = 1, .dist_graph = 3,
     .order_c = 56, .distribute_block = 121, .distribute_cyclic = 122, .default_darg = -49767,
     .error_request = 19, .error_truncate = 14, .error_other = 15, .error_in_status = 17},
    {.handle_bits = UINTPTR_MAX, .in_place = 1, .status_ignore = 0, .status_ints = 8, .status_source = 0,
     .any_source = -1, .any_tag = -2, .proc_null = -3, .root = -4, .identical = 201, .thread_multiple = 4096,
     .cart = 211, .graph = 212, .dist_graph = 213,
     .order_c = 12, .distribute_block = 17, .distribute_cyclic = 18, .default_darg = 19,
     .error_request = 7, .error_truncate = 15, .error_other = 16, .error_in_status = 19},
}};
// clang-format on

}  // namespace tutti::mpi
