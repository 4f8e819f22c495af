// The decoders on any frame, and the encoders on any data.
#include "codec/codec.hpp"

#include <random>

#include "codec/int8.hpp"
#include "fuzz/target.hpp"

namespace tutti::fuzz {
namespace {

/// Each buffer is of just the right size, so that the address sanitizer sees any step beyond it.
std::vector<std::byte> exact_copy(std::string_view text) {
  const Bytes bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

std::string coded_frame(Bytes raw, int element_size) {
  std::string coded(3 * raw.size() + 100, '\0');
  coded.resize(Coder().encode(raw, element_size, hash_of(raw), std::as_writable_bytes(std::span(coded))));
  return coded;
}

void fuzz_decoding(std::string_view input) {
  const std::vector<std::byte> coded = exact_copy(input);
  const std::optional<CodedHeader> header = header_of(coded);
  if (!header) return;
  std::vector<std::byte> raw(header->raw_size);
  const bool is_taken = Coder().decode(coded, raw);
  if (header->codec != Codec::int8)
    return require(!is_taken || hash_of(raw) == header->hash, "a frame gives its own data");
  // No search gets past that hash.
  Reader blocks(Bytes(coded).subspan(sizeof *header));
  read_int8(blocks, header->parameter % int8_block, std::span(raw).first(raw.size() / 4 * 4));
}

void fuzz_encoding(std::string_view bytes) {
  Input input(bytes);
  const int element_size = 1 << input.number() % 4;
  const std::vector<std::byte> raw = exact_copy(input.take(most_raw_bytes));
  std::vector<std::byte> back(raw.size());
  require(Coder().decode(exact_copy(coded_frame(raw, element_size)), back) && back == raw,
          "every bit comes back");
}

/// Floats, of which `zeros` in four are zero.
std::string sample_floats(unsigned zeros) {
  std::mt19937 random(zeros);
  std::string floats;
  for (int i = 0; i < 1400; ++i)
    floats += bytes_of(random() % 4 < zeros ? 0 : std::normal_distribution<float>()(random));
  return floats;
}

Seeds coded_seeds() {
  Seeds seeds;
  for (const unsigned zeros : {0, 2, 4}) {
    const std::vector<std::byte> raw = exact_copy(sample_floats(zeros));
    for (const int element_size : {1, 2, 4, 8}) seeds.push_back(coded_frame(raw, element_size));
    std::string& coded = seeds.emplace_back(raw.size(), '\0');
    coded.resize(encode_int8(raw, zeros, std::as_writable_bytes(std::span(coded))));
  }
  return seeds;
}

Seeds data_seeds() { return {'\2' + sample_floats(0), '\1' + sample_floats(2), std::string(2000, '\0')}; }

const Target decoding_target("decoding", fuzz_decoding, coded_seeds);
const Target encoding_target("encoding", fuzz_encoding, data_seeds);

}  // namespace
}  // namespace tutti::fuzz
