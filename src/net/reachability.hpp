// Whether a peer's kernel acknowledges what is sent. That tells a stopped process from a host that is cut
// off.
#pragma once

#include <cstdint>

#include "base/process.hpp"

namespace tutti::core {

enum class Reachability : std::uint8_t { unknown, heard, lost };

/// For a connected socket on which something has been sent a while ago.
Reachability reachability_on(const Fd& socket);

}  // namespace tutti::core
