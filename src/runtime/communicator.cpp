#include "runtime/communicator.hpp"

#include <algorithm>
#include <numeric>

#include "base/log.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_selectors = 64;

/// What each rank tells the others in a split.
struct SplitRequest {
  std::int32_t color;
  std::int32_t key;
  std::uint32_t context_id;
  /// A hash of each setting that must agree.
  std::array<std::uint16_t, 122> settings;
};

SplitRequest request_for(int color, int key, std::uint32_t context_id, const Settings& settings) {
  SplitRequest request{color, key, context_id, {}};
  for (std::size_t i = 0; i < all_settings().size(); ++i) {
    if (all_settings()[i].agreed)
      request.settings.at(i) = static_cast<std::uint16_t>(hash_text(settings.entries()[i].text));
  }
  return request;
}

/// Empty if the members agree.
std::string differing_settings(const std::vector<SplitRequest>& all, const std::vector<Rank>& members) {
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

std::vector<std::uint32_t> context_ids_of(const std::vector<SplitRequest>& all,
                                          const std::vector<Rank>& members) {
  std::vector<std::uint32_t> context_ids;
  context_ids.reserve(members.size());
  for (const Rank member : members) context_ids.push_back(all[member].context_id);
  return context_ids;
}

}  // namespace

Communicator::Communicator(std::shared_ptr<JobState> job, const Membership& membership, const Config& config)
    : rank_(membership.rank),
      size_(static_cast<int>(membership.job_ranks.size())),
      job_(std::move(job)),
      engine_(*job_->engine),
      dispatcher_({job_->info, job_->records, engine_.network(), job_->peers->numbers}, membership,
                  config.candidate_name, config.candidate),
      selector_(dispatcher_, config.settings),
      state_(engine_.open(*job_->peers, membership, config.idle)) {
  const auto lock = engine_.lock();
  state_.needs_fabric = !job_->info.locality_of(dispatcher_.planner.layout()).shared_memory;
  dispatcher_.tuning.open(settings());
}

Communicator::~Communicator() {
  engine_.close(state_);
  const auto lock = engine_.lock();
  try {
    dispatcher_.tuning.close();
  } catch (...) {
    log(LogLevel::warn, "the report leaves out a communicator: {}", current_error().what());
  }
}

std::string Communicator::report(bool as_json) const {
  const auto lock = engine().lock();
  return job_->records.report.text(as_json);
}

void Communicator::note_passed(std::string_view call, std::string_view reason, std::uint64_t calls) {
  const auto lock = engine().lock();
  job_->records.report.note_passed(std::string(call), std::string(reason), calls);
}

void Communicator::note_refusal() {
  const auto lock = engine().lock();
  dispatcher_.tuning.note_refusal();
}

std::shared_ptr<Selector> Communicator::selector(std::string_view settings) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = selectors_.find(settings); found != selectors_.end()) return found->second;
  auto made = std::make_shared<Selector>(dispatcher_, with_options(selector_.settings(), settings));
  if (selectors_.size() >= most_selectors) selectors_.clear();
  return selectors_[std::string(settings)] = made;
}

void Communicator::run_own(Operation operation, const void* send, void* receive, std::size_t bytes) {
  if (!own_selector_) {
    Settings settings;
    settings.timeout = selector_.settings().timeout;
    own_selector_.emplace(dispatcher_, std::move(settings), true);
  }
  Request request;
  request.call.shape = {.operation = operation, .count = bytes};
  request.call.longest_share = bytes;
  for (Rank rank = 0; operation == Operation::allgather && rank < size_; ++rank) {
    request.call.pieces.push_back({rank == rank_ ? static_cast<const std::byte*>(send) : nullptr,
                                   static_cast<std::byte*>(receive) + rank * bytes, 0, bytes});
  }
  request.call.binder = &*own_selector_;
  engine().run(state_, request);
  if (request.error) throw Error(*request.error);
}

std::shared_ptr<Communicator> Communicator::make_part(std::string_view suffix,
                                                      const std::vector<Rank>& members,
                                                      std::vector<std::uint32_t> context_ids,
                                                      const Config& config) {
  const std::string& name = state_.members().name();
  // A name that grew with every generation would make deep nesting cost more than linear memory.
  const std::string parent = name.size() > 100 ? "..." + name.substr(name.size() - 80) : name;
  Membership membership{fmt::format("{}/{}", parent, suffix),
                        static_cast<Rank>(std::ranges::find(members, rank_) - members.begin()),
                        {},
                        std::move(context_ids)};
  for (const Rank member : members) membership.job_ranks.push_back(state_.members()[member].job_rank);
  return std::make_shared<Communicator>(job_, membership, config);
}

