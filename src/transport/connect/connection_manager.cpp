#include "transport/connect/connection_manager.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration connect_time = 4s;
/// For a peer that has been reached before. The kernel would soon wait much longer between its own tries.
constexpr Duration reconnect_time = 1s;
constexpr Duration retry_pause = 20ms;
/// A crowded listener may drop a call, so each address gets more than one.
constexpr std::size_t rounds = 3;
constexpr std::string_view no_answer = "no answer";
constexpr std::string_view other_process = "not this job's rank";

/// Of a caller's addresses, the one that it has called from; empty if none is.
std::span<const std::string> source_among(std::span<const std::string> addresses, const Fd& socket) {
  const std::optional<Address> source = Address::peer_of(socket);
  if (!source || source->is_local()) return {};
  const std::string host = source->host();
  const auto found = std::ranges::find_if(addresses, [&](const std::string& address) {
    return address.starts_with(host + ":") || address.starts_with("[" + host + "]:");
  });
  return {found, found == addresses.end() ? 0U : 1U};
}

bool is_on_this_host(std::string_view address) {
  return address.starts_with('@') || address.starts_with("127.") || address.starts_with("[::1]");
}

}  // namespace

std::vector<Connection> JobConnections::take_news() {
  const std::scoped_lock lock(mutex_);
  wakeup_.clear();
  has_news_ = false;
  return std::exchange(news_, {});
}

void JobConnections::deliver(Connection connection) {
  const std::scoped_lock lock(mutex_);
  news_.push_back(std::move(connection));
  has_news_ = true;
  wakeup_.signal();
}

Address ConnectionManager::listen_locally() {
  const std::scoped_lock lock(mutex_);
  if (!listeners_.contains("")) listeners_[""] = listen_on(Address::random_local());
  wakeup_.signal();
  return Address::bound_to(listeners_[""]);
}

Address ConnectionManager::listen(const Address& address, PortRange ports) {
  const std::scoped_lock lock(mutex_);
  const std::string name = fmt::format("{} {}-{}", address.host(), ports.first, ports.last);
  if (!listeners_.contains(name)) listeners_[name] = listen_on(address, ports);
  wakeup_.signal();
  return Address::bound_to(listeners_[name]);
}

void ConnectionManager::add(JobConnections& job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(&job);
  keep_reserve();
}

void ConnectionManager::remove(JobConnections& job) {
  const std::scoped_lock lock(mutex_);
  std::erase(jobs_, &job);
  outgoing_.remove_if([&](const Outgoing& call) { return call.job == &job; });
}

void ConnectionManager::call(JobConnections& job, Rank peer, std::uint32_t connections) {
  const std::scoped_lock lock(mutex_);
  JobConnections::Peer& known = job.peer(peer);
  if ((known.is_connected && known.connections != connections) || known.refusal || is_calling(job, peer))
    return;
  known.is_connected = false;
  outgoing_.push_back({&job, peer, job.best_addresses(peer)});
  wakeup_.signal();
}

void ConnectionManager::call_for_stripe(JobConnections& job, Rank peer, std::uint32_t number,
                                        std::uint32_t stripe) {
  const std::scoped_lock lock(mutex_);
  outgoing_.push_back({&job, peer, job.best_addresses(peer), 0, number, stripe});
  wakeup_.signal();
}

void ConnectionManager::dismiss(JobConnections& job, Rank peer) {
  const std::scoped_lock lock(mutex_);
  job.peer(peer).refusal = GreetingKind::dismissed;
  outgoing_.remove_if(is_needless);
}

void ConnectionManager::retire(JobConnections& job) {
  constexpr std::size_t most_retired = 256;
  const std::scoped_lock lock(mutex_);
  std::erase(jobs_, &job);
  if (retired_.size() == most_retired) retired_.pop_front();
  retired_.push_back(job.credentials_);
}

void ConnectionManager::refuse_unconnected(JobConnections& job) {
  const std::scoped_lock lock(mutex_);
  for (JobConnections::Peer& peer : job.peers_) {
    if (peer.connections == 0 && !peer.refusal) peer.refusal = GreetingKind::unknown;
  }
  outgoing_.remove_if(is_needless);
}

