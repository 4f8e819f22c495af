// Each quarter of a plane is a bit stream of its own, so that the decoder can work on four at once.
#include "kernels/targets.hpp"

#include <algorithm>
#include <utility>

#include "codec/huffman.hpp"

#ifndef TUTTI_CODEC_HUFFMAN_TABLES
#define TUTTI_CODEC_HUFFMAN_TABLES
namespace tutti::core {
namespace {

enum class Form : std::uint8_t { plain, constant, huffman };

constexpr std::size_t stream_count = 4;
using StreamSizes = std::array<std::uint32_t, stream_count>;

template <class T>
std::span<T> part_of(std::span<T> plane, std::size_t stream) {
  const std::size_t begin = plane.size() * stream / stream_count;
  return plane.subspan(begin, plane.size() * (stream + 1) / stream_count - begin);
}

struct EncodingTable {
  /// Exponents lie close together, so nearly all pairs of them are of this many consecutive bytes.
  static constexpr std::uint32_t window = 32;

  explicit EncodingTable(const HuffmanCode& code) {
    const int escape_length = code.length_of(HuffmanCode::escape);
    std::uint32_t commonest = 0;
    for (std::uint32_t byte = 0; byte < HuffmanCode::escape; ++byte) {
      const bool has_code = code.length_of(byte) > 0;
      bits[byte] = has_code ? code.bits_of(byte) : code.bits_of(HuffmanCode::escape) | byte << escape_length;
      lengths[byte] = static_cast<std::uint8_t>(has_code ? code.length_of(byte) : escape_length + 8);
      if (lengths[byte] < lengths[commonest]) commonest = byte;
    }
    // Their tail is towards the small ones.
    first = std::clamp<int>(static_cast<int>(commonest) - window * 5 / 8, 0, HuffmanCode::escape - window);
    for (std::size_t second = 0; second < window; ++second) {
      for (std::size_t i = 0; i < window; ++i) {
        pair_bits[second * window + i] = bits[first + i] | bits[first + second] << lengths[first + i];
        pair_lengths[second * window + i] = lengths[first + i] + lengths[first + second];
      }
    }
  }

  // By byte. One without a code follows the escape.
  std::array<std::uint64_t, HuffmanCode::escape> bits;
  std::array<std::uint8_t, HuffmanCode::escape> lengths;
  std::size_t first;  ///< Of the window.
  std::array<std::uint64_t, std::size_t{window} * window> pair_bits;
  std::array<std::uint8_t, std::size_t{window} * window> pair_lengths;
};

/// By the next bits of a stream: up to four bytes whose codes lie wholly in them. There are none at an
/// escape.
class DecodingTable {
 public:
  static constexpr std::uint32_t size = 1U << HuffmanCode::longest;
  struct alignas(8) Entry {
    std::uint32_t bytes;
    std::uint8_t count;
    std::uint8_t length;
    std::uint8_t first_length;
  };

  explicit DecodingTable(const HuffmanCode& code) {
    std::array<std::uint16_t, HuffmanCode::escape + 1> symbols;
    std::size_t used = 0;
    for (std::uint16_t symbol = 0; symbol <= HuffmanCode::escape; ++symbol) {
      if (code.length_of(symbol) > 0) symbols[used++] = symbol;
    }
    std::fill_n(entries_.begin(), size / 4, Entry{});
    for (int bits = 1; bits <= HuffmanCode::longest - least_step; ++bits)
      fill(code, std::span(symbols).first(used), bits);
    fill(code, std::span(symbols).first(used), HuffmanCode::longest);
  }

  [[nodiscard]] const Entry& operator[](std::uint64_t bits) const { return entries_[size + bits % size]; }

 private:
  /// A code counts for at least so many bits, which bounds the bytes of an entry.
  static constexpr int least_step = 3;

  /// The table for so many bits. Each entry is one byte, and then an entry of a smaller table.
  void fill(const HuffmanCode& code, std::span<const std::uint16_t> symbols, int bits) {
    for (const std::uint32_t symbol : symbols) {
      const auto length = static_cast<std::uint8_t>(code.length_of(symbol));
      if (length > bits) continue;
      const std::uint32_t rest_size = 1U << std::max(bits - std::max<int>(length, least_step), 0);
      Entry* entries = &entries_[(1U << bits) + code.bits_of(symbol)];
      for (std::uint32_t i = 0; i < 1U << (bits - length); ++i) {
        const Entry rest = entries_[rest_size | (i & (rest_size - 1))];
        entries[i << length] =
            symbol == HuffmanCode::escape
                ? Entry{0, 0, 0, length}
                : Entry{rest.bytes << 8 | symbol, static_cast<std::uint8_t>(rest.count + 1),
                        static_cast<std::uint8_t>(rest.length + length), length};
      }
    }
  }

