#include "base/copy.hpp"

#include <array>
#include <atomic>
#include <utility>

namespace tutti::core {

void copy_in_vectors(std::byte* to, const std::byte* from, std::size_t bytes) {
  using Vector = char __attribute__((vector_size(16)));
  // A load would wait for an earlier store to the same place in another page, so a batch loads first.
  constexpr std::size_t batch = 8;
  for (; bytes >= batch * sizeof(Vector); bytes -= batch * sizeof(Vector)) {
    std::array<Vector, batch> held;
#pragma GCC unroll 8
    for (Vector& one : held) std::memcpy(&one, std::exchange(from, from + sizeof one), sizeof one);
#pragma GCC unroll 8
    for (const Vector& one : held) std::memcpy(std::exchange(to, to + sizeof one), &one, sizeof one);
    // Otherwise the compiler may turn the loop back into memcpy.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  std::memcpy(to, from, bytes);
}

}  // namespace tutti::core