bool ConnectionManager::is_needless(const Outgoing& call) {
  const JobConnections::Peer& peer = call.job->peer(call.peer);
  return peer.refusal || (call.stripe == 0 ? peer.is_connected : peer.connections != call.connections);
}

bool ConnectionManager::is_calling(const JobConnections& job, Rank peer) const {
  return std::ranges::any_of(outgoing_, [&](const Outgoing& call) {
    return call.job == &job && call.peer == peer && call.stripe == 0;
  });
}

Reachability ConnectionManager::reachability(const JobConnections& job, Rank peer) {
  const std::scoped_lock lock(mutex_);
  Reachability reachability = Reachability::unknown;
  for (const Outgoing& call : outgoing_) {
    if (call.job != &job || call.peer != peer || reachability == Reachability::heard) continue;
    reachability =
        call.handshake && call.greeted ? reachability_on(call.handshake->socket()) : Reachability::lost;
  }
  return reachability;
}

Clock::time_point ConnectionManager::watch(std::vector<pollfd>& descriptors) {
  const std::scoped_lock lock(mutex_);
  Clock::time_point due = Clock::time_point::max();
  if (const auto resumes = std::max(accept_from_, acceptor_.resumes(incoming_.size()));
      Clock::now() < resumes) {
    due = resumes;
  } else {
    for (const auto& [host, listener] : listeners_) descriptors.push_back({listener.get(), POLLIN, 0});
  }
  for (const Outgoing& call : outgoing_) {
    if (call.handshake)
      descriptors.push_back(
          {call.handshake->socket().get(), call.greeted ? short{POLLIN} : short{POLLOUT}, 0});
    due = std::min(due, call.due);
  }
  for (const Incoming& call : incoming_) {
    descriptors.push_back({call.handshake.socket().get(), POLLIN, 0});
    due = std::min(due, call.arrived + Acceptor::greeting_time);
  }
  return due;
}

void ConnectionManager::advance() {
  const std::scoped_lock lock(mutex_);
  incoming_.remove_if([&](Incoming& call) { return advance(call); });
  for (const auto& [name, listener] : listeners_) accept_calls(listener);
  keep_reserve();
  // A call may add a spare one at the end.
  for (auto call = outgoing_.begin(); call != outgoing_.end();) {
    bool finished = false;
    try {
      finished = advance(*call);
    } catch (const Error& error) {
      finished = try_next(*call, error.what(), false);
    }
    call = finished ? outgoing_.erase(call) : std::next(call);
  }
  outgoing_.remove_if(is_needless);
}

void ConnectionManager::accept_calls(const Fd& listener) {
  for (int turn = 0; turn < Acceptor::most_in_turn; ++turn) {
    try {
      Fd socket = acceptor_.accept(listener, incoming_);
      if (!socket) return;
      Incoming call{{std::move(socket), [this](std::string_view identity) { return key_for(identity); }}};
      if (!advance(call)) incoming_.push_back(std::move(call));
    } catch (const Error& error) {
      warn_once("accept", error.what());
      if (std::exchange(reserve_, {})) continue;
      accept_from_ = Clock::now() + 1s;
      return;
    }
  }
}

std::optional<std::string> ConnectionManager::key_for(std::string_view identity) const {
  const auto found = std::ranges::find_if(
      jobs_, [&](const JobConnections* job) { return is_call_to(identity, job->credentials_); });
  if (found != jobs_.end()) return (*found)->credentials_.key;
  const auto retired =
      std::ranges::find_if(retired_, [&](const Credentials& own) { return is_call_to(identity, own); });
  return retired == retired_.end() ? std::nullopt : std::optional(retired->key);
}

bool ConnectionManager::keep_reserve() {
  if (!reserve_) reserve_ = Fd::try_open([&] { return fcntl(wakeup_.descriptor(), F_DUPFD_CLOEXEC, 0); });
  return static_cast<bool>(reserve_);
}

