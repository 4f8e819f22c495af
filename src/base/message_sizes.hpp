// The sizes at which shared memory carries a message in another way. Selection plans its slices by them.
#pragma once

#include "base/types.hpp"

namespace tutti::core {

/// Up to here a message is copied, whole and at once: lending or pipelining would cost more.
inline constexpr std::size_t short_limit = 32 * KiB;
/// The longest message that a rank can write once for several ranks of its host.
inline constexpr std::size_t posting_limit = 128 * KiB;

}  // namespace tutti::core
