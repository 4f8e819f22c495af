// Checks a call of the C interface, and lays it out for the engine.
#pragma once

#include <tutti/tutti.h>

#include "engine/core/call.hpp"
#include "memory/device.hpp"

namespace tutti::core {

/// Keeps its memory from call to call.
class Arguments {
 public:
  /// Sets all of `call` but its binder, or throws an error that names the argument at fault.
  void translate(const tutti_call& given, const tutti_options& options, Rank rank, int ranks, Call& call);
  /// Of the latest call.
  [[nodiscard]] MemoryKind memory() const { return memory_; }
  /// If that is a device's: the stretches of its buffers.
  std::span<const Bytes> stretches();

 private:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool written;
  };

  static constexpr std::size_t most_buffers = 1 << 20;

  [[gnu::noinline]] void apply_layouts(const tutti_buffers& given, const tutti_options& options,
                                       const Role& role, Call& call);
  /// Both also find whether the call is in place.
  void list_ranges(const Role& role, Call& call);
  void list_strided_ranges(const Role& role, Call& call);
  void check_overlaps(const Role& role, Call& call);

  MemoryKind memory_ = MemoryKind::host;
  std::vector<Range> ranges_;
  std::vector<Bytes> stretches_;
  std::vector<std::shared_ptr<const BufferLayout>> layouts_;  ///< Those that the call points at.
};

}  // namespace tutti::core
