// The memory that TCP links may have to send again. A link copies it only when it is about to change, and
// by then the peer has often acknowledged it.
#pragma once

#include <vector>

#include "transport/tcp/stream_link.hpp"

namespace tutti::core {

class RetainedSends {
 public:
  /// Like Link::send. The pieces must not change or go until they, or all of the owner's, are released.
  Sent send(StreamLink& link, const Header& header, std::span<const Bytes> pieces, const void* owner);

  void release(Bytes memory) {
    if (!sends_.empty()) release_where(memory, nullptr);
  }
  void release_all_of(const void* owner) {
    if (!sends_.empty()) release_where({}, owner);
  }

 private:
  struct Send {
    StreamLink* link;
    const void* owner;
    std::uint64_t from;  ///< A position in the link, as is the next.
    std::uint64_t to;
    std::uintptr_t lowest;  ///< The addresses that it spans.
    std::uintptr_t end;
  };

  void release_where(Bytes memory, const void* owner);

  std::vector<Send> sends_;  ///< Oldest first.
};

}  // namespace tutti::core
