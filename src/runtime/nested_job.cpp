#include "runtime/nested_job.hpp"

#include <map>
#include <set>

#include "base/text.hpp"

namespace tutti::core {
namespace {

namespace nesting {
enum Field : std::uint8_t { earlier_job, settings, context_id, fields };
}  // namespace nesting

Rank rank_in(const std::string& text) {
  return static_cast<Rank>(std::min<std::uint64_t>(parse_number(text).value_or(max_ranks), max_ranks));
}

}  // namespace

std::vector<EarlierPlace> earlier_places(const Record& texts) {
  std::vector<EarlierPlace> places;
  // A rank that another has lost needs new links, and so does a process that is several ranks of the new job.
  std::map<std::pair<std::string, Rank>, int> claims;
  for (const std::string& text : texts) {
    const Record fields = unpack(text).value_or(Record());
    if (fields.size() < 2) {
      places.emplace_back();
      continue;
    }
    places.push_back({fields[0], rank_in(fields[1])});
    for (const std::string& rank : std::span(fields).subspan(1)) ++claims[{fields[0], rank_in(rank)}];
  }
  for (EarlierPlace& place : places) {
    if (claims[{place.job, place.rank}] != 1) place = {};
  }
  return places;
}

Record offer_to_nest(const Config& config) {
  std::string earlier_job = earlier_job_of(config);
  if (earlier_job.empty()) return {};
  return {std::move(earlier_job), std::to_string(config.settings.agreed_hash()),
          std::to_string(config.within->engine().new_context_id())};
}

std::shared_ptr<Communicator> join_nested(Exchange& exchange, const Config& config, const Cards& offers) {
  const Rank self = exchange.place().rank;
  const auto fits = [&](const Record& offer) {
    return offer.size() == nesting::fields && offer[nesting::settings] == offers.front()[nesting::settings];
  };
  if (!config.within || !std::ranges::all_of(offers, fits)) return nullptr;
  JobState& outer = config.within->job();
  Membership membership{config.name, self};
  Record earlier_jobs;
  for (const Record& offer : offers) {
    earlier_jobs.push_back(offer[nesting::earlier_job]);
    membership.context_ids.push_back(
        static_cast<std::uint32_t>(parse_number(offer[nesting::context_id]).value_or(0)));
  }
  for (const EarlierPlace& place : earlier_places(earlier_jobs)) {
    if (place.job != outer.id || place.rank >= outer.info.layout.ranks()) return nullptr;
    membership.job_ranks.push_back(place.rank);
  }

  // Nobody may send on the communicator before everybody has opened it.
  std::shared_ptr<Communicator> world;
  agree(exchange, 0, [&] {
    world = std::make_shared<Communicator>(
        JobState::make({outer.engine, outer.peers, outer.info, outer.id}, config, self, &outer), membership,
        config);
    return Record();
  });
  return world;
}

}  // namespace tutti::core
