#include "codec/codec.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>

#include "codec/huffman.hpp"
#include "codec/int8.hpp"
#include "codec/planes.hpp"
#include "codec/sparse.hpp"

namespace tutti::core {
namespace {

static_assert(std::has_unique_object_representations_v<CodedHeader>);

struct SparseCounts {
  std::uint32_t gaps;
  std::uint32_t values;
};

/// The header's other fields are the seed, since they say how to read the rest.
Hash hash_of_int8(const CodedHeader& header, Bytes blocks) {
  const XXH128_hash_t hash =
      XXH3_128bits_withSeed(blocks.data(), blocks.size(), load_as<std::uint64_t>(&header));
  return {hash.low64, hash.high64};
}

}  // namespace

struct Coder::Scratch {
  std::array<std::uint8_t, planes_scratch_for(most_raw_bytes)> planes;
  std::array<std::uint8_t, most_raw_bytes> gaps;
  std::array<std::byte, most_raw_bytes> values;
};

Hash hash_of(Bytes bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

std::optional<CodedHeader> header_of(Bytes coded) {
  Reader in(coded);
  const auto header = in.get<CodedHeader>();
  return in.has_failed() || header.raw_size > most_raw_bytes ? std::nullopt : std::optional(header);
}

int guess_element_size(Bytes raw) {
  constexpr std::size_t samples = 192;
  const std::size_t step = 8 * (raw.size() / 8 / samples | 1);
  for (const int size : {2, 4}) {
    std::array<std::uint32_t, 256> counts{};
    for (std::size_t at = size - 1; at < raw.size(); at += step) ++counts[std::to_integer<int>(raw[at])];
    // Zeros come in all places.
    counts[0] = 0;
    // Then this byte holds an exponent, and not a part of a mantissa. A constant one codes well in any size.
    if (const double chance = chance_of_equality(counts); chance > 1.0 / 100 && chance < 1) return size;
  }
  return 8;
}

std::size_t int8_count_for(std::size_t room) {
  constexpr std::size_t scale = 2;
  const std::size_t blocks = (room - std::min(room, sizeof(CodedHeader) + scale)) / (scale + 4 * int8_block);
  return std::min(blocks * int8_block, most_raw_bytes / 4);
}

std::size_t encode_int8(Bytes floats, std::size_t phase, std::span<std::byte> room) {
  const std::span<std::byte> blocks = room.subspan(sizeof(CodedHeader));
  Writer out(blocks);
  write_int8(floats, phase, out);
  CodedHeader header{Codec::int8, static_cast<std::uint8_t>(phase), 0,
                     static_cast<std::uint32_t>(floats.size())};
  header.hash = hash_of_int8(header, blocks.first(blocks.size() - out.rest().size()));
  store_at(room.data(), header);
  return room.size() - out.rest().size();
}

Coder::Scratch& Coder::scratch() {
  if (!scratch_) scratch_ = std::make_unique_for_overwrite<Scratch>();
  return *scratch_;
}

std::size_t Coder::encode(Bytes raw, int element_size, const Hash& hash, std::span<std::byte> room) {
  const std::size_t odd_bytes = raw.size() % element_size;
  Bytes elements = raw.first(raw.size() - odd_bytes);
  const Codec codec = has_many_zeros(elements, element_size) ? Codec::sparse : Codec::planes;
  Writer out(room);
  out.put(CodedHeader{codec, static_cast<std::uint8_t>(element_size), 0,
                      static_cast<std::uint32_t>(raw.size()), hash});
  if (codec == Codec::sparse) {
    const Sparse sparse = drop_zeros(elements, element_size, scratch().gaps.data(), scratch().values.data());
    out.put(SparseCounts{static_cast<std::uint32_t>(sparse.gaps.size()),
                         static_cast<std::uint32_t>(sparse.values.size() / element_size)});
    write_plane(sparse.gaps, out);
    elements = sparse.values;
  }
  write_planes(elements, element_size, scratch().planes.data(), out);
  out.write(raw.last(odd_bytes).data(), odd_bytes);
  return out.has_failed() ? 0 : room.size() - out.rest().size();
}

bool Coder::decode(Bytes coded, std::span<std::byte> raw) {
  const std::optional<CodedHeader> header = header_of(coded);
  if (!header || header->raw_size != raw.size() || header->zero != 0) return false;
  Reader in(coded.subspan(sizeof *header));
  if (header->codec == Codec::int8) {
    if (header->parameter >= int8_block || raw.size() % 4 != 0 ||
        hash_of_int8(*header, in.rest()) != header->hash)
      return false;
    read_int8(in, header->parameter, raw);
    return !in.has_failed() && in.rest().empty();
  }
  const int size = header->parameter;
  if (header->codec > Codec::sparse || !std::has_single_bit(header->parameter) || size > 8) return false;
  const std::size_t count = raw.size() / size;
  const std::span<std::byte> elements = raw.first(count * size);
  if (header->codec == Codec::planes) {
    read_planes(in, size, scratch().planes.data(), elements);
  } else {
    const auto counts = in.get<SparseCounts>();
    if (counts.gaps > count || counts.values > count) return false;
    const Plane gaps(read_plane(in, std::span(scratch().gaps).first(counts.gaps)), counts.gaps);
    const auto values = std::span(scratch().values).first(std::size_t{counts.values} * size);
    read_planes(in, size, scratch().planes.data(), values);
    if (in.has_failed() || !restore_zeros({gaps, values}, size, elements)) return false;
  }
  in.read(raw.data() + elements.size(), raw.size() - elements.size());
  return !in.has_failed() && in.rest().empty() && hash_of(raw) == header->hash;
}

}  // namespace tutti::core