std::shared_ptr<Communicator> Communicator::split(int color, int key, const Config& config, bool duplicates) {
  if (color < TUTTI_NO_COLOR)
    fail(Status::argument, "color is {}, but must be at least 0, or TUTTI_NO_COLOR", color);
  const SplitRequest own = request_for(color, key, engine().new_context_id(), config.settings);
  std::vector<SplitRequest> all(size_);
  allgather(&own, all.data(), sizeof own);

  std::vector<Rank> members(size_);
  std::iota(members.begin(), members.end(), 0);
  std::erase_if(members, [&](Rank rank) { return color < 0 || all[rank].color != color; });
  std::ranges::stable_sort(members, {}, [&](Rank rank) { return all[rank].key; });
  const std::string disagreement = differing_settings(all, members);
  ++splits_;
  std::shared_ptr<Communicator> part;
  if (!members.empty() && disagreement.empty()) {
    part = make_part(duplicates ? fmt::format("copy{}", splits_) : fmt::format("split{}:{}", splits_, color),
                     members, context_ids_of(all, members), config);
  }
  // Nobody may send on the new communicator before everybody has opened it.
  run_own(Operation::barrier, nullptr, nullptr, 0);
  if (!disagreement.empty()) throw Error(Status::setting, disagreement);
  return part;
}

std::shared_ptr<Communicator> Communicator::subset(const std::vector<Rank>& members,
                                                   const Allgather& exchange, const Config& config) {
  std::vector<Rank> sorted = members;
  std::ranges::sort(sorted);
  if (sorted.front() < 0 || sorted.back() >= size_ || std::ranges::adjacent_find(sorted) != sorted.end() ||
      !std::ranges::binary_search(sorted, rank_)) {
    fail(Status::argument, "ranks must list the caller, {}, and other ranks from 0 to {}, each once", rank_,
         size_ - 1);
  }
  std::uint64_t hash = 0;
  for (const Rank member : members) hash = hash_number(member, hash + 1);
  const SplitRequest own =
      request_for(static_cast<std::int32_t>(hash >> 32), rank_, engine().new_context_id(), config.settings);
  std::vector<SplitRequest> heard(members.size());
  exchange(&own, heard.data(), sizeof own);

  std::vector<Rank> places(members.size());
  std::iota(places.begin(), places.end(), 0);
  if (!std::ranges::all_of(places,
                           [&](Rank i) { return heard[i].color == own.color && heard[i].key == members[i]; }))
    fail(Status::argument, "the members give different lists of ranks, or the exchange has another order");
  if (const std::string disagreement = differing_settings(heard, places); !disagreement.empty())
    throw Error(Status::setting, disagreement);
  auto part = make_part(ranks_text(sorted), members, context_ids_of(heard, places), config);
  exchange(&own, heard.data(), 1);  // As in a split.
  return part;
}

std::shared_ptr<Communicator> Communicator::shrink(std::vector<Rank> excluded, const Config& config) {
  for (const Rank rank : excluded) {
    if (rank < 0 || rank >= size_ || rank == rank_) {
      fail(Status::argument,
           "excluded lists {}, but may list only ranks from 0 to {} other than the caller, {}", rank,
           size_ - 1, rank_);
    }
  }
  ShrinkAgreement::Result result =
      engine().agree_to_shrink(state_, {std::move(excluded), engine().new_context_id(),
                                        config.settings.agreed_hash(), config.settings.timeout});
  auto rest = make_part("shrunk", result.survivors, std::move(result.context_ids), config);
  engine().finish_shrink(state_);
  if (result.other_settings) {
    fail(Status::setting, "rank {} and rank {} give the new communicator different settings", rank_,
         *result.other_settings);
  }
  return rest;
}

bool Communicator::are_all_there(Duration timeout) {
  const ShrinkAgreement::Result result = engine().agree_to_shrink(state_, {{}, 0, 0, timeout});
  engine().finish_shrink(state_);
  return std::ssize(result.survivors) == size_;
}

}  // namespace tutti::core
