// Which of libfabric's providers a job uses, and on which interface.
#pragma once

#include "transport/ofi/library.hpp"
#include "transport/ofi/options.hpp"

namespace tutti::core {

/// The first that libfabric offers and that fits. Throws if there is none.
OfiInfo choose_provider(const OfiOptions& options);

}  // namespace tutti::core
