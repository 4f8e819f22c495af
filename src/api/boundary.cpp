#include "api/boundary.hpp"

#include <algorithm>
#include <array>

namespace tutti::core {
namespace {
/// Of fixed size, so that even "out of memory" can be told.
thread_local std::array<char, 2 * KiB> last_error;
}  // namespace

tutti_status remember(const Error& error) noexcept {
  last_error[std::string_view(error.what()).copy(last_error.data(), last_error.size() - 1)] = '\0';
  return static_cast<tutti_status>(error.status());
}

tutti_status remember_current_error() noexcept {
  try {
    return remember(current_error());
  } catch (...) {
    last_error[std::string_view("out of memory").copy(last_error.data(), last_error.size() - 1)] = '\0';
    return TUTTI_ERROR_SYSTEM;
  }
}

void convert_struct(const void* given, std::size_t size, std::span<std::byte> known, const char* name) {
  // No struct is its size alone, so that is the size of a pointer to it, by mistake.
  if (size <= sizeof size || size % sizeof(int) != 0 || size > 4 * KiB)
    fail(Status::argument, "{}.size is {}; set it to the size of the struct, {}", name, size, known.size());
  const Bytes all(static_cast<const std::byte*>(given), size);
  const std::size_t common = std::min(size, known.size());
  if (std::ranges::any_of(all.subspan(common), [](std::byte byte) { return byte != std::byte{}; }))
    fail(Status::unsupported, "{} uses fields of a later version of tutti than {}", name, tutti_version());
  std::ranges::fill(known, std::byte{});
  std::ranges::copy(all.first(common), known.begin());
  const std::size_t own_size = known.size();
  std::memcpy(known.data(), &own_size, sizeof own_size);
}

}  // namespace tutti::core

const char* tutti_last_error() { return tutti::core::last_error.data(); }

const char* tutti_version() { return TUTTI_VERSION_TEXT; }
