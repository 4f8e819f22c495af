#include "bench/checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "bench/numbers.hpp"

namespace tutti::cli {
namespace {

using core::Operator;
using core::Rank;

/// Only this many ranks add to a sum or product at any index. It keeps results within bfloat16's exact range.
constexpr std::uint64_t contributors = 7;

std::uint64_t scrambled(std::uint64_t rank, std::uint64_t index) {
  std::uint64_t bits = (index + 1 + (rank << 32)) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 29)) * 0xd6e8feb86659fd93;
  return bits >> 32;
}

std::int64_t combined(Operator op, std::int64_t left, std::int64_t right) {
  switch (op) {
    using enum Operator;
    case product:
      return left * right;
    case min:
      return std::min(left, right);
    case max:
      return std::max(left, right);
    case logical_and:
    case bitwise_and:
      return left & right;
    case logical_or:
    case bitwise_or:
      return left | right;
    case logical_xor:
    case bitwise_xor:
      return left ^ right;
    default:
      return left + right;
  }
}

/// Calls `visit(done, index, count)` for each stretch of `count` elements that does not pass the period's
/// end.
void for_each_stretch(std::uint64_t start, std::uint64_t count, auto visit) {
  for (std::uint64_t done = 0; done < count;) {
    const std::uint64_t index = (start + done) % Checker::period;
    const std::uint64_t stretch = std::min(count - done, Checker::period - index);
    visit(done, index, stretch);
    done += stretch;
  }
}

}  // namespace

void xor_bytes(const void* left, void* right, std::uint64_t count, void* element_size) {
  const auto* lower = static_cast<const std::byte*>(left);
  auto* higher = static_cast<std::byte*>(right);
  const std::uint64_t bytes = count * *static_cast<const std::size_t*>(element_size);
  for (std::uint64_t i = 0; i < bytes; ++i) higher[i] ^= lower[i];
}

Checker::Checker(const Workload& workload, int ranks)
    : type_(workload.type), element_size_(core::size_of(workload.type)), ranks_(ranks) {
  if (core::reduces(workload.operation)) op_ = workload.op;
}

std::int64_t Checker::input_value(Rank rank, std::uint64_t index) const {
  using enum Operator;
  const auto random = static_cast<std::int64_t>(scrambled(rank, index));
  const Operator op = op_.value_or(user);
  // The others hold the operator's neutral value, or a long "and" would always be zero.
  const bool contributes = (rank + index) % ranks_ < contributors;
  if (type_ == core::Type::boolean || core::is_logical(op)) {
    return contributes || op == user ? random % 2
                                     : core::is_one_of(op, product, min, logical_and, bitwise_and);
  }
  if (op == product) return contributes ? 1 + random % 2 : 1;
  if (op == bitwise_and) return contributes ? random % 128 : 127;
  if (op == bitwise_or) return contributes ? random % 128 : 0;
  if (op == square_add) return contributes ? random % 5 : 0;
  if (core::is_one_of(op, sum, mean, scaled_sum)) return contributes ? random % 16 : 0;
  return random % 128;
}

double Checker::reduced_value(const Piece& piece, std::uint64_t index) const {
  const Operator op = op_.value();
  std::int64_t result = 0;
  for (Rank rank = piece.first; rank < piece.last; ++rank) {
    std::int64_t value = input_value(rank, index);
    if (op == Operator::square_add) value *= value;
    result = rank == piece.first ? value : combined(op, result, value);
  }
  const auto total = static_cast<double>(result);
  if (op == Operator::mean) return total / (piece.last - piece.first);
  return op == Operator::scaled_sum ? total * bench_scale : total;
}

const Checker::Table& Checker::inputs_of(Rank rank) {
  const auto [entry, is_new] = inputs_.try_emplace(rank, period * element_size_);
  for (std::uint64_t i = 0; is_new && i < period; ++i) {
    store(type_, static_cast<double>(input_value(rank, i)), &entry->second[i * element_size_]);
  }
  return entry->second;
}

const Checker::Table& Checker::results_of(const Piece& piece) {
  if (!op_) return inputs_of(piece.first);
  const auto [entry, is_new] = results_.try_emplace({piece.first, piece.last}, period * element_size_);
  Table& table = entry->second;
  if (!is_new || piece.first == piece.last) return table;
  if (op_ == Operator::user) {
    for (Rank rank = piece.first; rank < piece.last; ++rank) {
      xor_bytes(inputs_of(rank).data(), table.data(), period, &element_size_);
    }
  } else {
    for (std::uint64_t i = 0; i < period; ++i)
      store(type_, reduced_value(piece, i), &table[i * element_size_]);
  }
  return table;
}

/// Only a mean of floats is rounded. Neighbouring floats have neighbouring bits.
bool Checker::acceptable(const std::byte* found, const std::byte* expected) const {
  const std::uint64_t slack = op_ == Operator::mean && core::is_float(type_) ? 2 : 0;
  return bits_of(type_, found) - bits_of(type_, expected) + slack <= 2 * slack;
}

void Checker::write_input(std::byte* input, std::uint64_t count, Rank rank, std::uint64_t shift) {
  const Table& table = inputs_of(rank);
  for_each_stretch(shift, count, [&](std::uint64_t done, std::uint64_t index, std::uint64_t stretch) {
    std::memcpy(input + done * element_size_, &table[index * element_size_], stretch * element_size_);
  });
}

std::optional<std::string> Checker::find_wrong(const std::byte* output, const Shape& shape,
                                               std::uint64_t shift) {
  std::optional<std::string> wrong;
  std::uint64_t start = 0;
  for (const Piece& piece : shape.pieces) {
    const Table& table = results_of(piece);
    const auto compare = [&](std::uint64_t done, std::uint64_t index, std::uint64_t stretch) {
      const std::byte* found = output + (start + done) * element_size_;
      const std::byte* expected = &table[index * element_size_];
      if (std::memcmp(found, expected, stretch * element_size_) == 0) return;
      for (std::uint64_t i = 0; i < stretch && !wrong;
           ++i, found += element_size_, expected += element_size_) {
        if (acceptable(found, expected)) continue;
        wrong = fmt::format("element {} has the bits {:#x}, not {:#x}", start + done + i,
                            bits_of(type_, found), bits_of(type_, expected));
      }
    };
    for_each_stretch(shift + piece.index, piece.count, compare);
    start += piece.count;
  }
  return wrong;
}

}  // namespace tutti::cli
