#include "engine/core/buffer_layout.hpp"

#include <algorithm>
#include <array>

#include "base/copy.hpp"
#include "base/error.hpp"
#include "kernels/kernels.hpp"

namespace tutti::core {
namespace {

using Wide = __int128_t;

/// Far beyond any address, and so far from overflow that two such numbers can be added.
constexpr std::int64_t farthest = std::int64_t{1} << 61;

bool is_within_reach(Wide number) { return number > -farthest && number < farthest; }

std::int64_t checked(Wide number) {
  if (!is_within_reach(number)) fail(Status::argument, "the layout's size or offsets overflow 61 bits");
  return static_cast<std::int64_t>(number);
}

/// Takes the place of an inner layout's only part, if one stride can describe both. `count` may be unbounded.
bool absorb(BufferLayout::Part& part, const BufferLayout::Part& only) {
  if (only.count > 1) {
    if (part.count != 1 && Wide{only.count} * only.stride != part.stride) return false;
    part.count *= only.count;
    part.stride = only.stride;
  }
  part.offset += only.offset;
  part.bytes = only.bytes;
  part.inner = only.inner;
  return true;
}

void gather_runs(std::byte* to, Strided from, std::size_t bytes) {
  from.layout->walk(from.base, from.first, bytes, [to](const BufferLayout::RunSeries& runs) {
    if (runs.count == 1) return copy_bytes(to + runs.packed, runs.address, runs.length);
    copy_strided({to + runs.packed, static_cast<std::ptrdiff_t>(runs.packed_stride), runs.address,
                  runs.stride, runs.length, runs.count});
  });
}

void scatter_runs(Strided to, const std::byte* from, std::size_t bytes, bool stream) {
  // Each streamed run ends with a fence.
  constexpr std::size_t least_streamed = 4 * KiB;
  to.layout->walk(to.base, to.first, bytes, [=](BufferLayout::RunSeries runs) {
    if (stream && runs.length >= least_streamed) {
      for (; runs.count > 0; --runs.count, runs.address += runs.stride, runs.packed += runs.packed_stride)
        stream_copy(runs.address, from + runs.packed, runs.length);
    } else if (runs.count == 1) {
      copy_bytes(runs.address, from + runs.packed, runs.length);
    } else {
      copy_strided({runs.address, runs.stride, from + runs.packed,
                    static_cast<std::ptrdiff_t>(runs.packed_stride), runs.length, runs.count});
    }
  });
}

}  // namespace

BufferLayout::BufferLayout(std::span<const Part> parts, std::int64_t extent) : extent_(checked(extent)) {
  for (const Part& part : parts) add(part);
  if (size_ == 0) fail(Status::argument, "the layout holds no bytes");
  for (const Part& part : parts_) {
    runs_ += part.count * (part.inner != nullptr ? part.inner->runs_ : 1);
    if (part.inner == nullptr) continue;
    depth_ = std::max(depth_, part.inner->depth_ + 1);
    if (inner_layouts_.empty() || inner_layouts_.back().get() != part.inner)
      inner_layouts_.push_back(part.inner->shared_from_this());
  }
  if (depth_ > most_depth) fail(Status::argument, "the layout is nested more than {} deep", most_depth);
  // A walk never reads this part's count.
  endless_ = {0, 0, extent_, size_, this};
  if (parts_.size() == 1) absorb(endless_, parts_.front());
}

void BufferLayout::add(Part part) {
  if (part.inner != nullptr) part.bytes = part.inner->size_;
  if (part.count == 0 || part.bytes == 0) return;
  part.start = size_;
  size_ = checked(size_ + Wide{checked(part.count)} * checked(part.bytes));
  if (part.count == 1) part.stride = 0;
  const Wide last = Wide{part.count - 1} * checked(part.stride);
  const Wide offset = checked(part.offset);
  lowest_ = std::min(
      lowest_, checked(offset + std::min<Wide>(last, 0) + (part.inner != nullptr ? part.inner->lowest_ : 0)));
  highest_ = std::max(highest_, checked(offset + std::max<Wide>(last, 0) +
                                        (part.inner != nullptr ? part.inner->highest_ : Wide{part.bytes})));

  while (part.inner != nullptr && part.inner->parts_.size() == 1 &&
         absorb(part, part.inner->parts_.front())) {
  }
  if (part.inner == nullptr && std::cmp_equal(part.stride, part.bytes))
    part.bytes *= std::exchange(part.count, 1);
  if (!parts_.empty() && part.count == 1 && part.inner == parts_.back().inner) {
    Part& before = parts_.back();
    const std::int64_t distance = part.offset - before.offset;
    if (part.inner == nullptr && before.count == 1 && std::cmp_equal(distance, before.bytes)) {
      before.bytes += part.bytes;
      return;
    }
    if (part.bytes == before.bytes && (before.count == 1 || Wide{before.count} * before.stride == distance)) {
      if (before.count++ == 1) before.stride = distance;
      return;
    }
  }
  parts_.push_back(part);
}

const BufferLayout::Part& BufferLayout::part_at(std::uint64_t position) const {
  return *std::prev(std::ranges::upper_bound(parts_, position, {}, &Part::start));
}

std::optional<std::int64_t> BufferLayout::find_run(std::uint64_t first, std::uint64_t bytes) const {
  const Part& run = endless_;
  if (run.inner != nullptr ||
      (!std::cmp_equal(run.stride, run.bytes) && first % run.bytes + bytes > run.bytes))
    return std::nullopt;
  return run.offset + static_cast<std::int64_t>(first / run.bytes) * run.stride +
         static_cast<std::int64_t>(first % run.bytes);
}

std::optional<std::pair<std::int64_t, std::int64_t>> BufferLayout::bounds(std::uint64_t bytes) const {
  const Wide last = Wide{(bytes - 1) / size_} * extent_;
  if (!is_within_reach(last)) return std::nullopt;
  const auto distance = static_cast<std::int64_t>(last);
  return std::pair{lowest_ + std::min<std::int64_t>(distance, 0),
                   highest_ + std::max<std::int64_t>(distance, 0)};
}

void copy_packed(Strided to, Strided from, std::size_t bytes, bool stream) {
  // Finding a place in the other layout takes about as long as copying this much twice.
  constexpr std::uint64_t long_run = 512;
  if (to.layout == nullptr && from.layout == nullptr)
    return copy_bytes(to.base + to.first, from.base + from.first, bytes);
  if (to.layout == nullptr) return gather_runs(to.base + to.first, from, bytes);
  if (from.layout == nullptr) return scatter_runs(to, from.base + from.first, bytes, stream);
  if (to.base == from.base && to.layout == from.layout && to.first == from.first) return;
  if (from.layout->mean_run() >= long_run) {
    return from.layout->walk(from.base, from.first, bytes, [&](BufferLayout::RunSeries runs) {
      for (; runs.count > 0; --runs.count, runs.address += runs.stride, runs.packed += runs.packed_stride)
        scatter_runs(to.after(runs.packed), runs.address, runs.length, stream);
    });
  }
  alignas(cache_line) std::array<std::byte, 8 * KiB> tile;
  for (std::size_t done = 0; done < bytes; done += tile.size()) {
    const std::size_t length = std::min(tile.size(), bytes - done);
    gather_runs(tile.data(), from.after(done), length);
    scatter_runs(to.after(done), tile.data(), length, stream);
  }
}

}  // namespace tutti::core
