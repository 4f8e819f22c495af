// The bytes that a link has taken and that its peer has not acknowledged, so that they can be sent again.
//
// A position counts the link's bytes from its first. Large payloads stay where the caller has them, until
// the caller needs that memory back.
#pragma once

#include <sys/uio.h>

#include <span>

#include "memory/host/pool.hpp"

namespace tutti::core {

class SendLog {
 public:
  explicit SendLog(Pool& pool) : pool_(pool) {}
  SendLog(const SendLog&) = delete;
  SendLog& operator=(const SendLog&) = delete;
  ~SendLog() { acknowledge(end_); }

  // Each is at most the next.
  [[nodiscard]] std::uint64_t acknowledged() const { return acknowledged_; }
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] std::uint64_t end() const { return end_; }

  /// Room for the next bytes, which the caller fills at once.
  std::byte* append(std::size_t bytes);
  void append_reference(Bytes bytes);
  /// Replaces the references between two positions with copies of what is still unacknowledged.
  void copy_references(std::uint64_t from, std::uint64_t to);

  /// Fills `runs` with up to `most` of the bytes that are to be sent next, and gives those that it has used.
  std::span<const iovec> list_unsent(std::span<iovec> runs, std::size_t most) const;
  void note_sent(std::size_t bytes);
  void acknowledge(std::uint64_t position);
  /// All that is unacknowledged counts as unsent again.
  void rewind();

 private:
  struct Part {
    Part* next;
    std::uint64_t begin;
    const std::byte* data;
    std::size_t size;
    std::size_t capacity;  ///< Zero for a reference.

    [[nodiscard]] std::uint64_t end() const { return begin + size; }
  };

  void add_part(const std::byte* data, std::size_t capacity);
  void extend_last(std::size_t bytes);

  Pool& pool_;
  Part* first_ = nullptr;
  Part* last_ = nullptr;
  Part* first_unsent_ = nullptr;
  Part* first_reference_ = nullptr;  ///< No part before it is one.
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t end_ = 0;
};

}  // namespace tutti::core
