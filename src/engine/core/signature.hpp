// What ranks must agree on about a call. Every message carries it, in a form that can be put into words.
#pragma once

#include <cstdint>
#include <string>

#include "base/types.hpp"

namespace tutti::core {

/// A call that only moves bytes has no operator, so that field holds the type which its caller takes the
/// bytes for. Ranks need not agree on it. Types of one byte all count as uint8, which is written as zero.
constexpr Operator content_field(Type content) {
  return static_cast<Operator>(size_of(content) > 1 ? index_of(content) : 0);
}

/// What the caller takes a call's data for. The arguments may be a peer's, and so anything.
constexpr Type content_of(Operation operation, Type type, Operator field) {
  const auto content = static_cast<Type>(field);
  return !reduces(operation) && type == Type::uint8 && content < Type::opaque && size_of(content) > 1
             ? content
             : type;
}

/// Such as "4 x float32", for a count of elements of `type`.
std::string amount_text(std::uint64_t count, Type type, Type content);

/// Warns once if two ranks take the same bytes for different types, and neither for mere bytes.
void compare_contents(Operation operation, Rank self, Type own, Rank peer, Type theirs);

struct Signature {
  /// The largest count, and so also the most bytes in a buffer.
  static constexpr std::uint64_t max_count = (std::uint64_t{1} << 48) - 1;

  /// `rest` is a hash of whatever else must agree.
  static constexpr Signature of(Operation operation, Type type, Operator op, Rank root, std::uint64_t count,
                                std::uint64_t rest) {
    return {static_cast<std::uint32_t>(index_of(operation) | index_of(type) << 5 | index_of(op) << 9 |
                                       static_cast<std::size_t>(root) << 13),
            count | (rest & ~max_count)};
  }

  [[nodiscard]] Operation operation() const { return static_cast<Operation>(call & 31); }
  [[nodiscard]] Type type() const { return static_cast<Type>(call >> 5 & 15); }
  [[nodiscard]] Operator op() const { return static_cast<Operator>(call >> 9 & 15); }
  [[nodiscard]] Rank root() const { return static_cast<Rank>(call >> 13); }
  [[nodiscard]] Type content() const { return content_of(operation(), type(), op()); }
  [[nodiscard]] std::uint64_t count() const { return extent & max_count; }
  [[nodiscard]] Signature with_count(std::uint64_t count) const {
    return {call, (extent & ~max_count) | count};
  }

  /// Such as "allreduce 1000 x float32 sum". The bits may be a peer's, and so anything.
  [[nodiscard]] std::string text() const;

  bool operator==(const Signature&) const = default;
  /// Equal, but for what the ranks take their bytes for.
  [[nodiscard]] bool agrees_with(const Signature& other) const {
    return *this == other ||
           (!reduces(operation()) && extent == other.extent && ((call ^ other.call) & ~(15U << 9)) == 0);
  }

  std::uint32_t call = 0;  ///< 28 bits.
  std::uint64_t extent = 0;
};

/// Thrown on finding that two ranks have made different calls. Their communicator turns it into an Error.
struct Disagreement {
  std::uint32_t sequence;
  std::uint32_t number;
  Signature own;
  Rank peer;
  Signature theirs;
  bool concerns_all;  ///< Otherwise the ranks form groups, whose calls may rightly differ.
};

/// Sequence numbers wrap round.
constexpr std::int32_t distance(std::uint32_t from, std::uint32_t to) {
  return static_cast<std::int32_t>(to - from);
}

}  // namespace tutti::core
