// A cursor over the stretches of memory that hold some bytes: one, or one in each of several fused buffers.
#pragma once

#include <algorithm>

#include "engine/core/call.hpp"

namespace tutti::core {

/// The piece that holds element `first`, or else the last one.
inline const Piece* piece_at(std::span<const Piece> pieces, std::uint64_t first) {
  return &*std::prev(std::ranges::upper_bound(pieces, first, {}, &Piece::start));
}

class Runs {
 public:
  Runs(std::byte* data, std::size_t bytes) : data_(data), length_(bytes), left_(bytes) {}
  /// Of a share's input or output, from element `first` on. There must be some bytes.
  Runs(std::span<const Piece> pieces, bool is_output, std::uint64_t first, std::size_t element_size,
       std::size_t bytes)
      : left_(bytes), piece_(piece_at(pieces, first)), element_size_(element_size), is_output_(is_output) {
    enter((first - piece_->start) * element_size);
  }

  [[nodiscard]] std::byte* data() const { return data_; }
  /// Of the present stretch.
  [[nodiscard]] std::size_t length() const { return length_; }
  [[nodiscard]] std::size_t left() const { return left_; }

  /// Up to `length`.
  void advance(std::size_t bytes) {
    data_ += bytes;
    length_ -= bytes;
    left_ -= bytes;
    if (length_ > 0 || left_ == 0) return;
    do {
      ++piece_;
    } while (piece_->count == 0);
    enter(0);
  }

 private:
  void enter(std::size_t offset) {
    data_ = (is_output_ ? piece_->out : const_cast<std::byte*>(piece_->in)) + offset;
    length_ = std::min(piece_->count * element_size_ - offset, left_);
  }

  std::byte* data_ = nullptr;
  std::size_t length_ = 0;
  std::size_t left_;
  const Piece* piece_ = nullptr;
  std::size_t element_size_ = 1;
  bool is_output_ = false;
};

}  // namespace tutti::core
