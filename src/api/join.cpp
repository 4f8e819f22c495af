#include "api/join.hpp"

#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <set>
#include <unordered_map>

#include "api/hiring.hpp"
#include "base/text.hpp"
#include "engine/background.hpp"
#include "topology/cores.hpp"
#include "topology/domains.hpp"
#include "transport/carrier_fabric.hpp"
#include "transport/ofi/ofi.hpp"

namespace tutti::core {
namespace {

/// Fewer have no use for the levels within a host, and asking hwloc takes milliseconds.
constexpr int least_ranks_for_levels = 4;

/// The fields of what each rank says about itself.
enum Field : std::uint8_t {
  machine,
  host,
  pid,
  cpus,
  quota,
  numa,
  cache,
  local_address,
  key,
  watched,
  tuning_file,
  warnings,  ///< A hash of those about other libraries' settings.
  inherits_transport,
  carrier,
  first_setting
};

/// Runs `work` on every rank and gathers the results. If it throws on one rank, it throws on all.
std::vector<Record> agree(Exchange& exchange, std::size_t least_fields, auto&& work) {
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

void check_carrier(const Config& config) {
  const Settings& settings = config.settings;
  if (settings.transport == TransportChoice::mpi && !config.carrier) {
    fail(Status::setting, "{} needs a job that is made from an MPI communicator, and this one is not",
         settings.as_given("transport"));
  }
  if (settings.transport == TransportChoice::ofi && config.carrier) {
    fail(Status::setting, "{}, but the program has given a transport of its own",
         settings.as_given("transport"));
  }
}

/// Whether some ranks talk through more than shared memory.
bool needs_fabric(const Settings& settings, const Layout& hosts) {
  return hosts.hosts() > 1 || (!settings.shared_memory && hosts.ranks() > 1);
}

std::string fabric_name(const Config& config, const OfiFabric* ofi) {
  if (ofi != nullptr) return ofi->name();
  if (config.settings.transport == TransportChoice::mpi) return "mpi";
  return config.carrier ? "custom" : "tcp";
}

Record introduce(Place place, const Config& config, Switchboard& switchboard) {
  const Settings& settings = config.settings;
  if (config.fault) throw Error(*config.fault);
  check_carrier(config);
  Record card(first_setting);
  card[machine] = machine_identity();
  card[host] = settings.host.empty() ? host_name() : settings.host;
  card[pid] = std::to_string(getpid());
  const auto allowed = allowed_cpus();
  for (const int cpu : allowed) card[cpus] += std::to_string(cpu) + " ";
  if (const auto limit = cpu_quota()) card[quota] = std::to_string(std::lround(std::floor(*limit)));
  if (place.size >= least_ranks_for_levels) {
    const Domains domains = domains_of(load_hardware(), allowed);
    card[numa] = std::to_string(domains.numa);
    card[cache] = std::to_string(domains.cache);
  }
  if (settings.shared_memory && place.size > 1) card[local_address] = switchboard.listen_locally().text();
  if (place.rank == 0) card[key] = random_text(key_length);
  if (settings.report != Reporters::none || !settings.report_file.empty() || !settings.timeline_file.empty())
    card[watched] = "yes";
  if (!settings.tuning_file.empty()) card[tuning_file] = "yes";
  card[warnings] = std::to_string(hash_text(pack(config.inheritance.warnings)));
  if (settings.entry("transport").source == Source::inherited) card[inherits_transport] = "yes";
  card[carrier] = config.carrier ? std::to_string(config.carrier->max_bytes) : "";
  for (std::size_t i = 0; i < all_settings().size(); ++i)
    card.push_back(all_settings()[i].agreed ? settings.entries()[i].text : "");
  return card;
}

struct Differences {
  std::string text;
  std::vector<std::string_view> call_settings;  ///< Those that differ and are not fixed on joining.
};

Differences compare(const std::vector<Record>& cards) {
  for (Rank rank = 0; rank < std::ssize(cards); ++rank) {
    if (cards[rank].size() != first_setting + all_settings().size() ||
        cards[rank][key].size() != (rank == 0 ? key_length : 0))
      fail(Status::setting, "rank {} runs another version of tutti", rank);
  }
  Differences differences;
  for (std::size_t field = carrier; field < cards.front().size(); ++field) {
    const auto other =
        std::ranges::find_if(cards, [&](const Record& card) { return card[field] != cards.front()[field]; });
    if (other == cards.end()) continue;
    const Setting* setting = field == carrier ? nullptr : &all_settings()[field - first_setting];
    differences.text +=
        fmt::format("; {} is {} on rank 0, but {} on rank {}",
                    setting == nullptr ? "the max_bytes of the program's transport" : setting->name,
                    in_quotes(cards.front()[field]), in_quotes((*other)[field]), other - cards.begin());
    if (setting != nullptr && setting->scope == Scope::call)
      differences.call_settings.emplace_back(setting->name);
  }
  return differences;
}

/// Other libraries start although their settings differ between ranks, as when one host lacks a rules file.
/// So all ranks drop those from `config`.
std::vector<Record> exchange_cards(Exchange& exchange, Config& config, Switchboard& switchboard) {
  const auto gather = [&] {
    return agree(exchange, first_setting + all_settings().size(),
                 [&] { return introduce(exchange.place(), config, switchboard); });
  };
  std::vector<Record> cards = gather();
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

Layout group_by(const std::vector<Record>& cards, auto&& identity) {
  std::unordered_map<std::string, int> numbers;
  std::vector<int> labels;
  labels.reserve(cards.size());
  for (const Record& card : cards)
    labels.push_back(numbers.try_emplace(identity(card), numbers.size()).first->second);
  return Layout(labels);
}

Layout find_layout(const std::vector<Record>& cards) {
  const Layout hosts = group_by(cards, [](const Record& card) { return card[machine] + card[host]; });
  const auto label = [](const std::string& text) {
    return static_cast<int>(parse_number(text).value_or(max_ranks));
  };
  std::vector<Layout::Labels> labels;
  labels.reserve(cards.size());
  for (Rank rank = 0; rank < hosts.ranks(); ++rank)
    labels.push_back({hosts.host_of(rank), label(cards[rank][numa]), label(cards[rank][cache])});
  return Layout(labels);
}

std::vector<int> ranks_per_host(const Layout& layout) {
  std::vector<int> counts(layout.hosts());
  for (Rank rank = 0; rank < layout.ranks(); ++rank) ++counts[layout.host_of(rank)];
  return counts;
}

/// For each kernel, whether its ranks outnumber the cores that they may use. Containers on it count together.
std::vector<bool> find_crowding(const std::vector<Record>& cards, const Layout& kernels) {
  const std::vector<int> ranks = ranks_per_host(kernels);
  std::vector<std::set<std::string_view>> cores(ranks.size());
  std::vector<bool> crowded(ranks.size());
  for (Rank rank = 0; rank < kernels.ranks(); ++rank) {
    const int kernel = kernels.host_of(rank);
    for (const std::string_view cpu : split(cards[rank][cpus], " ")) cores[kernel].insert(cpu);
    if (const auto limit = parse_number(cards[rank][quota]); limit && std::cmp_less(*limit, ranks[kernel]))
      crowded[kernel] = true;
  }
  for (std::size_t kernel = 0; kernel < ranks.size(); ++kernel) {
    if (std::cmp_less(cores[kernel].size(), ranks[kernel])) crowded[kernel] = true;
  }
  return crowded;
}

/// The rank's processors, and its quota, divided among the ranks that may use them. At least one.
int share_of_cores(const std::vector<Record>& cards, const Layout& kernels, Rank self) {
  const std::vector<std::string_view> own = split(cards[self][cpus], " ");
  std::uint64_t rivals = 0;
  for (Rank rank = 0; rank < kernels.ranks(); ++rank) {
    if (kernels.host_of(rank) != kernels.host_of(self)) continue;
    const std::vector<std::string_view> theirs = split(cards[rank][cpus], " ");
    rivals += std::ranges::find_first_of(theirs, own) != theirs.end() ? 1 : 0;
  }
  const std::uint64_t by_quota =
      parse_number(cards[self][quota]).value_or(UINT64_MAX) / ranks_per_host(kernels)[kernels.host_of(self)];
  return static_cast<int>(
      std::max<std::uint64_t>(std::min(own.size() / std::max<std::uint64_t>(rivals, 1), by_quota), 1));
}

/// Listens for TCP, and returns where: first for peers on this machine, then for all others, best first.
Record offer_addresses(const Exchange& exchange, const Settings& settings, Switchboard& switchboard,
                       bool one_machine) {
  if (!settings.interface.empty() || one_machine) {
    const Address wanted =
        settings.interface.empty() ? Address::loopback() : Address::of_interfaces(settings.interface).front();
    return Record(2, switchboard.listen(wanted, settings.port_range).text());
  }
  const std::uint16_t port = switchboard.listen(Address::wildcard(), settings.port_range).port();
  Record addresses{Address::loopback().with_port(port).text()};
  for (const Address& address : Address::of_interfaces(""))
    addresses.push_back(address.with_port(port).text());
  if (addresses.size() == 1)
    fail(Status::system, "the job spans several hosts, but this one has only loopback");
  if (const auto route = exchange.route()) {
    std::stable_partition(addresses.begin() + 1, addresses.end(),
                          [&](const std::string& text) { return text == route->with_port(port).text(); });
  }
  return addresses;
}

Layout find_machines(const std::vector<Record>& cards) {
  return group_by(cards, [](const Record& card) { return card[machine]; });
}

/// As when containers share a network, but each has its own name.
void warn_of_split_machines(const std::vector<Record>& cards, const Layout& hosts, const Settings& settings) {
  if (!settings.shared_memory || !settings.host.empty() || find_machines(cards).hosts() == hosts.hosts())
    return;
  warn_once(
      "host names",
      "using a slower socket between ranks that could share memory, since their host names differ; give "
      "them the same TUTTI_HOST");
}

/// Where to look for each rank; nowhere if the program's transport reaches it.
std::vector<Record> find_addresses(Exchange& exchange, const Config& config, Switchboard& switchboard,
                                   const std::vector<Record>& cards, const Layout& hosts) {
  const Settings& settings = config.settings;
  const Rank self = exchange.place().rank;
  const Layout machines = find_machines(cards);
  std::vector<Record> offered;
  if (needs_fabric(settings, hosts) && !config.carrier) {
    offered = agree(exchange, 2,
                    [&] { return offer_addresses(exchange, settings, switchboard, machines.hosts() == 1); });
  }
  std::vector<Record> addresses(cards.size());
  for (Rank rank = 0; rank < hosts.ranks(); ++rank) {
    if (settings.shared_memory && hosts.host_of(rank) == hosts.host_of(self)) {
      addresses[rank] = {cards[rank][local_address]};
    } else if (!offered.empty()) {
      const bool near = machines.host_of(rank) == machines.host_of(self);
      addresses[rank] =
          near ? Record{offered[rank].front()} : Record(offered[rank].begin() + 1, offered[rank].end());
    }
  }
  return addresses;
}

struct OfiStart {
  std::unique_ptr<OfiFabric> fabric;  ///< Null if the job has no use for one.
  std::vector<Record> cards;
};

OfiStart open_ofi(Exchange& exchange, const Settings& settings, const std::vector<Record>& cards,
                  const Layout& hosts) {
  OfiStart start;
  if (settings.transport != TransportChoice::ofi || !needs_fabric(settings, hosts)) return start;
  try {
    start.cards = agree(exchange, OfiFabric::card_fields, [&] {
      const auto route = exchange.route();
      start.fabric = OfiFabric::open({cards.front()[key], hosts.ranks(), find_machines(cards).hosts() == 1,
                                      settings.interface, route ? route->host() : ""});
      return start.fabric->card();
    });
  } catch (const Error& error) {
    // oneCCL brings a libfabric of its own, so its variable does not say that the hosts have one.
    const auto asks = [](const Record& card) { return card[inherits_transport].empty(); };
    if (std::ranges::any_of(cards, asks) ||
        !is_one_of(error.status(), Status::setting, Status::unsupported, Status::system))
      throw;
    if (exchange.place().rank == 0)
      warn_once("ofi", fmt::format("{}: using TCP, since {}", settings.as_given("transport"), error.what()));
    return {};
  }
  if (start.fabric->may_end_first()) {
    // These run before any library's destructor.
    [[maybe_unused]] static const int registered =
        std::atexit([] { Background::visit_all_at_exit(&Endpoint::leave_at_exit); });
  }
  return start;
}

/// Gives ofi the peers that TCP would have had. Their addresses now serve only to notice a death.
void hand_to_ofi(Job& job, OfiStart start, const Site& site, Switchboard& switchboard) {
  const int own_host = site.layout.host_of(job.credentials.rank);
  std::vector<Record> addresses(job.addresses.size());
  for (Rank rank = 0; rank < site.layout.ranks(); ++rank) {
    if (!site.shared_memory || site.layout.host_of(rank) != own_host)
      addresses[rank].swap(job.addresses[rank]);
  }
  start.fabric->meet(start.cards, switchboard, job.credentials, std::move(addresses));
  job.fabric = std::move(start.fabric);
}

/// Of the ranks that have the same to say, the first speaks.
void tell_of(const Inheritance& inheritance, const std::vector<Record>& cards, Rank self) {
  const auto is_alike = [&](const Record& card) { return card[warnings] == cards[self][warnings]; };
  if (std::any_of(cards.begin(), cards.begin() + self, is_alike)) return;
  for (const auto& [given, outcome] : inheritance.findings) log(LogLevel::info, "{} {}", given, outcome);
  for (const std::string& warning : inheritance.warnings) warn_once(warning, warning);
}

}  // namespace

std::shared_ptr<Communicator> join(Exchange& exchange, const Config& given) {
  Config config = given;
  const Settings& settings = config.settings;
  const Place place = exchange.place();
  const std::shared_ptr<Background> background = Background::get();
  const auto cards = exchange_cards(exchange, config, background->switchboard());

  const Layout hosts = find_layout(cards);
  tell_of(config.inheritance, cards, place.rank);
  if (settings.transport == TransportChoice::shm && hosts.hosts() > 1) {
    fail(Status::setting, "{}, but the job spans {} hosts", settings.as_given("transport"), hosts.hosts());
  }
  if (place.rank == 0) warn_of_split_machines(cards, hosts, settings);
  const Layout kernels =
      group_by(cards, [](const Record& card) { return card[machine].substr(0, card[machine].find('/')); });
  const std::vector<bool> crowded = find_crowding(cards, kernels);
  if (crowded[kernels.host_of(place.rank)])
    log(LogLevel::info, "rank {} never spins: its host has more ranks than cores, or than its CPU quota",
        place.rank);
  const std::vector<int> ranks_on = ranks_per_host(hosts);
  const auto any_has = [&](Field field) {
    return std::ranges::any_of(cards, [&](const Record& card) { return !card[field].empty(); });
  };
  std::vector<std::uint64_t> host_hashes(hosts.hosts());
  for (Rank rank = 0; rank < hosts.ranks(); ++rank)
    host_hashes[hosts.host_of(rank)] = hash_text(cards[rank][machine] + cards[rank][host]);
  OfiStart ofi = open_ofi(exchange, settings, cards, hosts);
  Site site{hosts,
            settings.shared_memory,
            std::find(crowded.begin(), crowded.end(), true) != crowded.end(),
            cell_size_for(std::ranges::max(ranks_on)),
            any_has(watched),
            any_has(tuning_file),
            settings.tuning_mode == TuningMode::freeze,
            host_hashes,
            fabric_name(config, ofi.fabric.get())};

  Job job{{cards.front()[key], place.rank, site.cell_size, settings.single_copy != Switch::off},
          find_addresses(exchange, config, background->switchboard(), cards, hosts),
          {},
          config.carrier && needs_fabric(settings, hosts) ? make_carrier_fabric(*config.carrier) : nullptr,
          settings.timeout,
          settings.busy_wait,
          ranks_on[hosts.host_of(place.rank)],
          crowded[kernels.host_of(place.rank)]};
  job.ipc_cache_size = static_cast<std::size_t>(settings.ipc_cache_size);
  std::vector<Residence> residences;
  for (const Record& card : cards) {
    residences.push_back({printable(card[host]), static_cast<int>(parse_number(card[pid]).value_or(0)),
                          job.addresses[residences.size()]});
    job.whereabouts.push_back(residences.back().text());
  }

  // This last round also keeps anyone from calling a rank that is not ready.
  std::shared_ptr<Communicator> world;
  agree(exchange, 0, [&] {
    site.workers = job.workers =
        hire_workers(*background, settings, hosts, place.rank,
                     settings.worker_count > 1 ? share_of_cores(cards, kernels, place.rank) : 1);
    job.logbook = Logbook(cards.front()[key], place.rank, residences);
    if (ofi.fabric) hand_to_ofi(job, std::move(ofi), site, background->switchboard());
    auto endpoint = std::make_shared<Endpoint>(background, std::move(job));
    Membership membership{config.name, place.rank, std::vector<Rank>(place.size),
                          std::vector(place.size, endpoint->new_channel_number())};
    std::iota(membership.job_ranks.begin(), membership.job_ranks.end(), 0);
    world = std::make_shared<Communicator>(
        Home::make(std::move(endpoint), site, settings, place.rank, cards.front()[key]), membership, config);
    return Record();
  });
  return world;
}

}  // namespace tutti::core
