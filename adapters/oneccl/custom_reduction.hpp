// A reduction by the program's function, which must be told where in the buffer its elements are.
//
// tutti reduces copies, and does not say where they came from. So the input is cut into packets that carry
// their offset in a trailer, and tutti reduces those as opaque elements.
#pragma once

#include <tutti/tutti.h>

#include <new>

#include "datatypes.hpp"
#include "oneapi/ccl/operations.hpp"

namespace ccl::detail {

class CustomReduction {
 public:
  /// Packs the input, and turns `described`, `buffers` and `options` into a call on the packets.
  CustomReduction(const char* name, const call& given, const communicator& comm, const operation_attr& attr,
                  tutti_call& described, tutti_buffers& buffers, tutti_options& options);
  CustomReduction(const CustomReduction&) = delete;
  CustomReduction& operator=(const CustomReduction&) = delete;

  /// Once the call has succeeded: copies the result to the program's buffer, unless the ranks disagree.
  void unpack() const;
  /// Once the call has succeeded: if the ranks disagree, fails the communicator and returns why.
  [[nodiscard]] const char* abort_if_mismatched() const;

 private:
  /// Enough for any vector type in a registered datatype.
  static constexpr size_t alignment = 64;

  /// Calls that differ a little have equal packets, so tutti cannot compare them. The reduction does.
  struct Trailer {
    uint64_t offset;
    uint64_t count;
    uint64_t element_size;
    uint32_t type;
    uint32_t mismatched;
  };
  struct Free {
    void operator()(std::byte* memory) const { operator delete(memory, std::align_val_t{alignment}); }
  };

  void choose_packets(size_t parts);
  void pack(const std::byte* input, size_t blocks);
  void combine(const std::byte* left, std::byte* right) const;
  [[nodiscard]] size_t payload_at(size_t offset) const;
  [[nodiscard]] Trailer trailer_of(const std::byte* packet) const;
  void set_trailer(std::byte* packet, const Trailer& trailer) const;
  [[nodiscard]] bool is_mismatched() const;

  std::weak_ptr<tutti_comm> comm_;
  reduction_fn function_;
  string match_id_;
  datatype dtype_;
  Element element_;
  /// A block is one rank's result. Only the input of a reduce_scatter has several.
  size_t block_count_;
  size_t packets_per_block_ = 0;
  size_t payload_bytes_ = 0;
  size_t packet_bytes_ = 0;
  std::unique_ptr<std::byte, Free> packets_;
  /// Both are null on a rank that gets no result.
  std::byte* reduced_ = nullptr;
  std::byte* output_ = nullptr;
};

}  // namespace ccl::detail
