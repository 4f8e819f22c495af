// Writing and reading the parts of a coded frame. After running out of bytes, both stay failed.
#pragma once

#include <cstring>
#include <span>

#include "base/types.hpp"

namespace tutti::core {

template <class Byte>
class Cursor {
 public:
  explicit Cursor(std::span<Byte> bytes) : rest_(bytes) {}

  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] std::span<Byte> rest() const { return rest_; }
  void fail() {
    has_failed_ = true;
    rest_ = {};
  }

  /// Moves past so many bytes. Null if there are fewer.
  Byte* take(std::size_t bytes) {
    if (bytes > rest_.size()) fail();
    if (has_failed_) return nullptr;
    Byte* start = rest_.data();
    rest_ = rest_.subspan(bytes);
    return start;
  }

  void write(const void* from, std::size_t bytes) {
    if (Byte* to = take(bytes); to != nullptr && bytes > 0) std::memcpy(to, from, bytes);
  }
  void read(void* to, std::size_t bytes) {
    if (Byte* from = take(bytes); from != nullptr && bytes > 0) std::memcpy(to, from, bytes);
  }
  void put(const auto& value) { write(&value, sizeof value); }
  template <class T>
  T get() {
    T value{};
    read(&value, sizeof value);
    return value;
  }

 private:
  std::span<Byte> rest_;
  bool has_failed_ = false;
};

using Writer = Cursor<std::byte>;
using Reader = Cursor<const std::byte>;

/// At any alignment.
template <class T>
[[gnu::always_inline]] inline T load_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}
[[gnu::always_inline]] inline void store_at(void* to, auto value) { std::memcpy(to, &value, sizeof value); }

/// Calls `work` with an unsigned integer of that size.
decltype(auto) with_element(int size, auto&& work) {
  switch (size) {
    case 1:
      return work(std::uint8_t{});
    case 2:
      return work(std::uint16_t{});
    case 4:
      return work(std::uint32_t{});
    default:
      return work(std::uint64_t{});
  }
}

}  // namespace tutti::core
