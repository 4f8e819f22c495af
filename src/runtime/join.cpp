#include "runtime/join.hpp"

#include <cstdlib>
#include <numeric>

#include "base/text.hpp"
#include "bootstrap/key_agreement.hpp"
#include "bootstrap/user_key.hpp"
#include "engine/progress/background_thread.hpp"
#include "runtime/hosts.hpp"
#include "runtime/nested_job.hpp"
#include "runtime/worker_threads.hpp"
#include "transport/ofi/ofi.hpp"
#include "transport/user/user_fabric.hpp"

namespace tutti::core {
namespace {

/// The fields of what a rank adds to its card once it has seen all cards.
namespace offer {
enum Field : std::uint8_t { domains, public_key, first_address };
}  // namespace offer

/// Whether some ranks talk through more than shared memory.
bool needs_fabric(const Settings& settings, const Layout& hosts) {
  return hosts.hosts() > 1 || (!settings.shared_memory && hosts.ranks() > 1);
}

std::string fabric_name(const Config& config, const OfiFabric* ofi) {
  if (ofi != nullptr) return ofi->name();
  if (config.settings.transport == TransportChoice::mpi) return "mpi";
  return config.user_transport ? "custom" : "tcp";
}

/// Listens for TCP, and returns where: first for peers on this machine, then for all others, best first.
Record offer_addresses(const Exchange& exchange, const Settings& settings, ConnectionManager& connections,
                       bool one_machine) {
  if (!settings.interface.empty() || one_machine) {
    const Address wanted =
        settings.interface.empty() ? Address::loopback() : Address::of_interfaces(settings.interface).front();
    return Record(2, connections.listen(wanted, settings.port_range).text());
  }
  const std::uint16_t port = connections.listen(Address::wildcard(), settings.port_range).port();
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

/// Of the ranks that have the same to say, the first speaks.
void tell_of(const ImportResult& imported, const Cards& cards, Rank self) {
  const auto is_alike = [&](const Record& own) { return own[card::warnings] == cards[self][card::warnings]; };
  if (std::any_of(cards.begin(), cards.begin() + self, is_alike)) return;
  for (const auto& [given, outcome] : imported.findings) log(LogLevel::info, "{} {}", given, outcome);
  for (const std::string& warning : imported.warnings) warn_once(warning, warning);
}

/// If all ranks come from one job and have not nested in it, something is amiss there, and they start afresh.
std::vector<EarlierPlace> places_to_keep(const Cards& cards) {
  Record texts;
  for (const Record& own : cards) texts.push_back(own[card::earlier_job]);
  const std::vector<EarlierPlace> places = earlier_places(texts);
  const auto is_as_first = [&](const EarlierPlace& place) { return place.job == places.front().job; };
  return std::ranges::all_of(places, is_as_first) ? std::vector<EarlierPlace>(places.size()) : places;
}

/// One rank's way from the cards to its first communicator. All ranks make the same rounds.
class StartUp {
 public:
  StartUp(Exchange& exchange, Config config, Cards first_round)
      : exchange_(exchange),
        config_(std::move(config)),
        cards_(settle_cards(exchange, config_, connections_, std::move(first_round))),
        hosts_(find_hosts(cards_)),
        machines_(find_machines(cards_)),
        earlier_(places_to_keep(cards_)) {}

  std::shared_ptr<Communicator> finish() {
    tell_of(config_.imported, cards_, self_);
    check_transport();
    if (self_ == 0) warn_of_split_machines(cards_, hosts_, settings_);
    exchange_offers();
    hand_out_key();
    open_ofi();
    // The last round also keeps anyone from calling a rank that is not ready.
    std::shared_ptr<Communicator> world;
    agree(exchange_, 0, [&] {
      world = make_world();
      share_memory(world->job(), true);
      return Record();
    });
    if (settings_.shared_memory && hosts_.hosts() < hosts_.ranks()) {
      agree(exchange_, 0, [&] {
        share_memory(world->job(), false);
        return Record();
      });
    }
    return world;
  }

 private:
  [[nodiscard]] bool uses_tcp() const { return needs_fabric(settings_, hosts_) && !config_.user_transport; }

  /// Local sockets check the user, so a job with no others needs a key only if it is asked to have one.
  [[nodiscard]] bool must_agree_on_key() const {
    const auto hides_user = [](const Record& own) { return own[card::user].empty(); };
    return !exchange_.is_private() && hosts_.ranks() > 1 &&
           (uses_tcp() || settings_.require_key || !settings_.job_key.empty() ||
            any_has(cards_, card::requires_key) || std::ranges::any_of(cards_, hides_user));
  }

  void check_transport() const {
    if (settings_.transport == TransportChoice::shm && hosts_.hosts() > 1)
      fail(Status::setting, "{}, but the job spans {} hosts", settings_.as_given("transport"),
           hosts_.hosts());
    if (settings_.encrypt != Switch::on || !needs_fabric(settings_, hosts_)) return;
    if (config_.candidate.competes != 0 && hosts_.hosts() > 1) {
      fail(Status::setting, "{}, but tutti cannot encrypt the calls that it leaves to the algorithm {}",
           settings_.as_given("encrypt"), config_.candidate_name);
    }
    if (config_.user_transport || (settings_.transport == TransportChoice::ofi && !is_ofi_optional())) {
      fail(Status::setting, "{}, but the transport {} cannot encrypt; only tcp can",
           settings_.as_given("encrypt"), config_.user_transport ? fabric_name(config_, nullptr) : "ofi");
    }
  }

  void exchange_offers() {
    offers_.assign(cards_.size(), Record(offer::first_address));
    if (!uses_tcp() && !needs_domains(hosts_) && !must_agree_on_key()) return;
    Record own(offer::first_address);
    offers_ = agree(exchange_, offer::first_address + (uses_tcp() ? 2 : 0), [&] {
      own[offer::domains] = domains_text(cards_, hosts_, self_);
      if (must_agree_on_key())
        own[offer::public_key] = agreement_.emplace(required_key(settings_)).public_key();
      if (!uses_tcp()) return own;
      // A module that is missing must fail the start-up, and not a later call.
      crypto();
      std::ranges::move(offer_addresses(exchange_, settings_, connections_, machines_.hosts() == 1),
                        std::back_inserter(own));
      return own;
    });
    if (!agreement_) return;
    std::string transcript;
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank)
      transcript += pack({pack(cards_[rank]), pack(rank == self_ ? own : offers_[rank])});
    agreement_->set_transcript(transcript);
  }

  void hand_out_key() {
    key_ = cards_.front()[card::key];
    if (!agreement_) return;
    const auto wrap_for_all = [&agreement = *agreement_, this] {
      Record wrapped(1);
      if (self_ != 0) return wrapped;
      key_ = random_text(key_length);
      for (Rank rank = 1; rank < hosts_.ranks(); ++rank)
        wrapped.push_back(agreement.wrap(key_, rank, offers_[rank][offer::public_key]));
      return wrapped;
    };
    Record wrapped = std::move(agree(exchange_, 1, wrap_for_all).front());
    wrapped.resize(cards_.size());
    wrapped_key_ = wrapped[self_];
  }

  /// Within a round, so that all ranks hear of a key that differs.
  [[nodiscard]] std::string job_key() const {
    return agreement_ && self_ != 0
               ? agreement_->unwrap(wrapped_key_, self_, offers_.front()[offer::public_key])
               : key_;
  }

  /// oneCCL brings a libfabric of its own, so its variable does not say that the hosts have one.
  [[nodiscard]] bool is_ofi_optional() const {
    return std::ranges::none_of(cards_,
                                [](const Record& own) { return own[card::inherits_transport].empty(); });
  }

  void open_ofi() {
    if (settings_.transport != TransportChoice::ofi || !needs_fabric(settings_, hosts_)) return;
    if (settings_.encrypt == Switch::on) return do_without_ofi("libfabric cannot encrypt");
    try {
      ofi_cards_ = agree(exchange_, OfiFabric::card_fields + 1, [&] {
        const auto route = exchange_.route();
        ofi_ = OfiFabric::open({cards_.front()[card::job], hosts_.ranks(), machines_.hosts() == 1,
                                settings_.interface, route ? route->host() : ""});
        Record own = ofi_->card();
        const std::optional<Address> address = ofi_->ip_address();
        own.push_back(address && !address->is_private() ? address->host() : "");
        return own;
      });
    } catch (const Error& error) {
      if (!is_ofi_optional() ||
          !is_one_of(error.status(), Status::setting, Status::unsupported, Status::system))
        throw;
      return do_without_ofi(error.what());
    }
    const auto open = std::ranges::find_if(ofi_cards_, [](const Record& own) { return !own.back().empty(); });
    if (open != ofi_cards_.end() && settings_.encrypt == Switch::automatic) {
      return do_without_ofi(
          fmt::format("libfabric cannot encrypt, and the address {} is not a private one; on a network that "
                      "you trust, set TUTTI_ENCRYPT=off",
                      printable(open->back())));
    }
    if (ofi_->may_end_first()) {
      // These run before any library's destructor.
      [[maybe_unused]] static const int registered =
          std::atexit([] { BackgroundThread::visit_all_at_exit(&BackgroundThread::Client::leave_at_exit); });
    }
  }

  void do_without_ofi(std::string_view cause) {
    ofi_.reset();
    if (self_ == 0)
      warn_once("ofi", fmt::format("{}: using TCP, since {}", settings_.as_given("transport"), cause));
  }

  [[nodiscard]] bool shares_memory_with(Rank rank) const {
    return settings_.shared_memory && hosts_.host_of(rank) == hosts_.host_of(self_);
  }

  [[nodiscard]] std::size_t frame_limit() const {
    return shm::frame_limit_for(std::ranges::max(ranks_per_host(hosts_)));
  }

  /// In one round each host's first rank makes the memory, and in the next the others fetch it.
  void share_memory(const JobState& job, bool is_for_first) const {
    ShmTransport::Options options{{}, self_, frame_limit(), settings_.single_copy != Switch::off};
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank) {
      if (shares_memory_with(rank)) options.ranks.push_back(rank);
    }
    const bool has_new_pair =
        std::ranges::any_of(options.ranks, [&](Rank rank) { return rank != self_ && !keeps_link_to(rank); });
    if (!has_new_pair || (options.ranks.front() == self_) != is_for_first) return;
    Network::Job& links = *job.peers->links;
    auto shm = Network::open_shared_memory(links, std::move(options),
                                           Deadline(settings_.time_to_join(), config_.idle));
    const auto lock = job.engine->lock();
    job.engine->network().use(links, std::move(shm));
  }

