#include "api/communicator.hpp"

#include <algorithm>
#include <numeric>

#include "api/arguments.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_profiles = 64;

/// What each rank tells the others in a split.
struct Application {
  std::int32_t color;
  std::int32_t key;
  std::uint32_t channel;
  /// A hash of each setting that must agree.
  std::array<std::uint16_t, 122> settings;
};

Application apply_for(int color, int key, std::uint32_t channel, const Settings& settings) {
  Application application{color, key, channel, {}};
  for (std::size_t i = 0; i < all_settings().size(); ++i) {
    if (all_settings()[i].agreed)
      application.settings.at(i) = static_cast<std::uint16_t>(hash_text(settings.entries()[i].text));
  }
  return application;
}

/// Empty if the members agree.
std::string differing_settings(const std::vector<Application>& all, const std::vector<Rank>& members) {
  for (const Rank member : members) {
    const auto& first = all[members.front()].settings;
    const auto index =
        static_cast<std::size_t>(std::ranges::mismatch(first, all[member].settings).in1 - first.begin());
    if (index < all_settings().size()) {
      return fmt::format("rank {} and rank {} give the new communicator different values of {}",
                         members.front(), member, all_settings()[index].name);
    }
  }
  return {};
}

std::vector<std::uint32_t> channels_of(const std::vector<Application>& all,
                                       const std::vector<Rank>& members) {
  std::vector<std::uint32_t> channels;
  channels.reserve(members.size());
  for (const Rank member : members) channels.push_back(all[member].channel);
  return channels;
}

/// It ends up in reports and graphs.
std::string checked_name(std::string_view name) {
  constexpr std::size_t longest = 48;
  const auto is_fit = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) ||
           std::string_view(" _-.:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (name.empty() || name.size() > longest || !std::ranges::all_of(name, is_fit)) {
    fail(Status::argument, "name is {}, but must be 1 to {} letters, digits, spaces and \"_-.:\"",
         in_quotes(name), longest);
  }
  return std::string(name);
}

}  // namespace

Config::Config(const tutti_config* given, bool joins) {
  const tutti_config config = versioned(or_zeros(given), "config");
  settings = load_with_options(text_of(config.settings), text_of(config.defaults));
  try {
    inheritance = inherit(settings);
  } catch (const Error& error) {
    if (!joins) throw;
    fault = error;
  }
  progress = {config.progress, config.progress_context};
  if (config.name != nullptr) name = checked_name(config.name);
  read_hooks(config);
  if (config.transport == nullptr) return;
  if (settings.entry("transport").source == Source::inherited)
    settings.set("transport", "auto", {Source::program});
  const tutti_transport transport = versioned(config.transport, "transport");
  if (transport.send == nullptr || transport.receive == nullptr)
    fail(Status::argument, "transport needs both send and receive");
  if (transport.max_bytes < KiB)
    fail(Status::argument, "transport.max_bytes is {}, but must be at least 1024", transport.max_bytes);
  carrier = {transport.context,          std::min(transport.max_bytes, MiB),
             transport.thread_safe != 0, transport.send,
             transport.receive,          transport.pending};
}

Config::Config(const tutti_config* given, const Settings& parents_settings, IdleHook parents_idle)
    : idle(parents_idle) {
  const tutti_config config = versioned(or_zeros(given), "config");
  if (config.transport != nullptr || config.defaults != nullptr || config.progress != nullptr ||
      config.name != nullptr) {
    fail(Status::argument, "{} can be given only when joining the job",
         config.transport != nullptr  ? "transport"
         : config.defaults != nullptr ? "defaults"
         : config.name != nullptr     ? "name"
                                      : "progress");
  }
  settings = with_options(parents_settings, text_of(config.settings));
  read_hooks(config);
}

