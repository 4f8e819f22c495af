// A Huffman code for bytes, made from a sample of them. A byte without a code of its own is written after the
// escape symbol.
#pragma once

#include <array>
#include <optional>

#include "codec/cursor.hpp"

namespace tutti::core {

using Plane = std::span<const std::uint8_t>;

class HuffmanCode {
 public:
  static constexpr int escape = 256;
  static constexpr int longest = 11;

  /// Nothing if it would save too little.
  static std::optional<HuffmanCode> fit(Plane plane);
  /// Nothing if the lengths are not those of a complete code.
  static std::optional<HuffmanCode> read(Reader& in);
  void write(Writer& out) const;

  /// Zero for a byte without a code.
  [[nodiscard]] int length_of(std::size_t symbol) const { return lengths_[symbol]; }
  /// Its first bit is the lowest.
  [[nodiscard]] std::uint32_t bits_of(std::size_t symbol) const { return bits_[symbol]; }

 private:
  using Counts = std::array<std::uint32_t, escape + 1>;

  /// False if some code would be too long.
  bool set_lengths(const Counts& counts);
  /// False if the lengths leave codes unused, or need more than there are.
  bool set_bits();

  std::array<std::uint8_t, escape + 1> lengths_{};
  std::array<std::uint16_t, escape + 1> bits_{};
};

/// The chance that two of the counted bytes are equal.
double chance_of_equality(std::span<const std::uint32_t> counts);

}  // namespace tutti::core