  [[nodiscard]] bool keeps_link_to(Rank rank) const {
    return config_.within && !earlier_[self_].job.empty() && earlier_[rank].job == earlier_[self_].job;
  }

  [[nodiscard]] std::uint32_t context_id_of(Rank rank) const {
    return static_cast<std::uint32_t>(parse_number(cards_[rank][card::context_id]).value_or(0));
  }

  /// The earlier job's engine if this rank keeps a link of that.
  JobLinks open_links(EngineConfig job, JobInfo info, int cores) {
    std::vector<Rank> peers(cards_.size(), -1);
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank) {
      if (keeps_link_to(rank)) peers[rank] = config_.within->job().peers->numbers.at(earlier_[rank].rank);
    }
    const std::string& id = cards_.front()[card::job];
    if (std::ranges::count(peers, -1) < hosts_.ranks() - 1) {
      const JobState& earlier = config_.within->job();
      info.workers = earlier.info.workers;
      return {earlier.engine,
              JobLinks::hold(earlier.engine, earlier.engine->add_job(std::move(job), std::move(peers))),
              std::move(info), id};
    }
    info.workers = job.workers = start_workers(*background_, settings_, hosts_, self_, cores);
    job.first_context_id = context_id_of(self_) + 1;
    const auto engine = std::make_shared<ProgressEngine>(background_, std::move(job));
    return {engine, JobLinks::hold(engine, engine->first_job()), std::move(info), id};
  }

