#include "operators.hpp"

#include <algorithm>
#include <complex>
#include <cstring>

namespace tutti::mpi {
namespace {

constexpr unsigned families(auto... members) { return (0U | ... | (1U << static_cast<unsigned>(members))); }

/// For MPI_MINLOC and MPI_MAXLOC, `op` says which value wins.
struct PredefinedOperator {
  Predefined name;
  tutti_operator op;
  unsigned families;
};

constexpr unsigned ordered = families(Family::c_integer, Family::other_integer, Family::real);
constexpr unsigned logical = families(Family::c_integer, Family::boolean, Family::logical);
constexpr unsigned bitwise = families(Family::c_integer, Family::other_integer, Family::byte);
constexpr unsigned pairs = families(Family::with_int, Family::with_number);
constexpr auto predefined_operators = std::to_array<PredefinedOperator>({
    {{"mpi_op_sum", 0x58000003, 0x21}, TUTTI_SUM, ordered | families(Family::complex)},
    {{"mpi_op_max", 0x58000001, 0x23}, TUTTI_MAX, ordered},
    {{"mpi_op_min", 0x58000002, 0x22}, TUTTI_MIN, ordered},
    {{"mpi_op_prod", 0x58000004, 0x24}, TUTTI_PRODUCT, ordered | families(Family::complex)},
    {{"mpi_op_land", 0x58000005, 0x30}, TUTTI_LOGICAL_AND, logical},
    {{"mpi_op_lor", 0x58000007, 0x31}, TUTTI_LOGICAL_OR, logical},
    {{"mpi_op_lxor", 0x58000009, 0x32}, TUTTI_LOGICAL_XOR, logical},
    {{"mpi_op_band", 0x58000006, 0x28}, TUTTI_BITWISE_AND, bitwise},
    {{"mpi_op_bor", 0x58000008, 0x29}, TUTTI_BITWISE_OR, bitwise},
    {{"mpi_op_bxor", 0x5800000a, 0x2a}, TUTTI_BITWISE_XOR, bitwise},
    {{"mpi_op_minloc", 0x5800000b, 0x38}, TUTTI_MIN, pairs},
    {{"mpi_op_maxloc", 0x5800000c, 0x39}, TUTTI_MAX, pairs},
    {{"mpi_op_replace", 0x5800000d, 0x3c}, TUTTI_USER, 0},
    {{"mpi_op_no_op", 0x5800000e, 0x3d}, TUTTI_USER, 0},
    {{"mpi_op_null", 0x18000000, 0x20}, TUTTI_USER, 0},
});

constinit std::array<Handle, predefined_operators.size()> operator_handles{};

/// Packed elements may have any alignment.
template <class T, T (*combine)(T, T)>
void elementwise(const void* left, void* right, std::uint64_t count, void* /*context*/) {
  const auto* __restrict from = static_cast<const std::byte*>(left);
  auto* __restrict to = static_cast<std::byte*>(right);
  for (std::uint64_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    std::array<T, 2> operands;
    std::memcpy(operands.data(), from + at, sizeof(T));
    std::memcpy(&operands[1], to + at, sizeof(T));
    const T result = combine(operands[0], operands[1]);
    std::memcpy(to + at, &result, sizeof(T));
  }
}

/// Of equal values, the lower index wins. It has no branch, since none could be predicted.
template <class Value, class Index, bool wants_least>
void locate(const void* left, void* right, std::uint64_t count, void* /*context*/) {
  constexpr std::size_t size = sizeof(Value) + sizeof(Index);
  const auto read = [](const std::byte* place) {
    std::pair<Value, Index> pair;
    std::memcpy(&pair.first, place, sizeof(Value));
    std::memcpy(&pair.second, place + sizeof(Value), sizeof(Index));
    return pair;
  };
  const auto* from = static_cast<const std::byte*>(left);
  auto* to = static_cast<std::byte*>(right);
  for (; count > 0; --count, from += size, to += size) {
    const auto [a, i] = read(from);
    const auto [b, j] = read(to);
    const std::size_t left_wins =
        std::size_t{wants_least ? a < b : a > b} | (std::size_t{a == b} & std::size_t{i < j});
    const std::array<const std::byte*, 2> operands{to, from};
    std::memmove(to, operands[left_wins], size);
  }
}

template <class Value>
tutti_function locator_for(Family family, tutti_operator op) {
  if (family == Family::with_int)
    return op == TUTTI_MIN ? locate<Value, int, true> : locate<Value, int, false>;
  return op == TUTTI_MIN ? locate<Value, Value, true> : locate<Value, Value, false>;
}

template <class T>
std::complex<T> multiply(std::complex<T> left, std::complex<T> right) {
  return left * right;
}

/// Compilers differ on the bits of true. So a true result is always one of the inputs.
template <class T, tutti_operator op>
T combine_truths(T left, T right) {
  if (op == TUTTI_LOGICAL_AND) return left != 0 ? right : 0;
  return left == 0 ? right : right == 0 || op == TUTTI_LOGICAL_OR ? left : 0;
}

template <class T>
tutti_function logic_for(tutti_operator op) {
  return op == TUTTI_LOGICAL_AND  ? elementwise<T, combine_truths<T, TUTTI_LOGICAL_AND>>
         : op == TUTTI_LOGICAL_OR ? elementwise<T, combine_truths<T, TUTTI_LOGICAL_OR>>
                                  : elementwise<T, combine_truths<T, TUTTI_LOGICAL_XOR>>;
}

/// Null if there is none.
[[gnu::noinline]] tutti_function function_for(const Datatype& type, tutti_operator op) {
  if (type.family == Family::complex) {
    return type.numbers == TUTTI_FLOAT32 ? elementwise<std::complex<float>, multiply<float>>
                                         : elementwise<std::complex<double>, multiply<double>>;
  }
  const bool is_logical = type.family == Family::logical;
  switch (type.numbers) {
    case TUTTI_INT16:
      return is_logical ? nullptr : locator_for<std::int16_t>(type.family, op);
    case TUTTI_INT32:
      return is_logical ? logic_for<std::int32_t>(op) : locator_for<std::int32_t>(type.family, op);
    case TUTTI_INT64:
      return is_logical ? logic_for<std::int64_t>(op) : locator_for<std::int64_t>(type.family, op);
    case TUTTI_FLOAT32:
      return locator_for<float>(type.family, op);
    case TUTTI_FLOAT64:
      return locator_for<double>(type.family, op);
    default:
      return nullptr;
  }
}

}  // namespace

void learn_operators() {
  for (std::size_t i = 0; i < operator_handles.size(); ++i)
    operator_handles[i] = pmpi.predefined(predefined_operators[i].name);
}

bool is_programs_operator(Word word) {
  return pmpi.handle(word) != 0 && std::ranges::count(operator_handles, pmpi.handle(word)) == 0;
}

Reason read_operator(Word word, const Datatype& type, Operator& found) {
  const auto* place = std::ranges::find(operator_handles, pmpi.handle(word));
  if (place == operator_handles.end()) [[unlikely]] {
    found = {TUTTI_USER, ProgramOperator::apply, pmpi.handle(word)};
    return found.programs != 0 && type.size >= 0 && type.is_committed ? Reason::none : Reason::invalid;
  }
  const PredefinedOperator& given = predefined_operators[place - operator_handles.begin()];
  found.op = given.op;
  if ((given.families & families(type.family)) == 0) return Reason::arithmetic;
  if ((families(type.family) & (pairs | families(Family::logical))) == 0 &&
      (type.family != Family::complex || given.op == TUTTI_SUM)) [[likely]]
    return Reason::none;
  found = {TUTTI_USER, function_for(type, given.op)};
  return found.function != nullptr ? Reason::none : Reason::arithmetic;
}

bool ProgramOperator::prepare(Handle op, const Datatype& type, std::int64_t width) {
  constexpr std::int64_t usual_room = 16 << 10;
  constexpr std::int64_t alignment = 64;
  op_ = op;
  type_ = type;
  width_ = width;
  if (type.is_contiguous()) return true;
  const std::int64_t step = std::abs(type.extent);
  batch_ = std::max(width, usual_room / std::max(step, type.size));
  // The last element gets its whole extent, since an operator may assign structs with their padding.
  std::int64_t room = 0;
  if (__builtin_mul_overflow(batch_, step, &room) || room > INT64_MAX / 8 - type.span) return false;
  room = (room + type.span) / alignment * alignment + 3 * alignment;
  if (!scratch_.reserve(2 * room)) return false;
  std::byte* first = scratch_.data() + (type.extent < 0 ? (batch_ - 1) * step : 0);
  // The address that the operator gets is aligned, wherever the type's first byte lies.
  first += (static_cast<Word>(type.start) - reinterpret_cast<Word>(first)) % alignment;
  operands_ = {first, first + room};
  return true;
}

void ProgramOperator::apply(const void* left, void* right, std::uint64_t count, void* context) {
  const ProgramOperator& own = *static_cast<const ProgramOperator*>(context);
  const Datatype& type = own.type_;
  const auto reduce = [&](const void* from, void* to, std::int64_t elements) {
    pmpi.Reduce_local(reinterpret_cast<Word>(from) - type.start, reinterpret_cast<Word>(to) - type.start,
                      static_cast<int>(elements), type.handle, own.op_);
  };
  const std::int64_t total = static_cast<std::int64_t>(count) * own.width_;
  if (type.is_contiguous()) return reduce(left, right, total);
  for (std::int64_t done = 0; done < total; done += own.batch_) {
    const std::int64_t elements = std::min(own.batch_, total - done);
    const auto operand = [&](int index) {
      return Region{reinterpret_cast<Word>(own.operands_[index]) - type.start, elements, type,
                    elements * type.size};
    };
    std::byte* const result = static_cast<std::byte*>(right) + done * type.size;
    convert_region(operand(0), static_cast<std::byte*>(const_cast<void*>(left)) + done * type.size, false);
    convert_region(operand(1), result, false);
    reduce(own.operands_[0], own.operands_[1], elements);
    convert_region(operand(1), result, true);
  }
}

}  // namespace tutti::mpi
