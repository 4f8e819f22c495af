// What MPI's datatypes and operators are to tutti.
#pragma once

#include <tutti/tutti.h>

#include "pass_through.hpp"

namespace tutti::mpi {

/// The groups by which MPI says which operator applies.
enum class Family : std::uint8_t { none, c_integer, other_integer, real, complex, boolean, byte };

struct Datatype {
  Handle handle = 0;
  std::int64_t size = -1;  ///< Negative if MPI would refuse it.
  std::int64_t extent = 0;
  std::int64_t start = 0;  ///< Of its first byte.
  bool plain = false;      ///< An element is one run of bytes, in the order in which MPI sends them.
  bool committed = true;
  Family family = Family::none;
  tutti_type numbers = TUTTI_UINT8;  ///< What it is made of, if it has a family.
};

inline bool is_float(const Datatype& type) {
  return type.family == Family::real || type.family == Family::complex;
}

/// For the types that the preload uses.
inline std::size_t size_of(tutti_type type) {
  return type == TUTTI_BOOL ? 1 : type == TUTTI_FLOAT32 ? 4 : type == TUTTI_FLOAT64 ? 8 : 1U << (type / 2);
}

/// Once, after MPI_Init. It goes on using `private_self`, a private copy of MPI_COMM_SELF.
void learn_datatypes(Handle private_self);

/// Any other type has no family and a negative size.
const Datatype& predefined_type(Word word);
Datatype datatype_of(Word word);
/// Why tutti cannot reduce so; if it can, it sets `op`.
Reason read_operator(Word word, const Datatype& type, tutti_operator& op);

/// Between the program's layout and `bytes` of packed data. False if MPI refuses.
bool pack(const void* data, std::int64_t count, const Datatype& type, std::byte* packed);
bool unpack(const std::byte* packed, void* data, std::int64_t count, const Datatype& type);

}  // namespace tutti::mpi
