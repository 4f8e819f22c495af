// Applies a call's layouts to its pieces, which have been laid out as if the buffers were packed.
#include <algorithm>

#include "api/arguments.hpp"
#include "api/layouts.hpp"
#include "base/error.hpp"

namespace tutti::core {
namespace {

/// Those bytes, from the start of the repetition that holds the first. If they are one run, with no layout.
Strided simplified(Strided bytes, std::uint64_t length, const char* name) {
  const BufferLayout& layout = *bytes.layout;
  if (!layout.bounds(bytes.first + length)) fail(Status::argument, "{} reaches beyond any address", name);
  if (const auto offset = layout.find_run(bytes.first, length)) return {bytes.base + *offset};
  return {bytes.base + static_cast<std::int64_t>(bytes.first / layout.size()) * layout.extent(), &layout,
          bytes.first % layout.size()};
}

/// A message takes several buffers as one, so each run becomes a buffer.
void cut_into_runs(Call& call, std::size_t most_runs) {
  const bool sends = call.shape.operation == Operation::send;
  const Strided whole = sends ? call.input_of(0) : call.output_of(0);
  const std::size_t size = call.shape.element_size;
  call.pieces.clear();
  whole.layout->walk(whole.base, whole.first, call.longest_share * size, [&](BufferLayout::RunSeries runs) {
    if (runs.length % size != 0) fail(Status::argument, "a message's layout must not split its elements");
    if (call.pieces.size() + runs.count > most_runs)
      fail(Status::argument, "a message's layout may cut it into {} runs at most", most_runs);
    for (; runs.count > 0; --runs.count, runs.address += runs.stride, runs.packed += runs.packed_stride) {
      call.pieces.push_back({sends ? runs.address : nullptr, sends ? nullptr : runs.address,
                             runs.packed / size, runs.length / size});
    }
  });
  std::ranges::sort(call.pieces, {}, &Piece::start);
  call.buffers = call.pieces.size();
  call.shape.fused = call.buffers > 1;
  call.shape.strided = false;
}

}  // namespace

void Arguments::apply_layouts(const tutti_buffers& given, const tutti_options& options, const Role& role,
                              Call& call) {
  const Operation operation = call.shape.operation;
  if (call.shape.fused) fail(Status::unsupported, "a fused call cannot have layouts");
  if (memory_ != MemoryKind::host) fail(Status::unsupported, "buffers on a device cannot have layouts");
  if (options.receive_layouts != nullptr && operation == Operation::reduce_scatter_padded)
    fail(Status::unsupported, "an output that is padded cannot have a layout");
  const bool sends_blocks = is_one_of(role.pattern, Pattern::reduce_scatter, Pattern::scatter);
  const bool has_send_offsets = has_counts(operation) && given.send_offsets != nullptr &&
                                (sends_blocks || role.pattern == Pattern::alltoall);
  const bool has_receive_offsets = has_counts(operation) && given.receive_offsets != nullptr && !sends_blocks;

  call.layouts.assign(call.pieces.size(), {});
  for (std::size_t share = 0; share < call.pieces.size(); ++share) {
    Piece& piece = call.pieces[share];
    const auto apply = [&](auto*& data, Call::PieceLayout& own, const tutti_layout* const* layouts,
                           bool has_offsets, const void* buffer, const char* name) {
      if (data == nullptr || layouts == nullptr || piece.count == 0) return;
      const tutti_layout* layout = layouts[has_offsets ? share % role.ranks : 0];
      if (layout == nullptr) return;
      auto* const start = const_cast<std::byte*>(has_offsets ? data : static_cast<const std::byte*>(buffer));
      const Strided bytes =
          simplified({start, layout->shared.get(), static_cast<std::uint64_t>(data - start)},
                     piece.count * call.shape.element_size, name);
      data = bytes.base;
      own = {bytes.layout, bytes.first};
      if (bytes.layout == nullptr) return;
      call.shape.strided = true;
      if (layouts_.empty() || layouts_.back() != layout->shared) layouts_.push_back(layout->shared);
    };
    apply(piece.in, call.layouts[share].in, options.send_layouts, has_send_offsets, given.send, "send");
    apply(piece.out, call.layouts[share].out, options.receive_layouts, has_receive_offsets, given.receive,
          "receive");
  }
  if (call.shape.strided && !is_collective(operation)) cut_into_runs(call, most_buffers);
}

/// Blocks with layouts may well interleave. So only the two sides are compared, each as a whole.
void Arguments::list_strided_ranges(const Role& role, Call& call) {
  std::array<Range, 2> sides{{{UINTPTR_MAX, 0, false}, {UINTPTR_MAX, 0, true}}};
  const auto add = [&](Range& side, Strided bytes, std::uint64_t count) {
    const std::uint64_t length = count * call.shape.element_size;
    if (bytes.base == nullptr || length == 0) return;
    const auto base = reinterpret_cast<std::uintptr_t>(bytes.base);
    const auto bounds = bytes.layout != nullptr ? bytes.layout->bounds(bytes.first + length) : std::nullopt;
    side.begin = std::min(side.begin, base + (bounds ? bounds->first : 0));
    side.end = std::max(side.end, base + (bounds ? bounds->second : length));
  };
  const int shift = role.pattern == Pattern::alltoall ? role.ranks : 0;
  for (int share = 0; share + shift < role.shares(); ++share) {
    const Strided in = call.input_of(share);
    const Strided out = call.output_of(share + shift);
    const std::uint64_t count = call.pieces[share].count;
    const bool in_place = in.base != nullptr && in.base == out.base && in.layout == out.layout &&
                          in.first == out.first && count == call.pieces[share + shift].count;
    call.shape.in_place |= in_place;
    if (!in_place) add(sides[0], in, count);
    // The root's own block of a scatter in place stays as it is.
    if (!in_place || role.pattern != Pattern::scatter) add(sides[1], out, call.pieces[share + shift].count);
  }
  for (const Range& side : sides) {
    if (side.begin < side.end) ranges_.push_back(side);
  }
}

}  // namespace tutti::core
