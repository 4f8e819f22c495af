// What MPI's operators are to tutti: one of its own, or a function.
#pragma once

#include "buffer.hpp"
#include "pass_through.hpp"

namespace tutti::mpi {

struct Operator {
  tutti_operator op = TUTTI_SUM;
  tutti_function function = nullptr;  ///< On packed elements, if `op` is TUTTI_USER.
  Handle programs = 0;                ///< If the program has made it.
};

/// Once, as MPI has started.
void learn_operators();
/// Why tutti cannot reduce so. If it can, this fills in `found`.
Reason read_operator(Word word, const Datatype& type, Operator& found);
bool is_programs_operator(Word word);

/// The context of the function for an operator of the program's. MPI calls that in whatever language it has.
class ProgramOperator {
 public:
  /// One of tutti's elements stands for `width` of MPI's, which the operator then always gets together. False
  /// if memory is short.
  bool prepare(Handle op, const Datatype& type, std::int64_t width);
  bool trim() { return scratch_.trim(); }

  static void apply(const void* left, void* right, std::uint64_t count, void* context);

 private:
  Handle op_ = 0;
  Datatype type_;
  std::int64_t width_ = 1;
  /// For a type with gaps: room for both operands, each of `batch_` elements as the operator expects them.
  Scratch scratch_;
  std::array<std::byte*, 2> operands_{};
  std::int64_t batch_ = 1;
};

}  // namespace tutti::mpi
