// Start-up: the ranks tell each other where they are, agree on how to talk, and get their first communicator.
#pragma once

#include "bootstrap/exchange.hpp"
#include "runtime/communicator.hpp"

namespace tutti::core {

std::shared_ptr<Communicator> join(Exchange& exchange, const Config& config);

}  // namespace tutti::core
