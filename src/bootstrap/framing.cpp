#include "bootstrap/framing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "net/socket.hpp"

namespace tutti::core {
namespace {
constexpr std::size_t length_digits = 10;
}

bool send_record(TlsSocket& socket, const Record& record, const Deadline& deadline) {
  const std::string body = pack(record);
  const std::string bytes = fmt::format("{:0{}}", body.size(), length_digits) + body;
  for (Bytes rest = std::as_bytes(std::span(bytes)); !rest.empty() || !socket.flush();) {
    const ssize_t sent = rest.empty() ? -1 : socket.send(rest);
    if (sent >= 0) {
      rest = rest.subspan(static_cast<std::size_t>(sent));
    } else if (!would_block() || !deadline.await(socket.fd().get(), POLLOUT)) {
      return false;
    }
  }
  return true;
}

std::optional<Record> receive_record(TlsSocket& socket, std::size_t longest, const Deadline& deadline) {
  RecordReader reader;
  for (;;) {
    if (auto record = reader.read(socket, longest)) return record;
    if (reader.broken() || !deadline.await(socket.fd().get(), POLLIN)) return std::nullopt;
  }
}

std::optional<Record> RecordReader::read(TlsSocket& socket, std::size_t longest) {
  while (!broken_) {
    std::size_t wanted = length_digits;
    if (text_.size() >= length_digits) {
      const auto length = parse_number(std::string_view(text_).substr(0, length_digits));
      if (!length || *length > longest) break;
      wanted += *length;
      if (text_.size() == wanted) {
        auto record = unpack(std::string_view(text_).substr(length_digits));
        text_.clear();
        if (!record || record->empty()) break;
        return record;
      }
    }
    std::array<char, 16 * KiB> buffer;
    const ssize_t got = socket.receive(
        std::as_writable_bytes(std::span(buffer.data(), std::min(buffer.size(), wanted - text_.size()))));
    was_refused_ = got < 0 && errno == tls_error;
    if (got < 0 && would_block()) return std::nullopt;
    if (got <= 0) break;
    text_.append(buffer.data(), static_cast<std::size_t>(got));
  }
  broken_ = true;
  return std::nullopt;
}

}  // namespace tutti::core
