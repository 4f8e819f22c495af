// A fold with the program's operator.
#pragma once

#include <array>

#include "engine/core/call.hpp"

namespace tutti::core {

/// Of `count` elements from `first` on. The operator overwrites its right side, so each step works on a copy:
/// in one of the `tiles`, which hold that many elements, or at last in the output.
inline void fold_with_operator(const Call& call, const Fold& fold, std::size_t first, std::size_t count,
                               std::array<std::byte*, 2> tiles) {
  const std::size_t offset = first * call.shape.element_size;
  const std::size_t bytes = count * call.shape.element_size;
  std::byte* const out = fold.out + offset;
  const std::byte* left = fold.inputs.front() + offset;
  for (std::size_t i = 1; i < fold.inputs.size(); ++i) {
    std::byte* right = i + 1 == fold.inputs.size() && out != left ? out : tiles[i % 2];
    if (right != fold.inputs[i] + offset) copy_bytes(right, fold.inputs[i] + offset, bytes);
    call.function(left, right, count, call.function_context);
    left = right;
  }
  if (left != out) copy_bytes(out, left, bytes);
  if (fold.copy != nullptr) copy_bytes(fold.copy + offset, left, bytes);
}

}  // namespace tutti::core
