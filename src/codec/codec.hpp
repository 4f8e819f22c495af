// Numbers into fewer bytes, and back. A coded frame names its codec and carries a hash, so it decodes alone,
// and damage is an error. Buffers may have any alignment, and frames are the same on every instruction set.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/types.hpp"

namespace tutti::core {

/// XXH3 with 128 bits.
using Hash = std::array<std::uint64_t, 2>;
Hash hash_of(Bytes bytes);

enum class Codec : std::uint8_t {
  planes,  ///< Each byte of an element goes into a plane, and each plane gets a Huffman code if that helps.
  sparse,  ///< The gaps between the elements that are not zero, and those elements as planes.
  int8,    ///< Lossy, for fp32: see int8.hpp.
};

struct CodedHeader {
  Codec codec;
  std::uint8_t parameter;  ///< The bytes of an element; for int8, the phase.
  std::uint16_t zero;
  std::uint32_t raw_size;
  Hash hash;  ///< Of the raw bytes; for int8, of what follows this header.
};

inline constexpr std::size_t most_raw_bytes = 256 * KiB;

/// Nothing if the frame is too short for one, or claims too many bytes.
std::optional<CodedHeader> header_of(Bytes coded);

/// The size of the elements that the bytes seem to hold: 2, 4 or 8.
int guess_element_size(Bytes raw);

/// The most fp32 numbers whose int8 frame always fits into so many bytes. It is a multiple of a block.
std::size_t int8_count_for(std::size_t room);
/// `phase` is the index of the first number within its block. Gives the bytes that it has written.
std::size_t encode_int8(Bytes floats, std::size_t phase, std::span<std::byte> room);

/// Holds the scratch memory of the lossless codecs, which it allocates on first use.
class Coder {
 public:
  /// Lossless. Gives the bytes that it has written, or zero if they would not fit. `hash` is that of `raw`,
  /// and elements have 1, 2, 4 or 8 bytes.
  std::size_t encode(Bytes raw, int element_size, const Hash& hash, std::span<std::byte> room);
  /// For any codec. False if the frame is damaged, or is not for so many bytes.
  bool decode(Bytes coded, std::span<std::byte> raw);

 private:
  struct Scratch;
  Scratch& scratch();

  std::shared_ptr<Scratch> scratch_;
};

}  // namespace tutti::core
