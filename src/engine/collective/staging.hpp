// The caller's side of one slice: where each share's elements are while the plan runs.
//
// Mostly that is the caller's own memory. Elements that must be converted are loaded into scratch first and
// stored back afterwards. So are those of fused buffers, unless the steps read them in runs.
#pragma once

#include <vector>

#include "engine/core/call.hpp"
#include "engine/device/device_context.hpp"
#include "memory/host/pool.hpp"

namespace tutti::core {

class Staging {
 public:
  struct View {
    const std::byte* in;
    std::byte* out;
    std::size_t count;
  };

  /// Shows each share from element `first` on.
  void load(const Call& call, const Binding& binding, std::uint64_t first, Pool& pool) {
    const int shares = binding.plan->flow.role.shares();
    if (std::ssize(views_) < shares) [[unlikely]]
      views_.resize(shares);
    is_in_runs_ = false;
    if (call.buffers > 1 || binding.copied) [[unlikely]]
      return load_in_pieces(call, binding, first, pool);
    for (int share = 0; share < shares; ++share)
      views_[share] = direct_view(call.pieces[share], binding, first);
  }

  [[nodiscard]] const View& view(int share) const { return views_[share]; }
  /// Then the views have no addresses.
  [[nodiscard]] bool is_in_runs() const { return is_in_runs_; }
  [[nodiscard]] bool uses_scratch() const { return !buffers_.empty(); }

  void store(const Call& call, const Binding& binding, std::uint64_t first);
  void release(Pool& pool);

 private:
  struct Buffer {
    std::byte* data;
    std::size_t bytes;
    int output_share;  ///< Negative for an input.
  };

  static View direct_view(const Piece& piece, const Binding& binding, std::uint64_t first) {
    const std::uint64_t skipped = std::min(first - piece.start, piece.count);
    const std::size_t offset = skipped * binding.element_size;
    return {piece.in == nullptr ? nullptr : piece.in + offset,
            piece.out == nullptr ? nullptr : piece.out + offset,
            std::min(piece.count - skipped, binding.slice_elements)};
  }

  void load_in_pieces(const Call& call, const Binding& binding, std::uint64_t first, Pool& pool);

  bool is_in_runs_ = false;
  std::vector<View> views_;
  std::vector<Buffer> buffers_;
  DeviceContext* device_ = nullptr;  ///< Theirs, if they are on a device.
};

}  // namespace tutti::core