bool ConnectionManager::advance(Incoming& call) {
  const Greeting* greeting = call.handshake.listen();
  if (greeting == nullptr)
    return call.handshake.broken() || Clock::now() >= call.arrived + Acceptor::greeting_time;
  const Rank peer = greeting->from;
  const auto found = std::ranges::find_if(jobs_, [&](const JobConnections* job) {
    return opens(greeting->kind) && call.handshake.is_for(job->credentials_) && peer >= 0 &&
           std::cmp_less(peer, job->peers_.size());
  });
  if (found == jobs_.end()) {
    const auto retired =
        std::ranges::find_if(retired_, [&](const Credentials& own) { return call.handshake.is_for(own); });
    retired != retired_.end() ? call.handshake.refuse(&*retired, GreetingKind::dismissed)
                              : call.handshake.refuse(nullptr, GreetingKind::unknown);
    return true;
  }
  greeting->kind == GreetingKind::call ? accept(**found, call.handshake, *greeting)
                                       : serve(**found, call.handshake, *greeting);
  return true;
}

void ConnectionManager::accept(JobConnections& job, Handshake& handshake, const Greeting& greeting) {
  const Rank peer = greeting.from;
  if (const auto refusal = job.peer(peer).refusal) return handshake.refuse(&job.credentials_, *refusal);
  // When two ranks call each other, the lower one's call wins. A caller that has counted the present
  // connection has seen it break.
  const std::uint32_t connections = job.peer(peer).connections;
  const bool loses = greeting.stripe == 0 && job.credentials_.rank < peer && is_calling(job, peer);
  if (greeting.connections < connections || (greeting.connections == connections && loses))
    return handshake.refuse(&job.credentials_, GreetingKind::again, connections);
  if (!keep_reserve()) return handshake.refuse(&job.credentials_, GreetingKind::full);
  try {
    const auto source = source_among(job.addresses_[static_cast<std::size_t>(peer)], handshake.socket());
    Connection made{.peer = peer, .number = greeting.connections, .stripe = greeting.stripe};
    made.socket = handshake.accept(job.credentials_);
    if (made.socket.fd()) connected(job, std::move(made), source);
  } catch (const Error& error) {
    job.deliver({peer, Connection::Outcome::failed, error.what()});
  }
}

void ConnectionManager::serve(JobConnections& job, Handshake& handshake, const Greeting& greeting) {
  if (greeting.kind == GreetingKind::segment) return handshake.give_segment(job.credentials_, job.segment_);
  if (greeting.kind == GreetingKind::query) {
    if (job.status_handler_) handshake.tell(job.credentials_, job.status_handler_(greeting.from));
    return;
  }
  try {
    job.deliver({.peer = greeting.from, .heap = handshake.take_descriptor()});
  } catch (const Error& error) {
    warn_once("heap", fmt::format("copying from shared buffers: {}", error.what()));
  }
}

bool ConnectionManager::advance(Outgoing& call) {
  JobConnections& job = *call.job;
  const auto addresses = call.addresses;
  if (is_needless(call)) return true;
  if (!call.handshake) {
    if (Clock::now() < call.due) return false;
    Fd socket = start_connect(Address::resolve(addresses[call.attempt % addresses.size()]).front());
    call.exhausted |= !socket && is_out_of_descriptors();
    // A local listener whose queue is full says "not now".
    if (const int error = errno; !socket)
      return error == EAGAIN ? try_again(call) : try_next(call, system_message(error), error == ECONNREFUSED);
    call.handshake.emplace(std::move(socket));
    call.due = Clock::now() + (job.peer(call.peer).connections > 0 ? reconnect_time : connect_time);
  }
  Handshake& handshake = *call.handshake;
  if (!call.greeted) {
    if (!is_ready(handshake.socket(), POLLOUT))
      return Clock::now() >= call.due && try_next(call, no_answer, false);
    const int error = connect_error(handshake.socket());
    if (error == ECONNREFUSED && was_rejected_by_icmp(handshake.socket()))
      return try_next(call, "rejected by a firewall", false);
    if (error != 0) return try_next(call, system_message(error), error == ECONNREFUSED);
    if (call.stripe == 0) call.connections = job.peer(call.peer).connections;
    if (!handshake.greet(job.credentials_, call.peer, call.connections, call.stripe))
      return try_next(call, "closed", false);
    call.greeted = true;
  }
  if (const Greeting* answer = handshake.listen()) return take_answer(call, *answer);
  if (handshake.met_stranger()) return try_next(call, other_process, true);
  if (handshake.broken()) return try_next(call, "closed", false);
  if (Clock::now() < call.due) return false;
  // The socket must stay open: a stopped peer would accept later, and take a closed one for a death. But the
  // address may also have led to another program, so the rest are tried meanwhile.
  call.due = Clock::time_point::max();
  // A stopped peer's host still answers. If the network has failed instead, a new call must be made.
  fail_on_silence(handshake.socket(), call.is_kept_alive = true);
  if (call.attempt + 1 < addresses.size() && call.stripe == 0) {
    Outgoing& spare = outgoing_.emplace_back(Outgoing{.job = &job,
                                                      .peer = call.peer,
                                                      .addresses = addresses,
                                                      .attempt = call.attempt,
                                                      .spare = true,
                                                      .attempts = call.attempts});
    try_next(spare, no_answer, false);
  }
  return false;
}

