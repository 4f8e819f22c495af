// From a tutti_config to a Config.
#pragma once

#include "runtime/communicator.hpp"

namespace tutti::core {

/// For a job's first communicator. A process that `joins` keeps a fault in other libraries' settings.
Config read_config(const tutti_config* given_config, bool joins = false);
/// For a communicator that is made from `parent`.
Config read_config(const tutti_config* given_config, const Communicator& parent);

}  // namespace tutti::core