void Config::read_hooks(const tutti_config& given) {
  if (given.idle != nullptr) {
    if (!(given.idle_seconds >= 0 && given.idle_seconds < 1e9))
      fail(Status::argument, "idle_seconds is {}", given.idle_seconds);
    const std::chrono::duration<double> period(given.idle_seconds == 0 ? 0.1 : given.idle_seconds);
    idle = {given.idle, given.idle_context, std::chrono::ceil<Duration>(period)};
  }
  if (given.candidate != nullptr) {
    candidate = versioned(given.candidate, "candidate");
    candidate_name = lower_case(text_of(candidate.name));
    if (candidate_name.empty() || candidate.run == nullptr)
      fail(Status::argument, "candidate needs both name and run");
  }
  check_rules(settings, candidate_name);
}

Communicator::Communicator(std::shared_ptr<Home> home, const Membership& membership, const Config& config)
    : rank_(membership.rank),
      size_(static_cast<int>(membership.job_ranks.size())),
      home_(std::move(home)),
      endpoint_(*home_->endpoint),
      office_(*home_, membership, config.candidate_name, config.candidate, config.settings),
      profile_(office_, config.settings),
      channel_(endpoint_.open(membership, config.idle)) {
  const auto lock = endpoint_.lock();
  home_->journal.open(office_.steward.section());
}

Communicator::~Communicator() {
  endpoint_.close(channel_);
  const auto lock = endpoint_.lock();
  guarded([&] { home_->journal.close(office_.steward.section()); });
}

std::string Communicator::report(bool as_json) const {
  const auto lock = endpoint().lock();
  return home_->journal.report(as_json);
}

void Communicator::note_passed(std::string_view call, std::string_view reason, std::uint64_t calls) {
  const auto lock = endpoint().lock();
  home_->journal.note_passed(std::string(call), std::string(reason), calls);
}

void Communicator::note_refusal() {
  const auto lock = endpoint().lock();
  office_.steward.note_refusal();
}

std::shared_ptr<Profile> Communicator::profile(std::string_view settings) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = profiles_.find(settings); found != profiles_.end()) return found->second;
  auto made = std::make_shared<Profile>(office_, with_options(profile_.settings(), settings));
  if (profiles_.size() >= most_profiles) profiles_.clear();
  return profiles_[std::string(settings)] = made;
}

void Communicator::run_own(Operation operation, const void* send, void* receive, std::size_t bytes) {
  if (!own_profile_) {
    Settings settings;
    settings.timeout = profile_.settings().timeout;
    own_profile_.emplace(office_, std::move(settings), true);
  }
  const tutti_buffers buffers{send, receive, bytes};
  Request request;
  Arguments().translate({.operation = static_cast<tutti_operation>(operation),
                         .type = TUTTI_UINT8,
                         .buffers = &buffers,
                         .buffer_count = 1},
                        {}, rank_, size_, request.call);
  request.call.binder = &*own_profile_;
  endpoint().run(channel_, request);
  if (request.error) throw Error(*request.error);
}

Config Communicator::config_for_part(const tutti_config* given) const {
  // The parent's candidate is not inherited, so neither are rules that name it.
  Settings inherited = profile_.settings();
  for (std::vector<Rule>& rules : inherited.rules) {
    for (Rule& rule : rules) {
      if (rule.algorithm == office_.candidate_name && rule.dialect == Dialect::tutti &&
          versioned(or_zeros(given), "config").candidate == nullptr)
        rule.algorithm = "auto";
    }
  }
  return {given, inherited, channel_.idle_hook()};
}

std::shared_ptr<Communicator> Communicator::make_part(std::string_view suffix,
                                                      const std::vector<Rank>& members,
                                                      std::vector<std::uint32_t> channels,
                                                      const Config& config) {
  const std::string& name = channel_.members().name();
  // A name that grew with every generation would make deep nesting cost more than linear memory.
  const std::string parent = name.size() > 100 ? "..." + name.substr(name.size() - 80) : name;
  Membership membership{fmt::format("{}/{}", parent, suffix),
                        static_cast<Rank>(std::ranges::find(members, rank_) - members.begin()),
                        {},
                        std::move(channels)};
  for (const Rank member : members) membership.job_ranks.push_back(channel_.members()[member].job_rank);
  return std::make_shared<Communicator>(home_, membership, config);
}

