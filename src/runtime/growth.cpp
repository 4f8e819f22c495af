#include "runtime/growth.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/admission.hpp"
#include "runtime/join.hpp"

namespace tutti::core {
namespace {

/// For one round. A newcomer that takes longer must not hold the job up.
constexpr Duration longest_newcomer_silence = std::chrono::seconds(5);

/// What each member says before anyone is invited.
struct MemberReport {
  std::uint64_t terms;  ///< A hash of those that must agree.
  std::uint32_t applicants;
  bool listens;
  bool is_due;
  std::uint16_t padding = 0;
};

std::unique_ptr<Exchange> exchange_over(Communicator& comm) {
  return meet_by_allgather(
      [&comm](const void* own, void* all, std::size_t bytes) { comm.allgather(own, all, bytes); },
      {comm.rank(), comm.size()});
}

/// The rounds of the new job, on a member. Each speaks for itself and for the newcomers that have reached it.
class RelayExchange final : public Exchange {
 public:
  /// `ranks` are as `ranks_after_growth` gives them, and the newcomers among them are in their members'
  /// order.
  RelayExchange(Exchange& members, std::vector<Rank> ranks, std::list<Applicant>& newcomers,
                const Config& config)
      : Exchange({ranks[members.place().rank], static_cast<int>(ranks.size())}),
        members_(members),
        ranks_(std::move(ranks)),
        newcomers_(newcomers),
        config_(config) {}

  Record gather(const std::string& text) override {
    const Deadline deadline(std::min(longest_newcomer_silence, config_.settings.timeout / 2), config_.idle);
    Record own{text};
    for (Applicant& newcomer : newcomers_) own.push_back(newcomer.hear(deadline).value_or(""));
    Record answer(1 + ranks_.size());
    answer.front() = "ok";
    std::size_t member = 0;
    auto newcomer = static_cast<std::size_t>(members_.place().size);
    for (const std::string& packed : members_.gather(pack(own))) {
      Record texts = unpack(packed).value();
      answer[1 + ranks_[member++]] = std::move(texts.front());
      for (std::string& theirs : std::span(texts).subspan(1)) {
        if (theirs.empty())
          fail(Status::peer, "the newcomer for rank {} has gone, or does not answer", ranks_.at(newcomer));
        answer[1 + ranks_.at(newcomer++)] = std::move(theirs);
      }
    }
    for (Applicant& own_newcomer : newcomers_) own_newcomer.tell(answer);
    answer.erase(answer.begin());
    return answer;
  }

