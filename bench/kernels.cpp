// The speed of the kernels on one core. Rates count the bytes of one input.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <string>
#include <vector>

#include "kernels/kernels.hpp"

namespace {

using namespace tutti::core;

struct alignas(cache_line) Line {
  std::byte bytes[cache_line];
};

/// Buffers a few lines apart in their pages: equal offsets would make loads wait for unrelated stores.
class Buffers {
 public:
  // The bytes make a normal number in every float format.
  Buffers(std::size_t count, std::size_t bytes) : stride_(bytes / cache_line + 3), lines_(count * stride_) {
    for (Line& line : lines_) std::ranges::fill(line.bytes, std::byte{0x3C});
  }
  std::byte* operator[](std::size_t index) { return lines_[index * stride_].bytes; }

 private:
  std::size_t stride_;
  std::vector<Line> lines_;
};

void fold(benchmark::State& state, Type type, Operator op, bool copy, bool stream) {
  const auto bytes = static_cast<std::size_t>(state.range(0));
  std::vector<const std::byte*> inputs(state.range(1));
  Buffers buffers(inputs.size() + 2, bytes);
  for (std::size_t k = 0; k < inputs.size(); ++k) inputs[k] = buffers[k + 2];
  const Fold call{inputs, bytes / size_of(type), buffers[0], copy ? buffers[1] : nullptr, stream};
  const FoldKernel kernel = fold_kernel(type, op);
  while (state.KeepRunning()) kernel(call);
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void stages(benchmark::State& state, Type type) {
  const std::size_t count = state.range(0) / size_of(type);
  Buffers buffers(3, count * size_of(wide_type(type)));
  const Stages mean{.type = type, .op = Operator::mean, .ranks = 3, .inputs = 3};
  while (state.KeepRunning()) {
    prepare(mean, buffers[0], buffers[1], count);
    finish(mean, buffers[1], buffers[2], count);
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void copy(benchmark::State& state) {
  Buffers buffers(2, state.range(0));
  while (state.KeepRunning()) stream_copy(buffers[0], buffers[1], state.range(0));
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void add_fold(Type type, Operator op, bool copy, bool stream, const std::vector<std::int64_t>& inputs) {
  const std::string name = std::string(name_of(op)) + "/" + std::string(name_of(type)) +
                           (copy ? "/copy" : "") + (stream ? "/stream" : "");
  benchmark::RegisterBenchmark(name.c_str(), fold, type, op, copy, stream)
      ->ArgNames({"bytes", "inputs"})
      ->ArgsProduct({{8, KiB, 16 * KiB, 128 * KiB}, inputs});
}

}  // namespace

int main(int argc, char** argv) {
  for (const Type type : {Type::float32, Type::bfloat16, Type::float16}) {
    add_fold(type, Operator::sum, false, false, {2, 4, 16});
    add_fold(type, Operator::sum, true, false, {2});
    add_fold(type, Operator::sum, true, true, {2});
    add_fold(type, Operator::mean, false, false, {2});
    add_fold(type, Operator::max, false, false, {2});
    benchmark::RegisterBenchmark(("stages/" + std::string(name_of(type))).c_str(), stages, type)
        ->Arg(16 * KiB);
  }
  for (const Type type : {Type::int8, Type::int64, Type::float64})
    add_fold(type, Operator::sum, false, false, {2});
  benchmark::RegisterBenchmark("stream_copy", copy)->Arg(KiB)->Arg(128 * KiB);

  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
