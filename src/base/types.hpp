// Operations, element types and operators, with their names. All are numbered as in tutti.h.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace tutti::core {

/// A rank's number in a communicator.
using Rank = int;

using Bytes = std::span<const std::byte>;
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::size_t GiB = 1024 * MiB;
inline constexpr std::size_t cache_line = 64;
inline constexpr int max_ranks = 1 << 15;

enum class Operation : std::uint8_t {
  allreduce,
  reduce,
  broadcast,
  allgather,
  allgatherv,
  reduce_scatter,
  reduce_scatterv,
  reduce_scatter_padded,
  alltoall,
  alltoallv,
  gather,
  gatherv,
  scatter,
  scatterv,
  scan,
  exscan,
  barrier,
  send,
  receive
};
inline constexpr auto operation_names = std::to_array<std::string_view>(
    {"allreduce", "reduce", "broadcast", "allgather", "allgatherv", "reduce_scatter", "reduce_scatterv",
     "reduce_scatter_padded", "alltoall", "alltoallv", "gather", "gatherv", "scatter", "scatterv", "scan",
     "exscan", "barrier", "send", "receive"});
inline constexpr std::size_t collective_count = 17;

enum class Type : std::uint8_t {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  boolean,
  opaque
};
inline constexpr auto type_names =
    std::to_array<std::string_view>({"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
                                     "float16", "bfloat16", "float32", "float64", "bool", "opaque"});

enum class Operator : std::uint8_t {
  sum,
  product,
  min,
  max,
  mean,
  scaled_sum,
  square_add,
  logical_and,
  logical_or,
  logical_xor,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  user
};
inline constexpr auto operator_names = std::to_array<std::string_view>(
    {"sum", "product", "min", "max", "mean", "scaled_sum", "square_add", "logical_and", "logical_or",
     "logical_xor", "bitwise_and", "bitwise_or", "bitwise_xor", "user"});

template <class Enum>
constexpr std::size_t index_of(Enum value) {
  return static_cast<std::size_t>(value);
}

constexpr std::string_view name_of(Operation operation) { return operation_names.at(index_of(operation)); }
constexpr std::string_view name_of(Type type) { return type_names.at(index_of(type)); }
constexpr std::string_view name_of(Operator op) { return operator_names.at(index_of(op)); }

template <class Enum, class... Others>
constexpr bool is_one_of(Enum value, Others... others) {
  return ((value == others) || ...);
}

constexpr bool is_collective(Operation operation) { return operation < Operation::send; }

constexpr bool is_reduce_scatter(Operation operation) {
  using enum Operation;
  return is_one_of(operation, reduce_scatter, reduce_scatterv, reduce_scatter_padded);
}

constexpr bool is_scan(Operation operation) {
  return is_one_of(operation, Operation::scan, Operation::exscan);
}

constexpr bool reduces(Operation operation) {
  return operation <= Operation::reduce || is_reduce_scatter(operation) || is_scan(operation);
}

constexpr bool has_root(Operation operation) {
  using enum Operation;
  return is_one_of(operation, reduce, broadcast, gather, gatherv, scatter, scatterv);
}

/// Each rank knows only the counts that it sends and receives itself.
constexpr bool has_private_counts(Operation operation) {
  using enum Operation;
  return is_one_of(operation, alltoallv, gatherv, scatterv);
}

constexpr bool has_counts(Operation operation) {
  return has_private_counts(operation) ||
         is_one_of(operation, Operation::allgatherv, Operation::reduce_scatterv);
}

constexpr bool is_float(Type type) { return type >= Type::float16 && type <= Type::float64; }
constexpr bool is_float16(Type type) { return is_one_of(type, Type::float16, Type::bfloat16); }
constexpr bool is_logical(Operator op) { return op >= Operator::logical_and && op <= Operator::logical_xor; }

/// Bytes in an element; zero for opaque ones, whose size comes with the call.
constexpr std::size_t size_of(Type type) {
  constexpr std::array<std::uint8_t, type_names.size()> sizes{1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1, 0};
  return sizes[index_of(type)];
}

/// Whether the operator means anything for the type.
constexpr bool fits(Operator op, Type type) {
  if (op == Operator::user) return true;
  if (type == Type::opaque) return false;
  if (op == Operator::scaled_sum) return is_float(type);
  if (op == Operator::mean || op == Operator::square_add) return type != Type::boolean;
  return op <= Operator::max || !is_float(type);
}

/// Both zero: any free port.
struct PortRange {
  std::uint16_t first = 0;
  std::uint16_t last = 0;
};

}  // namespace tutti::core