  std::array<Entry, std::size_t{2} * size> entries_;  ///< The table for n bits starts at 2 to the n.
};

}  // namespace
}  // namespace tutti::core
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/huffman.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tutti::core::HWY_NAMESPACE {
namespace {

struct BitWriter {
  HWY_INLINE void add(std::uint64_t more, std::uint64_t count) {
    bits |= more << length % 64;
    length += count;
  }
  HWY_INLINE void flush() {
    store_at(next, bits);
    next += length / 8;
    bits >>= length & 56;
    length %= 8;
  }

  std::byte* next;
  std::uint64_t bits = 0;
  std::uint64_t length = 0;
};

/// Adds eight bytes. False if they are not all in the table's window, or their codes do not fit one word.
HWY_INLINE bool add_word(const EncodingTable& table, std::uint64_t word, BitWriter& writer) {
  constexpr std::uint64_t each_byte = 0x0101010101010101;
  constexpr std::uint64_t even_bytes = 0x00FF00FF00FF00FF;
  word -= table.first * each_byte;
  if ((word & 0xE0 * each_byte) != 0) return false;
  const std::uint64_t pairs = (word & even_bytes) | (word & ~even_bytes) >> 3;
  BitWriter tried = writer;
#pragma GCC unroll 4
  for (int shift = 0; shift < 64; shift += 16) {
    const auto pair = static_cast<std::uint16_t>(pairs >> shift);
    tried.add(table.pair_bits[pair], table.pair_lengths[pair]);
  }
  if (tried.length >= 64) return false;
  writer = tried;
  return true;
}

void write_stream(const EncodingTable& table, Plane plane, Writer& out) {
  constexpr std::size_t most_for_word = 19;
  const std::span<std::byte> room = out.rest();
  BitWriter writer{room.data()};
  const auto add_singly = [&](Plane bytes) HWY_ATTR {
    for (const std::uint8_t byte : bytes) {
      writer.add(table.bits[byte], table.lengths[byte]);
      writer.flush();
    }
  };
  for (const std::uint8_t *from = plane.data(), *last = from + plane.size(); from != last;) {
    // A flush writes a whole word.
    const std::size_t room_for = (room.size() - (writer.next - room.data())) / (most_for_word + 8);
    const std::size_t words = std::min<std::size_t>((last - from) / 8, room_for);
    if (room_for == 0) return out.fail();
    if (words == 0) add_singly({std::exchange(from, last), last});
    for (const std::uint8_t* stop = from + 8 * words; from != stop; from += 8) {
      if (add_word(table, load_as<std::uint64_t>(from), writer)) [[likely]] {
        writer.flush();
      } else {
        add_singly({from, 8});
      }
    }
  }
  out.take(writer.next - room.data() + (writer.length > 0 ? 1 : 0));
}

void write_streams(const HuffmanCode& code, Plane plane, Writer& out) {
  const EncodingTable table(code);
  std::byte* sizes = out.take(sizeof(StreamSizes));
  for (std::size_t stream = 0; stream < stream_count && !out.has_failed(); ++stream) {
    const std::size_t before = out.rest().size();
    write_stream(table, part_of(plane, stream), out);
    store_at(sizes + stream * sizeof(std::uint32_t), static_cast<std::uint32_t>(before - out.rest().size()));
  }
}

struct BitReader {
  /// Reads one byte, wherever the stream stands. Zeros follow the last byte of `coded`.
  HWY_INLINE void read_one(const DecodingTable& table, Bytes coded) {
    const std::size_t at = std::min(position / 8, coded.size());
    std::uint32_t bits = 0;
    std::memcpy(&bits, coded.data() + at, std::min(sizeof bits, coded.size() - at));
    bits >>= position % 8;
    const DecodingTable::Entry& entry = table[bits];
    *next++ = static_cast<std::uint8_t>(entry.count > 0 ? entry.bytes : bits >> entry.first_length);
    position += entry.first_length + (entry.count > 0 ? 0 : 8);
  }

  std::size_t position;  ///< In bits.
  std::uint8_t* next;
};

/// Moves `count` streams on while all of them are far from their ends.
template <std::size_t count>
void read_middles(const DecodingTable& table, Bytes coded, BitReader* streams, std::uint8_t* const* ends) {
  constexpr int lookups = 57 / HuffmanCode::longest;
  constexpr std::size_t most_written = lookups * sizeof(std::uint32_t) + 1;
  constexpr std::size_t most_read = 12;
  std::array<BitReader, count> own;
  std::copy_n(streams, count, own.begin());
  for (;;) {
    std::size_t rounds = SIZE_MAX;
    for (std::size_t i = 0; i < count; ++i) {
      rounds = std::min({rounds, static_cast<std::size_t>(ends[i] - own[i].next) / most_written,
                         (coded.size() - std::min(own[i].position / 8, coded.size())) / most_read});
    }
    if (rounds == 0) break;
    for (; rounds > 0; --rounds) {
#pragma GCC unroll 4
      for (BitReader& stream : own) {
        std::uint64_t bits =
            load_as<std::uint64_t>(coded.data() + stream.position / 8) >> stream.position % 8;
        std::size_t length = 0;
#pragma GCC unroll 8
        for (int lookup = 0; lookup < lookups; ++lookup) {
          const DecodingTable::Entry& entry = table[bits];
          length = entry.length;
          const std::size_t written = entry.count;
          store_at(stream.next, entry.bytes);
          stream.next += written;
          stream.position += length;
          bits >>= length;
        }
        // The lookups stand still at an escape.
        if (length == 0) [[unlikely]]
          stream.read_one(table, coded);
      }
    }
  }
  std::ranges::copy(own, streams);
}

void read_streams(const HuffmanCode& code, Reader& in, std::span<std::uint8_t> plane) {
  const auto sizes = in.get<StreamSizes>();
  const Bytes coded = in.rest();
  std::array<BitReader, stream_count> streams;
  std::array<std::uint8_t*, stream_count> ends;
  std::size_t total = 0;
  for (std::size_t i = 0; i < stream_count; total += sizes[i++]) {
    streams[i] = {8 * total, part_of(plane, i).data()};
    ends[i] = streams[i].next + part_of(plane, i).size();
  }
  if (in.take(total) == nullptr) return;
  const DecodingTable table(code);
  read_middles<stream_count>(table, coded, streams.data(), ends.data());
  for (std::size_t i = 0; i < stream_count; ++i) {
    read_middles<1>(table, coded, &streams[i], &ends[i]);
    while (streams[i].next != ends[i]) streams[i].read_one(table, coded);
  }
}

}  // namespace
}  // namespace tutti::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tutti::core {

