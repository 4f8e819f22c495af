// Where a buffer's bytes lie, if not in one run: what tutti_layout describes.
//
// A layout is a tree. Each part repeats a run of bytes, or another layout, at a stride. The whole repeats at
// its extent without end, so any byte of the packed data has a place.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/types.hpp"

namespace tutti::core {

class BufferLayout : public std::enable_shared_from_this<BufferLayout> {
 public:
  struct Part {
    std::int64_t offset = 0;
    std::uint64_t count = 0;
    std::int64_t stride = 0;
    std::uint64_t bytes = 0;              ///< Of one repetition.
    const BufferLayout* inner = nullptr;  ///< Null for a run.
    std::uint64_t start = 0;              ///< Packed bytes in the parts before.
  };
  /// Equal runs, and where they belong in the packed data.
  struct RunSeries {
    std::byte* address;
    std::ptrdiff_t stride;
    std::size_t packed;
    std::size_t packed_stride;
    std::size_t length;
    std::size_t count;
  };

  /// It joins what it can, so that a walk meets few and long runs. Throws if the layout is too large.
  BufferLayout(std::span<const Part> parts, std::int64_t extent);
  BufferLayout(const BufferLayout&) = delete;
  BufferLayout& operator=(const BufferLayout&) = delete;

  /// Packed bytes in one repetition.
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::int64_t extent() const { return extent_; }
  [[nodiscard]] std::uint64_t mean_run() const { return size_ / runs_; }
  /// The offset of those packed bytes, if they are one run.
  [[nodiscard]] std::optional<std::int64_t> find_run(std::uint64_t first, std::uint64_t bytes) const;
  /// Offsets between which the first `bytes` lie. Nothing if they overflow.
  [[nodiscard]] std::optional<std::pair<std::int64_t, std::int64_t>> bounds(std::uint64_t bytes) const;

  /// Calls visit(RunSeries) until those packed bytes are covered, in no fixed order.
  void walk(std::byte* base, std::uint64_t first, std::size_t bytes, const auto& visit) const {
    walk_part(endless_, base, first, bytes, 0, visit);
  }

 private:
  static constexpr int most_depth = 1000;
  /// A layout of this many runs or fewer is a record, whose fields are best copied for many records at once.
  static constexpr std::uint64_t most_fields = 16;

  void add(Part part);
  static std::byte* moved(std::byte* address, std::uint64_t times, std::int64_t stride) {
    return address + static_cast<std::ptrdiff_t>(times) * stride;
  }

  static void walk_part(const Part& part, std::byte* base, std::uint64_t first, std::size_t bytes,
                        std::size_t packed, const auto& visit) {
    std::byte* address = base + part.offset;
    if (first >= part.bytes) {
      address = moved(address, first / part.bytes, part.stride);
      first %= part.bytes;
    }
    for (std::size_t done = 0; done < bytes; first = 0) {
      const std::size_t left = bytes - done;
      const std::size_t length = std::min(left, part.bytes - first);
      std::size_t count = 1;
      if (part.inner == nullptr) {
        if (length == part.bytes && left > length) count = left / length;
        visit(RunSeries{address + first, part.stride, packed + done, length, length, count});
      } else if (length == part.bytes && left >= 4 * length && part.inner->is_record()) {
        count = std::min<std::size_t>(left / length, 128);
        part.inner->walk_fields({address, part.stride, packed + done, length, 0, count}, visit);
      } else {
        part.inner->walk_parts(address, first, length, packed + done, visit);
      }
      address = moved(address, count, part.stride);
      done += count * length;
    }
  }

  void walk_parts(std::byte* base, std::uint64_t first, std::size_t bytes, std::size_t packed,
                  const auto& visit) const {
    const Part* part = first == 0 ? parts_.data() : &part_at(first);
    for (first -= part->start; bytes > 0; ++part, first = 0) {
      const std::size_t length = std::min(bytes, part->count * part->bytes - first);
      if (part->inner == nullptr && part->count == 1) {
        visit(RunSeries{base + part->offset + first, 0, packed, 0, length, 1});
      } else {
        walk_part(*part, base, first, length, packed, visit);
      }
      packed += length;
      bytes -= length;
    }
  }

  void walk_fields(const RunSeries& records, const auto& visit) const {
    for (const Part& part : parts_) {
      for (std::uint64_t i = 0; i < part.count; ++i) {
        visit(RunSeries{moved(records.address + part.offset, i, part.stride), records.stride,
                        records.packed + part.start + i * part.bytes, records.packed_stride, part.bytes,
                        records.count});
      }
    }
  }

  [[nodiscard]] bool is_record() const { return depth_ == 1 && runs_ <= most_fields; }
  [[nodiscard]] const Part& part_at(std::uint64_t position) const;

  std::vector<Part> parts_;
  std::vector<std::shared_ptr<const BufferLayout>> inner_layouts_;
  Part endless_;
  std::int64_t extent_;
  std::uint64_t size_ = 0;
  std::uint64_t runs_ = 0;
  std::int64_t lowest_ = INT64_MAX;
  std::int64_t highest_ = INT64_MIN;
  int depth_ = 1;
};

/// Packed bytes in a buffer. Without a layout they are one run.
struct Strided {
  std::byte* base = nullptr;
  const BufferLayout* layout = nullptr;
  std::uint64_t first = 0;

  [[nodiscard]] Strided after(std::uint64_t bytes) const { return {base, layout, first + bytes}; }
};

/// With `stream`, long runs are written past the caches.
void copy_packed(Strided to, Strided from, std::size_t bytes, bool stream = false);

}  // namespace tutti::core
