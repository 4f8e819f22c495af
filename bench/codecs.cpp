// The codecs' ratios and speeds on one core, on the files that bench/torch/real_tensors.py writes.
//
//   bench_codecs FOLDER
#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <vector>

#include "base/error.hpp"
#include "codec/codec.hpp"

namespace {

using namespace tutti::core;

/// In the frames that a TCP link takes. Each has just been read, as it has when a reduction has made it.
void measure(const std::string& folder, const char* name, bool is_int8) {
  constexpr std::size_t frame = 128 * KiB;
  std::ifstream stream(folder + "/" + name, std::ios::binary);
  const std::string file(std::istreambuf_iterator<char>(stream), {});
  if (file.size() < frame) fail(Status::argument, "{}/{} is missing or too short", folder, name);
  Coder coder;
  std::vector<std::byte> raw(frame);
  std::vector<std::byte> coded(2 * frame);
  std::array<std::vector<double>, 2> rates;
  std::size_t coded_bytes = 0;
  const std::size_t frames = file.size() / frame;
  for (int pass = 0; pass < 9; ++pass) {
    std::array<std::chrono::duration<double>, 2> times{};
    coded_bytes = 0;
    for (std::size_t index = 0; index < frames; ++index) {
      std::ranges::copy(std::as_bytes(std::span(file)).subspan(index * frame, frame), raw.begin());
      const Clock::time_point start = Clock::now();
      const std::size_t size = is_int8 ? encode_int8(raw, 0, coded)
                                       : coder.encode(raw, guess_element_size(raw), hash_of(raw), coded);
      const Clock::time_point middle = Clock::now();
      if (!coder.decode(std::span(coded).first(size), raw))
        fail(Status::internal, "a frame of {} does not decode", name);
      times = {times[0] + (middle - start), times[1] + (Clock::now() - middle)};
      coded_bytes += size;
    }
    for (const int side : {0, 1})
      rates.at(side).push_back(static_cast<double>(frames * frame) / times.at(side).count() / 1e9);
  }
  for (std::vector<double>& side : rates) std::ranges::sort(side);
  fmt::print("{} {}: {:.2f} times smaller, {:.1f} GB/s to code, {:.1f} to decode\n", name,
             is_int8 ? "int8" : "lossless",
             static_cast<double>(frames * frame) / static_cast<double>(coded_bytes), rates[0][4],
             rates[1][4]);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) fail(Status::argument, "usage: bench_codecs FOLDER");
  for (const char* name : {"gradients0.float32", "gradients0.bfloat16", "weights.bfloat16"})
    measure(argv[1], name, false);
  measure(argv[1], "gradients0.float32", true);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