std::shared_ptr<Communicator> Communicator::split(int color, int key, const tutti_config* given,
                                                  bool duplicates) {
  if (color < TUTTI_NO_COLOR)
    fail(Status::argument, "color is {}, but must be at least 0, or TUTTI_NO_COLOR", color);
  const Config config = config_for_part(given);
  const Application own = apply_for(color, key, endpoint().new_channel_number(), config.settings);
  std::vector<Application> all(size_);
  run_own(Operation::allgather, &own, all.data(), sizeof own);

  std::vector<Rank> members(size_);
  std::iota(members.begin(), members.end(), 0);
  std::erase_if(members, [&](Rank rank) { return color < 0 || all[rank].color != color; });
  std::ranges::stable_sort(members, {}, [&](Rank rank) { return all[rank].key; });
  const std::string disagreement = differing_settings(all, members);
  ++splits_;
  std::shared_ptr<Communicator> part;
  if (!members.empty() && disagreement.empty()) {
    part = make_part(duplicates ? fmt::format("copy{}", splits_) : fmt::format("split{}:{}", splits_, color),
                     members, channels_of(all, members), config);
  }
  // Nobody may send on the new channel before everybody has opened it.
  run_own(Operation::barrier, nullptr, nullptr, 0);
  if (!disagreement.empty()) throw Error(Status::setting, disagreement);
  return part;
}

std::shared_ptr<Communicator> Communicator::subset(const std::vector<Rank>& members,
                                                   const Allgather& allgather, const tutti_config* given) {
  std::vector<Rank> sorted = members;
  std::ranges::sort(sorted);
  if (sorted.front() < 0 || sorted.back() >= size_ || std::ranges::adjacent_find(sorted) != sorted.end() ||
      !std::ranges::binary_search(sorted, rank_)) {
    fail(Status::argument, "ranks must list the caller, {}, and other ranks from 0 to {}, each once", rank_,
         size_ - 1);
  }
  const Config config = config_for_part(given);
  std::uint64_t hash = 0;
  for (const Rank member : members) hash = hash_number(member, hash + 1);
  const Application own = apply_for(static_cast<std::int32_t>(hash >> 32), rank_,
                                    endpoint().new_channel_number(), config.settings);
  std::vector<Application> heard(members.size());
  allgather(&own, heard.data(), sizeof own);

  std::vector<Rank> places(members.size());
  std::iota(places.begin(), places.end(), 0);
  if (!std::ranges::all_of(places,
                           [&](Rank i) { return heard[i].color == own.color && heard[i].key == members[i]; }))
    fail(Status::argument, "the members give different lists of ranks, or the exchange has another order");
  if (const std::string disagreement = differing_settings(heard, places); !disagreement.empty())
    throw Error(Status::setting, disagreement);
  auto part = make_part(ranks_text(sorted), members, channels_of(heard, places), config);
  allgather(&own, heard.data(), 1);  // As in a split.
  return part;
}

std::shared_ptr<Communicator> Communicator::shrink(std::vector<Rank> excluded, const tutti_config* given) {
  for (const Rank rank : excluded) {
    if (rank < 0 || rank >= size_ || rank == rank_) {
      fail(Status::argument,
           "excluded lists {}, but may list only ranks from 0 to {} other than the caller, {}", rank,
           size_ - 1, rank_);
    }
  }
  const Config config = config_for_part(given);
  Muster::Result result =
      endpoint().muster(channel_, {std::move(excluded), endpoint().new_channel_number(),
                                   config.settings.agreed_hash(), config.settings.timeout});
  auto rest = make_part("shrunk", result.survivors, std::move(result.channels), config);
  endpoint().finish_muster(channel_);
  if (result.other_settings) {
    fail(Status::setting, "rank {} and rank {} give the new communicator different settings", rank_,
         *result.other_settings);
  }
  return rest;
}

}  // namespace tutti::core
