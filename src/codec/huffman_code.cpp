#include "codec/huffman_code.hpp"

#include <algorithm>
#include <utility>

namespace tutti::core {
namespace {

/// Counts about `most` bytes, in short runs from all over the plane. Gives how many it has counted.
std::size_t count_sample(Plane plane, std::size_t most, std::span<std::uint32_t> counts) {
  constexpr std::size_t run = 8;
  // Odd, so that it does not keep hitting the same columns of a matrix.
  const std::size_t step = run * (plane.size() / most | 1);
  std::size_t counted = 0;
  for (std::size_t at = 0; at + run <= plane.size(); at += step, counted += run) {
    for (const std::uint8_t byte : plane.subspan(at, run)) ++counts[byte];
  }
  return counted;
}

std::uint16_t reversed(std::uint32_t bits, int length) {
  std::uint32_t result = 0;
  for (int bit = 0; bit < length; ++bit) result = result << 1 | (bits >> bit & 1);
  return static_cast<std::uint16_t>(result);
}

}  // namespace

double chance_of_equality(std::span<const std::uint32_t> counts) {
  std::uint64_t all = 0;
  std::uint64_t equal = 0;
  for (const std::uint64_t count : counts) {
    all += count;
    equal += count * count;
  }
  return all < 2 ? 0 : static_cast<double>(equal - all) / static_cast<double>(all * (all - 1));
}

std::optional<HuffmanCode> HuffmanCode::fit(Plane plane) {
  Counts counts{};
  // Most planes hold mantissas, which a small sample gives away.
  count_sample(plane, 256, counts);
  if (chance_of_equality(counts) < 1.0 / 128) return std::nullopt;
  counts = {};
  const std::size_t counted = count_sample(plane, 2048, counts);
  // What was seen once stands for all that was not seen.
  counts[escape] = 1;
  for (std::uint32_t& count : std::span(counts).first(escape)) {
    if (count == 1) counts[escape] += std::exchange(count, 0);
  }
  HuffmanCode code;
  for (Counts flatter = counts; !code.set_lengths(flatter);) {
    for (std::uint32_t& count : flatter) count = (count + 1) / 2;
  }
  std::uint64_t bits = 8 * std::uint64_t{counts[escape]};
  for (int symbol = 0; symbol <= escape; ++symbol)
    bits += std::uint64_t{counts[symbol]} * code.lengths_[symbol];
  // Seven and a half bits a byte.
  return 2 * bits <= 15 * counted && code.set_bits() ? std::optional(code) : std::nullopt;
}

bool HuffmanCode::set_lengths(const Counts& counts) {
  struct Node {
    std::uint32_t weight;
    std::uint16_t symbol;
    std::uint16_t above;  ///< First its parent, and then its depth.
  };
  std::array<Node, 2 * escape + 1> nodes;
  std::size_t leaves = 0;
  for (int symbol = 0; symbol <= escape; ++symbol) {
    if (counts[symbol] > 0) nodes[leaves++] = {counts[symbol], static_cast<std::uint16_t>(symbol), 0};
  }
  std::ranges::sort(std::span(nodes).first(leaves), {},
                    [](const Node& node) { return node.weight << 9 | node.symbol; });
  // Inner nodes come out in order of weight too, so the lightest node heads one of the two lists.
  std::size_t end = leaves;
  for (std::size_t leaf = 0, inner = leaves; end < 2 * leaves - 1; ++end) {
    nodes[end].weight = 0;
    for (int child = 0; child < 2; ++child) {
      const bool is_leaf = leaf < leaves && (inner == end || nodes[leaf].weight <= nodes[inner].weight);
      Node& lightest = nodes[is_leaf ? leaf++ : inner++];
      lightest.above = static_cast<std::uint16_t>(end);
      nodes[end].weight += lightest.weight;
    }
  }
  nodes[end - 1].above = 0;
  for (std::size_t node = end - 1; node-- > 0;) nodes[node].above = nodes[nodes[node].above].above + 1;
  for (const Node& leaf : std::span(nodes).first(leaves))
    lengths_[leaf.symbol] = static_cast<std::uint8_t>(leaf.above);
  return std::ranges::max(lengths_) <= longest;
}

bool HuffmanCode::set_bits() {
  std::array<std::uint32_t, longest + 2> next{};
  for (const int length : lengths_) {
    if (length > longest) return false;
    if (length > 0) next[length + 1] += 2;
  }
  for (int length = 2; length <= longest + 1; ++length) next[length] += 2 * next[length - 1];
  if (next[longest + 1] != 2U << longest) return false;
  for (int symbol = 0; symbol <= escape; ++symbol) {
    if (const int length = lengths_[symbol]; length > 0) bits_[symbol] = reversed(next[length]++, length);
  }
  return true;
}

// The escape's length, the first and the last pair of bytes that have a code, and a byte for each pair.
void HuffmanCode::write(Writer& out) const {
  const auto pair_at = [&](std::size_t pair) {
    return static_cast<std::uint8_t>(lengths_[2 * pair] | lengths_[2 * pair + 1] << 4);
  };
  std::uint8_t first = 0;
  std::uint8_t last = escape / 2 - 1;
  while (pair_at(first) == 0) ++first;
  while (pair_at(last) == 0) --last;
  out.put(std::array{lengths_[escape], first, last});
  for (std::size_t pair = first; pair <= last; ++pair) out.put(pair_at(pair));
}

std::optional<HuffmanCode> HuffmanCode::read(Reader& in) {
  const auto [escape_length, first, last] = in.get<std::array<std::uint8_t, 3>>();
  if (last >= escape / 2) return std::nullopt;
  HuffmanCode code;
  code.lengths_[escape] = escape_length;
  for (std::size_t pair = first; pair <= last; ++pair) {
    const auto both = in.get<std::uint8_t>();
    code.lengths_[2 * pair] = both & 15;
    code.lengths_[2 * pair + 1] = both >> 4;
  }
  return !in.has_failed() && code.set_bits() ? std::optional(code) : std::nullopt;
}

}  // namespace tutti::core