HWY_EXPORT(write_streams);
HWY_EXPORT(read_streams);

void write_plane(Plane plane, Writer& out) {
  if (plane.size() > 1 && std::memcmp(plane.data(), plane.data() + 1, plane.size() - 1) == 0) {
    out.put(Form::constant);
    return out.put(plane.front());
  }
  constexpr std::size_t least_for_code = 600;
  if (const auto code = plane.size() < least_for_code ? std::nullopt : HuffmanCode::fit(plane)) {
    // The sample may have misled.
    Writer tried(out.rest().first(std::min(out.rest().size(), plane.size())));
    const std::size_t room = tried.rest().size();
    tried.put(Form::huffman);
    code->write(tried);
    HWY_DYNAMIC_DISPATCH(write_streams)(*code, plane, tried);
    if (!tried.has_failed()) return void(out.take(room - tried.rest().size()));
  }
  out.put(Form::plain);
  // For longer runs glibc uses `rep movsb`, which on Zen 3 crawls at some distances between the two places.
  constexpr std::size_t run = 2 * KiB;
  for (std::size_t at = 0; at < plane.size(); at += run)
    out.write(&plane[at], std::min(run, plane.size() - at));
}

const std::uint8_t* read_plane(Reader& in, std::span<std::uint8_t> room) {
  const auto form = in.get<Form>();
  if (form == Form::plain) {
    const std::byte* plain = in.take(room.size());
    return plain != nullptr ? reinterpret_cast<const std::uint8_t*>(plain) : room.data();
  }
  if (form == Form::constant) {
    std::ranges::fill(room, in.get<std::uint8_t>());
  } else if (const auto code = form == Form::huffman ? HuffmanCode::read(in) : std::nullopt) {
    HWY_DYNAMIC_DISPATCH(read_streams)(*code, in, room);
  } else {
    in.fail();
  }
  return room.data();
}

}  // namespace tutti::core
#endif
