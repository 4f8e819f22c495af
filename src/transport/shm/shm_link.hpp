// A link through memory that two ranks share. A local socket wakes a sleeper and shows a death.
#pragma once

#include <memory>

#include "memory/host/mapping.hpp"
#include "transport/link_abilities.hpp"

namespace tutti::core {

/// Smaller where a host has many ranks, so that a rank's memory stays flat.
std::size_t buffer_size_for(int ranks_on_host);

/// The memory of a new pair, made by the rank that calls the other.
class Pair {
 public:
  static Fd make_file(std::size_t buffer_size);
  /// Throws if the file is not a pair's.
  Pair(const Fd& file, std::size_t buffer_size, bool caller);

  /// `peer_heap` is the peer's heap of shared buffers. With `single_copy`, this rank tries whether it may
  /// read the peer through the kernel.
  std::unique_ptr<SharedMemoryLink> link(Fd socket, Fd peer_heap, bool single_copy) &&;

 private:
  std::shared_ptr<Mapping> memory_;
  std::size_t buffer_size_;
  bool caller_;
};

}  // namespace tutti::core
