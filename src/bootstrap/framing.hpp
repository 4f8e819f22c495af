// Records over a socket, each behind its length, between a hub and its clients.
#pragma once

#include <optional>
#include <string>

#include "base/record.hpp"
#include "base/wait.hpp"
#include "net/tls_socket.hpp"

namespace tutti::core {

/// False if the socket has closed, or the deadline passes first.
bool send_record(TlsSocket& socket, const Record& record, const Deadline& deadline);

/// Nothing if the socket has closed or carried junk, or the deadline passes first.
std::optional<Record> receive_record(TlsSocket& socket, std::size_t longest, const Deadline& deadline);

/// Collects a record from a socket that never blocks.
class RecordReader {
 public:
  /// A whole record, once there is one. One longer than `longest` bytes breaks the reader.
  std::optional<Record> read(TlsSocket& socket, std::size_t longest);
  /// The socket has closed or carried junk.
  [[nodiscard]] bool broken() const { return broken_; }
  /// The cause was that TLS failed.
  [[nodiscard]] bool was_refused() const { return was_refused_; }

 private:
  std::string text_;
  bool broken_ = false;
  bool was_refused_ = false;
};

}  // namespace tutti::core
