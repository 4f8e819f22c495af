// Copies and reductions, cut into parts for several threads.
#pragma once

#include "base/copy.hpp"
#include "kernels/kernels.hpp"
#include "kernels/worker_pool.hpp"

namespace tutti::core {

/// The threads that one call may use: the driver alone, or with the worker pool.
class Workers {
 public:
  /// A shorter call would be over before a worker had woken.
  static constexpr std::size_t least_call_bytes = MiB;

  Workers() = default;
  Workers(WorkerPool& worker_pool, int count)
      : worker_pool_(&worker_pool), count_(static_cast<std::size_t>(count)) {}

  [[nodiscard]] bool are_several() const { return count_ > 1; }
  [[nodiscard]] Workers for_call_of(std::uint64_t bytes) const {
    return bytes < least_call_bytes ? Workers() : *this;
  }

  /// Calls work(first, count) on runs that together cover the elements.
  void spread(std::size_t elements, std::size_t element_size, const auto& work) const {
    if (!shares(elements * element_size)) [[likely]]
      return work(0, elements);
    const std::size_t parts = std::min(count_, elements * element_size / least_part_bytes);
    // Whole cache lines, whatever the elements' size.
    const std::size_t each = ((elements - 1) / parts / cache_line + 1) * cache_line;
    const auto part = [&](std::size_t index) { work(index * each, std::min(each, elements - index * each)); };
    worker_pool_->run(
        {[](const void* context, std::size_t index) { (*static_cast<decltype(&part)>(context))(index); },
         &part},
        static_cast<std::uint32_t>((elements - 1) / each + 1));
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes, bool stream = false) const {
    spread(bytes, 1, [=](std::size_t first, std::size_t count) {
      stream ? stream_copy(to + first, from + first, count) : copy_bytes(to + first, from + first, count);
    });
  }

  /// Each element is folded as by one thread, so the bits are the same.
  void fold(FoldKernel kernel, const Fold& whole, std::size_t element_size) const {
    shares(whole.count * element_size) ? fold_in_parts(kernel, whole, element_size) : kernel(whole);
  }

 private:
  /// Handing a part over costs about as much as copying a quarter of this.
  static constexpr std::size_t least_part_bytes = 16 * KiB;

  [[nodiscard]] bool shares(std::size_t bytes) const {
    return are_several() && bytes >= 2 * least_part_bytes;
  }
  void fold_in_parts(FoldKernel kernel, const Fold& whole, std::size_t element_size) const;

  WorkerPool* worker_pool_ = nullptr;
  std::size_t count_ = 1;
};

}  // namespace tutti::core
