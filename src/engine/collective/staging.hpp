// The caller's side of one slice: where each share's elements are while the plan runs.
//
// Mostly that is the caller's own memory. Elements that must be converted are loaded into scratch first and
// stored back afterwards. So are those of fused buffers, unless the steps read them in runs, and those that
// have a layout and are reduced.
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
    is_in_runs_ = is_strided_ = false;
    if (call.buffers > 1 || binding.copied || call.shape.strided) [[unlikely]]
      return load_in_pieces(call, binding, first, pool);
    for (int share = 0; share < shares; ++share)
      views_[share] = direct_view(call.pieces[share], binding, first);
  }

  [[nodiscard]] const View& view(int share) const { return views_[share]; }
  /// Then the views have no addresses.
  [[nodiscard]] bool is_in_runs() const { return is_in_runs_; }
  /// Then the sides that have a layout have none.
  [[nodiscard]] bool is_strided() const { return is_strided_; }
  [[nodiscard]] bool uses_scratch() const { return !buffers_.empty(); }

  void store(const Call& call, const Binding& binding, std::uint64_t first);
  void release(Pool& pool);

 private:
  struct Buffer {
    std::byte* data;
    std::size_t bytes;
    int output_share;  ///< Negative for an input.
    bool is_packed;    ///< It holds the caller's elements as they are, from a side with a layout.
  };

  static View direct_view(const Piece& piece, const Binding& binding, std::uint64_t first) {
    const std::uint64_t skipped = std::min(first - piece.start, piece.count);
    const std::size_t offset = skipped * binding.element_size;
    return {piece.in == nullptr ? nullptr : piece.in + offset,
            piece.out == nullptr ? nullptr : piece.out + offset,
            std::min(piece.count - skipped, binding.slice_elements)};
  }

  void load_in_pieces(const Call& call, const Binding& binding, std::uint64_t first, Pool& pool);
  std::byte* take(Pool& pool, std::size_t bytes, int output_share, bool is_packed = false);
  /// Makes `packed_[share]` a piece of `count` elements from `first` on, which lie in one run.
  void pack_share(const Call& call, const Role& role, int share, std::uint64_t first, std::size_t count,
                  Pool& pool);
  [[nodiscard]] std::span<const Piece> pieces_of(const Call& call, int share) const {
    return call.shape.strided ? std::span(packed_).subspan(share, 1) : call.pieces_of(share);
  }

  bool is_in_runs_ = false;
  bool is_strided_ = false;
  std::vector<Piece> packed_;
  std::vector<View> views_;
  std::vector<Buffer> buffers_;
  DeviceContext* device_ = nullptr;  ///< Theirs, if they are on a device.
};

}  // namespace tutti::core
