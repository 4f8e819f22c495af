#include "runtime/nested_job.hpp"

#include <set>

#include "base/text.hpp"

namespace tutti::core {
namespace {

namespace nesting {
/// The first two must be equal on all ranks.
enum Field : std::uint8_t { outer_job, settings, job_rank, context_id, fields };
}  // namespace nesting

bool have_same_job_settings(const Settings& a, const Settings& b) {
  for (std::size_t i = 0; i < all_settings().size(); ++i) {
    if (all_settings()[i].scope == Scope::job && a.entries()[i].text != b.entries()[i].text) return false;
  }
  return true;
}

/// New connections might work where the old ones do not.
bool is_intact(const Communicator& outer) {
  const auto lock = outer.engine().lock();
  const Network& network = outer.engine().network();
  return !outer.state().has_failed() &&
         std::ranges::all_of(network.known(), [&](Rank peer) { return network.fault(peer).empty(); });
}

}  // namespace

Record offer_to_nest(const Config& config) {
  const Communicator* outer = config.within.get();
  if (outer == nullptr || outer->is_inherited() || config.fault || config.user_transport ||
      config.progress.callback != nullptr || config.candidate.run != nullptr ||
      !have_same_job_settings(config.settings, outer->settings()) || !is_intact(*outer))
    return {};
  return {outer->job().id, std::to_string(config.settings.agreed_hash()),
          std::to_string(outer->engine().network().rank()), std::to_string(outer->engine().new_context_id())};
}

std::shared_ptr<Communicator> join_nested(Exchange& exchange, const Config& config, const Cards& offers) {
  const Rank self = exchange.place().rank;
  const auto fits = [&](const Record& offer) {
    return offer.size() == nesting::fields &&
           std::equal(offer.begin(), offer.begin() + nesting::job_rank, offers.front().begin());
  };
  if (!config.within || !std::ranges::all_of(offers, fits)) return nullptr;
  const JobState& outer = config.within->job();
  Membership membership{config.name, self};
  for (const Record& offer : offers) {
    const std::uint64_t job_rank = parse_number(offer[nesting::job_rank]).value_or(max_ranks);
    if (std::cmp_greater_equal(job_rank, outer.info.layout.ranks())) return nullptr;
    membership.job_ranks.push_back(static_cast<Rank>(job_rank));
    membership.context_ids.push_back(
        static_cast<std::uint32_t>(parse_number(offer[nesting::context_id]).value_or(0)));
  }
  // One process may be several ranks of the new job.
  if (std::set(membership.job_ranks.begin(), membership.job_ranks.end()).size() < offers.size())
    return nullptr;

  // Nobody may send on the communicator before everybody has opened it.
  std::shared_ptr<Communicator> world;
  agree(exchange, 0, [&] {
    world = std::make_shared<Communicator>(JobState::make_within(outer, config.settings, self), membership,
                                           config);
    return Record();
  });
  return world;
}

}  // namespace tutti::core
