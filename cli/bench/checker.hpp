// Inputs whose results are known, and the check of those results. It uses none of the library's arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bench/shape.hpp"
#include "bench/workload.hpp"

namespace tutti::cli {

/// The benchmark's own operator, for `user`: exclusive or. `element_size` points at a std::size_t.
void xor_bytes(const void* left, void* right, std::uint64_t count, void* element_size);

/// Each rank's input is an endless sequence of small whole numbers, on which every operator is exact in every
/// type and order. It has a period, so writing and checking run at the speed of memcpy and memcmp. A `shift`
/// picks where in the sequence a buffer starts, so that no call's result passes for the next one's.
class Checker {
 public:
  /// A prime, so that a misplaced chunk or block is very unlikely to land on its own values.
  static constexpr std::uint64_t period = 2039;

  Checker(const Workload& workload, int ranks);

  void write_input(std::byte* input, std::uint64_t count, core::Rank rank, std::uint64_t shift);
  /// Describes the first wrong element, if there is one.
  std::optional<std::string> find_wrong(const std::byte* output, const Shape& shape, std::uint64_t shift);

 private:
  /// One period of elements.
  using Table = std::vector<std::byte>;

  [[nodiscard]] std::int64_t input_value(core::Rank rank, std::uint64_t index) const;
  [[nodiscard]] double reduced_value(const Piece& piece, std::uint64_t index) const;
  const Table& inputs_of(core::Rank rank);
  const Table& results_of(const Piece& piece);
  [[nodiscard]] bool acceptable(const std::byte* found, const std::byte* expected) const;

  core::Type type_;
  std::size_t element_size_;
  std::optional<core::Operator> op_;
  int ranks_;
  std::map<core::Rank, Table> inputs_;
  std::map<std::pair<core::Rank, core::Rank>, Table> results_;
};

}  // namespace tutti::cli