 private:
  Exchange& members_;
  const std::vector<Rank> ranks_;
  std::list<Applicant>& newcomers_;
  const Config& config_;
};

std::shared_ptr<Communicator> start_grown_job(Communicator& control, std::list<Applicant>& newcomers,
                                              const Config& config) {
  const std::unique_ptr<Exchange> members = exchange_over(control);
  Record own_wishes{""};
  for (const Applicant& newcomer : newcomers)
    own_wishes.push_back(newcomer.wish ? std::to_string(*newcomer.wish) : "");
  std::vector<std::optional<Rank>> wishes;
  std::size_t next_own = 0;
  const Record all_wishes = members->gather(pack(own_wishes));
  for (Rank member = 0; member < control.size(); ++member) {
    if (member == control.rank()) next_own = control.size() + wishes.size();
    const Record theirs = unpack(all_wishes[member]).value();
    for (const std::string& wish : std::span(theirs).subspan(1)) wishes.emplace_back(parse_number(wish));
  }
  if (wishes.empty()) fail(Status::peer, "the newcomers have gone");
  std::vector<Rank> ranks = ranks_after_growth(control.size(), wishes);
  for (Applicant& newcomer : newcomers)
    newcomer.tell({"ok", std::to_string(ranks[next_own++]), std::to_string(ranks.size())});
  RelayExchange exchange(*members, std::move(ranks), newcomers, config);
  return join(exchange, config);
}

/// Null on all members, or on none that is still there. If it is null, the newcomers go back to waiting.
std::shared_ptr<Communicator> admit(Communicator& comm, std::list<Applicant> newcomers,
                                    const Config& config) {
  // Whatever a newcomer does, only the copy can fail by it.
  const std::shared_ptr<Communicator> control =
      comm.split(0, 0, {.settings = config.settings, .idle = config.idle}, true);
  const auto admit_nobody = [&](std::string_view cause) {
    if (comm.rank() == 0)
      log(LogLevel::warn, "{} has admitted nobody: {}", comm.state().members().name(), cause);
    return nullptr;
  };
  std::shared_ptr<Communicator> grown;
  try {
    grown = start_grown_job(*control, newcomers, config);
  } catch (const Error& error) {
    // The others see that the copy is gone, and so do not agree.
    control->engine().abort(control->state(), {Status::aborted, error.what()});
    if (error.status() == Status::interrupted) throw;
    return admit_nobody(error.what());
  }
  // A member that is cut off now may decide otherwise. It must not take the rest for gone, and go on alone.
  grown->set_superseded(true);
  if (!control->are_all_there(config.settings.timeout)) return admit_nobody("a member has failed");
  grown->set_superseded(false);
  comm.set_superseded(true);
  for (Applicant& newcomer : newcomers) newcomer.tell({"ok"});
  return grown;
}

std::vector<MemberReport> exchange_reports(Communicator& comm, AdmissionServer& server, const Config& config,
                                           std::uint32_t count, bool is_due) {
  const std::string obstacle = server.listen();
  const MemberReport own{hash_number(count, config.settings.agreed_hash()),
                         server.count_applicants(config.settings), obstacle.empty(), is_due};
  std::vector<MemberReport> all(comm.size());
  comm.allgather(&own, all.data(), sizeof own);
  const auto other =
      std::ranges::find_if(all, [&](const MemberReport& one) { return one.terms != all[0].terms; });
  if (other != all.end())
    fail(Status::argument, "rank 0 and rank {} give different counts or settings to grow",
         other - all.begin());
  if (comm.rank() == 0 && std::ranges::none_of(all, &MemberReport::listens)) {
    warn_once("admission " + server.addresses(),
              fmt::format("no member can listen for newcomers at {}; on rank 0, {}",
                          in_quotes(server.addresses()), obstacle));
  }
  return all;
}

std::shared_ptr<Communicator> await_and_admit(Communicator& comm, AdmissionServer& server,
                                              const GrowthTerms& terms, const Config& config) {
  using namespace std::chrono_literals;
  const auto count = static_cast<std::uint32_t>(std::min(terms.count, max_ranks - comm.size()));
  const Deadline deadline(terms.time, config.idle);
  for (Duration pause = 500us;; pause = std::min<Duration>(2 * pause, 20ms)) {
    const auto reports = exchange_reports(comm, server, config, count, deadline.passed());
    const bool is_due = count == 0 || std::ranges::any_of(reports, &MemberReport::is_due);
    std::uint32_t chosen = 0;
    std::uint32_t own = 0;
    for (Rank rank = 0; rank < comm.size(); ++rank) {
      const std::uint32_t theirs = std::min(reports[rank].applicants, count - chosen);
      chosen += theirs;
      if (rank == comm.rank()) own = theirs;
    }
    if (chosen > 0 && (chosen == count || is_due)) {
      if (auto grown = admit(comm, server.take_applicants(own), config)) return grown;
    }
    if (is_due) return nullptr;
    deadline.sleep({}, pause);
  }
}

}  // namespace

std::vector<Rank> ranks_after_growth(int members, std::span<const std::optional<Rank>> wishes) {
  std::vector<Rank> ranks(members + wishes.size(), -1);
  std::vector<bool> is_taken(ranks.size());
  for (std::size_t i = 0; i < wishes.size(); ++i) {
    const std::optional<Rank>& wish = wishes[i];
    if (!wish || *wish >= std::ssize(ranks) || is_taken[*wish]) continue;
    is_taken[*wish] = true;
    ranks[members + i] = *wish;
  }
  Rank next = 0;
  for (Rank& rank : ranks) {
    if (rank >= 0) continue;
    while (is_taken[next]) ++next;
    rank = next++;
  }
  return ranks;
}

std::shared_ptr<Communicator> grow(const std::shared_ptr<Communicator>& comm, const GrowthTerms& terms,
                                   Config config) {
  ProgressEngine& engine = comm->engine();
  if (const std::string& fabric = comm->job().info.fabric; is_one_of(fabric, "mpi", "custom"))
    fail(Status::unsupported, "the job cannot grow, since its transport, {}, reaches only its first ranks",
         fabric);
  const std::shared_ptr<AdmissionServer> server =
      comm->job().admission_server(terms.addresses, config.settings);
  config.name = comm->job().name;
  config.within = comm;
  config.settings.job_key = server->key().secret;
  config.settings.join_timeout = longest_newcomer_silence;
  try {
    std::shared_ptr<Communicator> grown = await_and_admit(*comm, *server, terms, config);
    if (grown) grown->job().adopt(server);
    return grown;
  } catch (const Error& error) {
    if (error.status() >= Status::mismatch) engine.abort(comm->state(), error);
    throw;
  }
}

std::shared_ptr<Communicator> join_running(std::string_view addresses, std::optional<Rank> wish,
                                           Config config) {
  if (config.fault) throw Error(*config.fault);
  if (config.user_transport || config.settings.transport == TransportChoice::mpi)
    fail(Status::unsupported, "a newcomer cannot use MPI or the program's own transport");
  config.settings.job_key = admission_key(addresses, config.settings).secret;
  const Deadline deadline(config.settings.time_to_join(), config.idle);
  for (;;) {
    const std::unique_ptr<Invitation> invitation =
        await_invitation(addresses, wish, config.settings, deadline);
    try {
      std::shared_ptr<Communicator> world = join(*invitation, config);
      invitation->await_admission();
      return world;
    } catch (const Error& error) {
      if (!is_one_of(error.status(), Status::peer, Status::timeout)) throw;
      log(LogLevel::info, "waiting to be admitted again: {}", error.what());
    }
  }
}

}  // namespace tutti::core