bool ConnectionManager::take_answer(Outgoing& call, const Greeting& answer) {
  JobConnections& job = *call.job;
  if (!is_one_of(answer.kind, GreetingKind::stream, GreetingKind::again, GreetingKind::full,
                 GreetingKind::dismissed) ||
      !call.handshake->is_for(job.credentials_) || answer.from != call.peer)
    return try_next(call, other_process, true);
  if (answer.kind == GreetingKind::dismissed) {
    job.deliver({call.peer, Connection::Outcome::dismissed, "it has gone on without this rank"});
    return true;
  }
  if (answer.kind == GreetingKind::again) {
    // The peer may count a connection that broke before its answer came.
    JobConnections::Peer& known = job.peer(call.peer);
    if (call.stripe == 0) known.connections = std::max(known.connections, answer.connections);
    return call.stripe != 0 || try_again(call);
  }
  call.exhausted |= answer.kind == GreetingKind::full;
  if (answer.kind == GreetingKind::full)
    return try_next(call, "it cannot accept a connection: " + system_message(EMFILE), false);
  if (call.is_kept_alive) fail_on_silence(call.handshake->socket(), false);
  connected(job,
            {.peer = call.peer,
             .socket = call.handshake->conclude(),
             .number = call.connections,
             .stripe = call.stripe,
             .is_outgoing = true},
            call.addresses.subspan(call.attempt % call.addresses.size(), 1));
  if (call.delayed) {
    warn_once("address",
              fmt::format("rank {} was reached only after a wait ({}); TUTTI_INTERFACE can name the "
                          "network to use",
                          call.peer, call.attempts));
  }
  return true;
}

bool ConnectionManager::try_next(Outgoing& call, std::string_view outcome, bool absent) {
  const auto addresses = call.addresses;
  call.absent = absent && (call.absent || call.attempt % addresses.size() == 0);
  if (call.attempt < addresses.size()) {
    call.attempts += fmt::format("{}{}: {}", call.attempt == 0 ? "" : "; ", addresses[call.attempt], outcome);
    call.delayed |= outcome == no_answer && addresses.size() > 1;
  }
  try_again(call);
  if (++call.attempt % addresses.size() != 0) call.due = Clock::now();
  if (call.spare || call.stripe != 0) return call.attempt == addresses.size();
  // A peer that has had a connection had begun to listen, so its host need not be asked twice.
  const bool is_settled =
      call.absent && call.attempt % addresses.size() == 0 && call.job->peer(call.peer).connections > 0;
  if (call.attempt < rounds * addresses.size() && !is_settled) return false;
  using enum Connection::Outcome;
  const Connection::Outcome absence = is_on_this_host(addresses.front()) ? gone : refused;
  const Connection::Outcome silence = call.exhausted ? exhausted : unreachable;
  call.job->deliver(
      {call.peer, call.absent ? absence : silence,
       fmt::format("{} ({})", call.absent ? absent_fault : "it cannot be reached", call.attempts)});
  return true;
}

bool ConnectionManager::try_again(Outgoing& call) {
  call.handshake.reset();
  call.greeted = false;
  call.due = Clock::now() + retry_pause;
  return false;
}

/// The connection's number is still that of the greeting.
void ConnectionManager::connected(JobConnections& job, Connection connection,
                                  std::span<const std::string> address) {
  if (connection.stripe == 0) job.peer(connection.peer) = {true, {}, ++connection.number, address};
  job.deliver(std::move(connection));
}

}  // namespace tutti::core
