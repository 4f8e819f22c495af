#include "engine/collective/independence.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

class AddressRange {
 public:
  void add(const std::byte* data, std::size_t bytes) {
    if (data == nullptr || bytes == 0) return;
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    begin_ = std::min(begin_, address);
    end_ = std::max(end_, address + bytes);
  }
  [[nodiscard]] bool meets(const AddressRange& other) const {
    return begin_ < other.end_ && other.begin_ < end_;
  }

 private:
  std::uintptr_t begin_ = UINTPTR_MAX;
  std::uintptr_t end_ = 0;
};

struct Footprint {
  explicit Footprint(const Call& call) {
    for (const Piece& piece : call.pieces) {
      read.add(piece.in, piece.count * call.shape.element_size);
      written.add(piece.out, piece.count * call.shape.element_size);
    }
    for (const std::span<std::byte> zeros : call.padding) written.add(zeros.data(), zeros.size());
  }

  AddressRange read;
  AddressRange written;
};

/// A barrier is there to keep calls apart. The others have an order or counts of their own to keep.
bool is_plain_collective(const Call& call) {
  return call.shape.operation != Operation::barrier && call.device == nullptr && call.function == nullptr &&
         !call.shape.strided && !has_private_counts(call.shape.operation) &&
         !call.mpi_semantics.adds_no_waits && call.mpi_semantics.redirect == nullptr;
}

}  // namespace

bool are_independent(const Call& first, const Call& second) {
  if (!is_plain_collective(first) || !is_plain_collective(second)) return false;
  const Footprint early(first);
  const Footprint late(second);
  return !early.written.meets(late.read) && !early.written.meets(late.written) &&
         !early.read.meets(late.written);
}

}  // namespace tutti::core
