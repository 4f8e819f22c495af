// What MPI's datatypes are to tutti.
#pragma once

#include <tutti/tutti.h>

#include "flatten.hpp"

namespace tutti::mpi {

/// The groups by which MPI says which operator applies.
enum class Family : std::uint8_t {
  none,
  c_integer,
  other_integer,
  real,
  complex,
  boolean,
  logical,  ///< Fortran's.
  byte,
  with_int,    ///< A value and an int.
  with_number  ///< A value and an index of the same type.
};

struct Datatype : Bounds {
  /// Whether any number of elements are one run.
  [[nodiscard]] bool is_contiguous() const { return is_run && extent == size; }

  Handle handle = 0;
  /// From `start` on. It lives as long as the type. Null if there are no bytes, or tutti cannot read the
  /// type.
  const tutti_layout* layout = nullptr;
  bool is_run = false;  ///< An element is one run of bytes, in the order in which MPI sends them.
  bool is_committed = true;
  bool is_derived = false;  ///< The program may free it.
  Family family = Family::none;
  tutti_type numbers = TUTTI_UINT8;  ///< What it is made of, if it has a family; of a pair, its value.
};

inline bool is_float(const Datatype& type) {
  return type.family == Family::real || type.family == Family::complex;
}

/// For the types that the preload uses.
inline std::size_t size_of(tutti_type type) {
  return type == TUTTI_BOOL ? 1 : type == TUTTI_FLOAT32 ? 4 : type == TUTTI_FLOAT64 ? 8 : 1U << (type / 2);
}

/// Once, as soon as there is `pmpi.alone`.
void learn_datatypes();

/// Any other type has no family and a negative size.
const Datatype& predefined_type(Word word);
/// A derived type is flattened at its first use.
Datatype datatype_of(Word word);

}  // namespace tutti::mpi
