// Whether a collective may start before the one ahead of it has ended.
#pragma once

#include "engine/core/call.hpp"

namespace tutti::core {

/// It errs towards no: a call's buffers count together with all that lies between them.
bool are_independent(const Call& first, const Call& second);

}  // namespace tutti::core
