// Memory straight from the kernel, private or shared. Shared memory has no name: it is passed as a
// descriptor.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "base/process.hpp"

namespace tutti::core {

class Mapping {
 public:
  Mapping() = default;
  /// Private. Pages cost nothing until they are touched.
  explicit Mapping(std::size_t bytes);
  Mapping(const Fd& file, std::size_t bytes, bool writable);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Drops its pages and keeps its addresses. Those of `start`, which may be empty, move to the first of
  /// them; the rest become inaccessible.
  void replace_pages(Mapping start) const noexcept;

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

/// What `ulimit -v` allows, in bytes, if it is set.
std::optional<std::size_t> address_space_limit();

/// Empty, and it can never shrink under a peer that has mapped it.
Fd make_shared_file(const char* label);
/// Grows the file if need be and sets pages aside, so that a shortage is an error now and not a signal later.
void reserve_pages(const Fd& file, std::size_t offset, std::size_t bytes);
void release_pages(const Fd& file, std::size_t offset, std::size_t bytes);
std::size_t file_size(const Fd& file);

/// The whole file, writable. Ranks that are threads of one process get the same addresses, which lets the
/// thread sanitizer check what they do there.
std::shared_ptr<Mapping> map_once(const Fd& file);

}  // namespace tutti::core
