// A device's run-time library is torn down as the process exits, so tutti must stop using it first.
#pragma once

namespace tutti::core {

/// For each call on a device, after that has been opened.
void end_device_calls_at_exit();

}  // namespace tutti::core
