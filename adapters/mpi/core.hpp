// libtutti.so, loaded only once MPI has started, so that other processes carry nothing of it.
#pragma once

#include <tutti/tutti.h>

#include <memory>
#include <span>
#include <string>

namespace tutti::mpi {

// clang-format off
#define TUTTI_CORE_FUNCTIONS(X)                                                           \
  X(abort) X(destroy) X(hosts) X(join_exchange) X(last_error) X(launch_property)          \
  X(layout_copy) X(layout_create) X(layout_free) X(peek) X(prepare) X(report_passed)      \
  X(request_free) X(request_start) X(request_test) X(request_wait) X(run) X(setting) X(subset)
// clang-format on

struct Core {
  /// Why it cannot be loaded; empty once it is.
  std::string load();
  /// Empty if the settings are bad, which joining will say.
  std::string value_of(const tutti_config& config, const char* name) const;
  /// Likewise, of tutti_launch_property.
  std::string launch_value(const char* name) const;

#define TUTTI_DECLARE(name) decltype(&tutti_##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  TUTTI_CORE_FUNCTIONS(TUTTI_DECLARE)
#undef TUTTI_DECLARE
};

inline constinit Core core;

struct FreeLayout {
  void operator()(tutti_layout* layout) const { core.layout_free(layout); }
};
using OwnedLayout = std::unique_ptr<tutti_layout, FreeLayout>;

/// Null if tutti refuses.
inline OwnedLayout make_layout(std::span<const tutti_layout_part> parts, std::int64_t extent = 0) {
  tutti_layout* layout = nullptr;
  core.layout_create(parts.data(), parts.size(), extent, &layout);
  return OwnedLayout(layout);
}

}  // namespace tutti::mpi
