// Ranks that can already talk, through an allgather of the program's.
#pragma once

#include "bootstrap/exchange.hpp"

namespace tutti::core {

/// The contract is that of tutti_exchange, but it throws on failure.
using Allgather = std::function<void(const void* own, void* all, std::size_t bytes)>;

std::unique_ptr<Exchange> meet_by_allgather(Allgather allgather, Place place);

}  // namespace tutti::core
