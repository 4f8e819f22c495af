// A job whose ranks are all in one earlier job, and which uses that one's engine and links. It keeps its own
// report and tuning store.
#pragma once

#include "runtime/cards.hpp"
#include "runtime/communicator.hpp"

namespace tutti::core {

/// What this rank says in place of its card. Empty if it needs links of its own.
Record offer_to_nest(const Config& config);

/// Null unless all ranks have made offers that fit together. Otherwise it takes one more round.
std::shared_ptr<Communicator> join_nested(Exchange& exchange, const Config& config, const Cards& offers);

}  // namespace tutti::core
