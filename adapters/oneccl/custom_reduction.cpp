#include "custom_reduction.hpp"

#include <algorithm>

#include "errors.hpp"

namespace ccl::detail {
namespace {

/// With its trailer, a packet is the 16 KiB that tutti reduces at a time.
constexpr size_t largest_payload = 16 * 1024 - 64;
/// tutti's limit for a buffer.
constexpr size_t largest_input = (size_t{1} << 48) - 1;

size_t divide_up(size_t number, size_t divisor) { return (number + divisor - 1) / divisor; }

}  // namespace

CustomReduction::CustomReduction(const char* name, const call& given, const communicator& comm,
                                 const operation_attr& attr, tutti_call& described, tutti_buffers& buffers,
                                 tutti_options& options)
    : comm_(comm.weak_handle()),
      function_(attr.get<allreduce_attr_id::reduction_fn>()),
      match_id_(attr.get<operation_attr_id::match_id>()),
      dtype_(given.dtype),
      element_(element_of(given.dtype)),
      block_count_(given.count) {
  const bool scatters = described.operation == TUTTI_REDUCE_SCATTER;
  const bool receives = described.operation != TUTTI_REDUCE || given.rank == comm.rank();
  const size_t blocks = scatters ? comm.size() : 1;
  if (buffers.send == nullptr) refuse(std::string(name) + ": the send buffer is null");
  if (receives && buffers.receive == nullptr) refuse(std::string(name) + ": the receive buffer is null");
  if (block_count_ > largest_input / element_.size / blocks)
    refuse(std::string(name) + ": a count of " + std::to_string(block_count_) + " is too large");

  choose_packets(scatters ? 1 : comm.size());
  pack(static_cast<const std::byte*>(buffers.send), blocks);
  if (receives) {
    output_ = static_cast<std::byte*>(buffers.receive);
    reduced_ = packets_.get() + (scatters ? comm.rank() : 0) * packets_per_block_ * packet_bytes_;
  }

  buffers = {packets_.get(), reduced_, packets_per_block_};
  described.type = TUTTI_OPAQUE;
  options.element_size = packet_bytes_;
  options.function_context = this;
  options.function = [](const void* left, void* right, uint64_t count, void* own) {
    const auto& self = *static_cast<const CustomReduction*>(own);
    for (size_t at = 0; at < count * self.packet_bytes_; at += self.packet_bytes_)
      self.combine(static_cast<const std::byte*>(left) + at, static_cast<std::byte*>(right) + at);
  };
}

/// Some algorithms need an element for each of `parts` ranks, so there are that many packets if possible.
void CustomReduction::choose_packets(size_t parts) {
  const size_t most = std::max<size_t>(std::min(block_count_ / parts, largest_payload / element_.size), 1);
  packets_per_block_ = divide_up(block_count_, most);
  payload_bytes_ = divide_up(block_count_, packets_per_block_) * element_.size;
  packet_bytes_ = divide_up(payload_bytes_ + sizeof(Trailer), alignment) * alignment;
}

void CustomReduction::pack(const std::byte* input, size_t blocks) {
  const size_t total = blocks * packets_per_block_ * packet_bytes_;
  packets_.reset(static_cast<std::byte*>(operator new(total, std::align_val_t{alignment}, std::nothrow)));
  if (!packets_)
    refuse<host_bad_alloc>("a custom reduction cannot allocate " + std::to_string(total) +
                           " bytes to copy its input");
  std::byte* packet = packets_.get();
  for (size_t offset = 0; offset < blocks * block_count_ * element_.size; packet += packet_bytes_) {
    const size_t bytes = payload_at(offset);
    std::memcpy(packet, input + offset, bytes);
    // The padding travels too.
    std::memset(packet + bytes, 0, packet_bytes_ - bytes);
    set_trailer(packet, {offset, block_count_, element_.size, element_.type, 0});
    offset += bytes;
  }
}

void CustomReduction::combine(const std::byte* left, std::byte* right) const {
  Trailer trailer = trailer_of(right);
  const auto fits = [&](const Trailer& other) {
    return other.mismatched == 0 && other.offset == trailer.offset && other.count == block_count_ &&
           other.element_size == element_.size && other.type == element_.type;
  };
  if (!fits(trailer) || !fits(trailer_of(left))) {
    trailer.mismatched = 1;
    return set_trailer(right, trailer);
  }
  const size_t count = payload_at(trailer.offset) / element_.size;
  const fn_context context{match_id_.c_str(), trailer.offset};
  size_t out_count = count;
  function_(left, count, right, &out_count, dtype_, &context);
}

void CustomReduction::unpack() const {
  if (reduced_ == nullptr || is_mismatched()) return;
  for (size_t index = 0; index < packets_per_block_; ++index) {
    const size_t offset = index * payload_bytes_;
    std::memcpy(output_ + offset, reduced_ + index * packet_bytes_, payload_at(offset));
  }
}

const char* CustomReduction::abort_if_mismatched() const {
  if (!is_mismatched()) return nullptr;
  const char* const cause = "the ranks gave different counts or datatypes to a custom reduction";
  if (const auto comm = comm_.lock()) tutti_abort(comm.get(), cause);
  return cause;
}

/// The last packet of a block may be short.
size_t CustomReduction::payload_at(size_t offset) const {
  const size_t block_bytes = block_count_ * element_.size;
  return std::min(payload_bytes_, block_bytes - offset % block_bytes);
}

CustomReduction::Trailer CustomReduction::trailer_of(const std::byte* packet) const {
  Trailer trailer{};
  std::memcpy(&trailer, packet + packet_bytes_ - sizeof trailer, sizeof trailer);
  return trailer;
}

void CustomReduction::set_trailer(std::byte* packet, const Trailer& trailer) const {
  std::memcpy(packet + packet_bytes_ - sizeof trailer, &trailer, sizeof trailer);
}

/// Every rank has a part in every packet, so the first tells.
bool CustomReduction::is_mismatched() const {
  return reduced_ != nullptr && trailer_of(reduced_).mismatched != 0;
}

}  // namespace ccl::detail