  /// Where to look for a rank; nowhere if the program's transport reaches it.
  [[nodiscard]] Record addresses_of(Rank rank) const {
    if (shares_memory_with(rank)) return {cards_[rank][card::local_address]};
    if (!uses_tcp()) return {};
    const auto offered = offers_[rank].begin() + offer::first_address;
    return machines_.host_of(rank) == machines_.host_of(self_) ? Record{*offered}
                                                               : Record(offered + 1, offers_[rank].end());
  }

  /// Gives ofi the peers that TCP would have had. Their addresses now serve only to notice a death.
  void hand_to_ofi(EngineConfig& job) {
    std::vector<Record> addresses(job.addresses.size());
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank) {
      if (!shares_memory_with(rank)) addresses[rank].swap(job.addresses[rank]);
    }
    ofi_->meet(ofi_cards_, connections_, job.credentials, std::move(addresses));
    job.fabric = std::move(ofi_);
  }

  [[nodiscard]] JobInfo make_info(int sharing) const {
    Record domains;
    std::vector<std::uint64_t> ages;
    std::vector<std::uint64_t> host_hashes(hosts_.hosts());
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank) {
      domains.push_back(offers_[rank][offer::domains]);
      ages.push_back(parse_number(cards_[rank][card::age]).value_or(0));
      host_hashes[hosts_.host_of(rank)] = hash_text(cards_[rank][card::machine] + cards_[rank][card::host]);
    }
    return {with_domains(hosts_, domains),
            settings_.shared_memory,
            sharing,
            frame_limit(),
            shm::pool_size_for(std::ranges::max(ranks_per_host(hosts_))),
            any_has(cards_, card::watched),
            any_has(cards_, card::tuning_file),
            settings_.tuning_mode == TuningMode::freeze,
            host_hashes,
            fabric_name(config_, ofi_.get()),
            {},
            std::move(ages)};
  }

  EngineConfig make_job(bool is_crowded) {
    EngineConfig job{.credentials = {cards_.front()[card::job], job_key(), self_, settings_.encrypt},
                     .fabric = config_.user_transport && needs_fabric(settings_, hosts_)
                                   ? make_user_fabric(*config_.user_transport)
                                   : nullptr,
                     .timeout = settings_.timeout,
                     .busy_wait = settings_.busy_wait,
                     .crowded = is_crowded,
                     .ipc_cache_size = static_cast<std::size_t>(settings_.ipc_cache_size)};
    std::vector<RankLocation> locations;
    for (Rank rank = 0; rank < hosts_.ranks(); ++rank) {
      const Record& own = cards_[rank];
      locations.push_back({printable(own[card::host]),
                           static_cast<int>(parse_number(own[card::pid]).value_or(0)),
                           job.addresses.emplace_back(addresses_of(rank))});
      job.whereabouts.push_back(locations.back().text());
    }
    job.directory = FlightRecorder::directory_of(job.credentials.job, job.credentials.key, self_, locations);
    if (ofi_) hand_to_ofi(job);
    return job;
  }

  std::shared_ptr<Communicator> make_world() {
    const Layout kernels = find_kernels(cards_);
    const std::vector<int> sharing = ranks_per_core(cards_, kernels);
    const bool is_crowded = sharing[kernels.host_of(self_)] > 1;
    if (is_crowded)
      log(LogLevel::info, "rank {} never spins: its host has more ranks than cores, or than its CPU quota",
          self_);
    JobInfo info = make_info(std::ranges::max(sharing));
    EngineConfig job = make_job(is_crowded);
    const int cores = share_of_cores(cards_, kernels, self_);
    job.can_overlap = cores > 1 || !settings_.worker_affinity.empty() || hosts_.hosts() > 1;
    const JobLinks links = open_links(std::move(job), std::move(info), cores);
    Membership membership{config_.name, self_, std::vector<Rank>(cards_.size())};
    std::iota(membership.job_ranks.begin(), membership.job_ranks.end(), 0);
    for (const Rank rank : membership.job_ranks) membership.context_ids.push_back(context_id_of(rank));
    JobState* within = config_.within && !config_.within->is_inherited() ? &config_.within->job() : nullptr;
    return std::make_shared<Communicator>(JobState::make(links, config_, self_, within), membership, config_);
  }

  Exchange& exchange_;
  Rank self_ = exchange_.place().rank;
  Config config_;
  const Settings& settings_ = config_.settings;
  std::shared_ptr<BackgroundThread> background_ = BackgroundThread::get();
  ConnectionManager& connections_ = background_->connections();
  Cards cards_;
  Layout hosts_;
  Layout machines_;
  std::vector<EarlierPlace> earlier_;
  std::vector<Record> offers_;
  std::optional<KeyAgreement> agreement_;
  std::string key_;
  std::string wrapped_key_;
  std::unique_ptr<OfiFabric> ofi_;  ///< Null if the job has no use for one.
  std::vector<Record> ofi_cards_;
};

}  // namespace

std::shared_ptr<Communicator> join(Exchange& exchange, const Config& config) {
  const std::shared_ptr<BackgroundThread> background = BackgroundThread::get();
  Cards first_round = exchange_cards(exchange, config, background->connections(), offer_to_nest(config));
  if (auto nested = join_nested(exchange, config, first_round)) return nested;
  return StartUp(exchange, config, std::move(first_round)).finish();
}

}  // namespace tutti::core
