// What each rank says about itself when a job starts. A store may hold the cards, for anyone to read.
#pragma once

#include <functional>

#include "bootstrap/exchange.hpp"
#include "runtime/config.hpp"
#include "transport/connect/connection_manager.hpp"

namespace tutti::core {

namespace card {
enum Field : std::uint8_t {
  machine,
  host,
  user,
  pid,
  cpus,
  quota,
  local_address,
  job,  ///< On rank 0.
  key,  ///< On rank 0, if the exchange is private.
  requires_key,
  watched,
  tuning_file,
  warnings,  ///< A hash of those about other libraries' settings.
  inherits_transport,
  earlier_job,  ///< See `earlier_job_of`.
  context_id,   ///< For the first communicator, if that may open on the earlier job's engine.
  age,          ///< How many jobs before this one the process has been joined within, one after another.
  user_transport,
  first_setting
};
}  // namespace card

/// By rank.
using Cards = std::vector<Record>;

/// For its card: which job this rank could keep the links of, and which of that job's ranks it has lost.
/// Empty if it needs links of its own.
std::string earlier_job_of(const Config& config);

bool any_has(const Cards& cards, card::Field field);

/// Runs `work` on every rank and gathers the results. If it throws on one rank, it throws on all.
std::vector<Record> agree(Exchange& exchange, std::size_t least_fields, const std::function<Record()>& work);

/// The first round. A rank that has an `offer` to do without a card says that instead.
Cards exchange_cards(Exchange& exchange, const Config& config, ConnectionManager& connections,
                     const Record& offer = {});

/// Has those ranks show their cards after all. Throws unless the settings agree. Other libraries start
/// although theirs differ between ranks, as when one host lacks a rules file, so all ranks drop those from
/// `config`.
Cards settle_cards(Exchange& exchange, Config& config, ConnectionManager& connections, Cards cards);

}  // namespace tutti::core
