#include "runtime/cards.hpp"

#include <unistd.h>

#include <cmath>

#include "base/text.hpp"
#include "runtime/communicator.hpp"
#include "topology/cores.hpp"

namespace tutti::core {
namespace {

Record introduce(const Exchange& exchange, const Config& config, ConnectionManager& connections) {
  const Settings& settings = config.settings;
  const Place place = exchange.place();
  if (config.fault) throw Error(*config.fault);
  if (settings.transport == TransportChoice::mpi && !config.user_transport) {
    fail(Status::setting, "{} needs a job that is made from an MPI communicator, and this one is not",
         settings.as_given("transport"));
  }
  if (settings.transport == TransportChoice::ofi && config.user_transport) {
    fail(Status::setting, "{}, but the program has given a transport of its own",
         settings.as_given("transport"));
  }
  Record own(card::first_setting);
  own[card::machine] = machine_identity();
  own[card::host] = settings.host.empty() ? host_name() : settings.host;
  own[card::user] = user_identity();
  own[card::pid] = std::to_string(getpid());
  for (const int cpu : allowed_cpus()) own[card::cpus] += std::to_string(cpu) + " ";
  if (const auto limit = cpu_quota()) own[card::quota] = std::to_string(std::lround(std::floor(*limit)));
  if (settings.shared_memory && place.size > 1)
    own[card::local_address] = connections.listen_locally().text();
  if (place.rank == 0) own[card::job] = random_text(job_id_length);
  if (place.rank == 0 && exchange.is_private()) own[card::key] = random_text(key_length);
  if (!settings.job_key.empty() || settings.require_key) own[card::requires_key] = "yes";
  if (settings.report != Reporters::none || !settings.report_file.empty() || !settings.timeline_file.empty())
    own[card::watched] = "yes";
  if (!settings.tuning_file.empty()) own[card::tuning_file] = "yes";
  own[card::warnings] = std::to_string(hash_text(pack(config.imported.warnings)));
  if (settings.entry("transport").source == Source::inherited) own[card::inherits_transport] = "yes";
  if (const Communicator* outer = config.within.get(); outer != nullptr && !outer->is_inherited()) {
    // A fabric reaches only the ranks that it was made for.
    if (outer->job().info.fabric == "tcp" && settings.transport != TransportChoice::ofi)
      own[card::earlier_job] = earlier_job_of(config);
    if (!own[card::earlier_job].empty())
      own[card::context_id] = std::to_string(outer->engine().new_context_id());
    own[card::age] =
        std::to_string(outer->job().info.age_of(outer->state().members()[outer->rank()].job_rank) + 1);
  }
  own[card::user_transport] = config.user_transport ? std::to_string(config.user_transport->max_bytes) : "";
  for (std::size_t i = 0; i < all_settings().size(); ++i)
    own.push_back(all_settings()[i].agreed ? settings.entries()[i].text : "");
  return own;
}

bool have_same_job_settings(const Settings& a, const Settings& b) {
  for (std::size_t i = 0; i < all_settings().size(); ++i) {
    const Setting& setting = all_settings()[i];
    if (setting.scope == Scope::job && setting.name != "join_timeout" &&
        a.entries()[i].text != b.entries()[i].text)
      return false;
  }
  return true;
}

struct Differences {
  std::string text;
  std::vector<std::string_view> call_settings;  ///< Those that differ and are not fixed on joining.
};

Differences compare(const Cards& cards) {
  for (Rank rank = 0; rank < std::ssize(cards); ++rank) {
    if (cards[rank].size() != card::first_setting + all_settings().size() ||
        cards[rank][card::job].size() != (rank == 0 ? job_id_length : 0))
      fail(Status::setting, "rank {} runs another version of tutti", rank);
  }
  Differences differences;
  for (std::size_t field = card::user_transport; field < cards.front().size(); ++field) {
    const auto other =
        std::ranges::find_if(cards, [&](const Record& own) { return own[field] != cards.front()[field]; });
    if (other == cards.end()) continue;
    const Setting* setting =
        field == card::user_transport ? nullptr : &all_settings()[field - card::first_setting];
    differences.text +=
        fmt::format("; {} is {} on rank 0, but {} on rank {}",
                    setting == nullptr ? "the max_bytes of the program's transport" : setting->name,
                    in_quotes(cards.front()[field]), in_quotes((*other)[field]), other - cards.begin());
    if (setting != nullptr && setting->scope == Scope::call)
      differences.call_settings.emplace_back(setting->name);
  }
  return differences;
}

}  // namespace

std::string earlier_job_of(const Config& config) {
  const Communicator* outer = config.within.get();
  if (outer == nullptr || outer->is_inherited() || config.fault || config.user_transport ||
      config.progress.callback != nullptr || config.candidate.run != nullptr ||
      !have_same_job_settings(config.settings, outer->settings()))
    return {};
  Record fields{outer->job().id, std::to_string(outer->state().members()[outer->rank()].job_rank)};
  const auto lock = outer->engine().lock();
  const std::vector<Rank>& peers = outer->job().peers->numbers;
  for (Rank rank = 0; rank < std::ssize(peers); ++rank) {
    if (outer->engine().peers().is_gone(peers[rank])) fields.push_back(std::to_string(rank));
  }
  return pack(fields);
}

bool any_has(const Cards& cards, card::Field field) {
  return std::ranges::any_of(cards, [&](const Record& own) { return !own[field].empty(); });
}

std::vector<Record> agree(Exchange& exchange, std::size_t least_fields, const std::function<Record()>& work) {
  Record own;
  try {
    own = work();
    own.emplace_back();
  } catch (...) {
    const Error error = current_error();
    own = {error.what(), std::to_string(index_of(error.status()))};
  }
  std::vector<Record> all;
  for (const std::string& text : exchange.gather(pack(own))) {
    auto record = unpack(text);
    if (record && record->size() == 2 && !record->back().empty()) {
      const auto status =
          std::clamp<std::size_t>(parse_number(record->back()).value_or(0), 1, index_of(Status::internal));
      fail(static_cast<Status>(status), "rank {} cannot start: {}", all.size(), printable(record->front()));
    }
    if (!record || record->size() <= least_fields)
      fail(Status::setting, "rank {} runs another version of tutti", all.size());
    record->pop_back();
    all.push_back(std::move(*record));
  }
  return all;
}

Cards exchange_cards(Exchange& exchange, const Config& config, ConnectionManager& connections,
                     const Record& offer) {
  return agree(exchange, 1, [&] { return offer.empty() ? introduce(exchange, config, connections) : offer; });
}

Cards settle_cards(Exchange& exchange, Config& config, ConnectionManager& connections, Cards cards) {
  const auto gather = [&] { return exchange_cards(exchange, config, connections); };
  if (std::ranges::any_of(cards, [](const Record& own) { return own.size() < card::first_setting; }))
    cards = gather();
  const Differences differences = compare(cards);
  if (differences.text.empty()) return cards;
  for (const std::string_view name : differences.call_settings) config.settings.drop_foreign(name);
  cards = gather();
  if (!compare(cards).text.empty()) fail(Status::setting, "the ranks' settings differ{}", differences.text);
  if (exchange.place().rank == 0) {
    warn_once(differences.text,
              "ignoring other libraries' settings that differ between ranks" + differences.text);
  }
  return cards;
}

}  // namespace tutti::core
