// A job that is joined within an earlier one. Ranks that were together in that keep their engine and their
// links to each other. Each job has its own report and tuning store.
#pragma once

#include "runtime/cards.hpp"
#include "runtime/communicator.hpp"

namespace tutti::core {

/// Where a rank keeps links from.
struct EarlierPlace {
  std::string job;  ///< Empty if it keeps none.
  Rank rank = 0;
};
/// By rank, from each one's `earlier_job_of`. Two ranks keep their link if they have the same job here.
std::vector<EarlierPlace> earlier_places(const Record& texts);

/// What this rank says in place of its card, in case that all keep their links. Empty if it cannot.
Record offer_to_nest(const Config& config);

/// Null unless all ranks have made offers that fit together. Otherwise it takes one more round.
std::shared_ptr<Communicator> join_nested(Exchange& exchange, const Config& config, const Cards& offers);

}  // namespace tutti::core
