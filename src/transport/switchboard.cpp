#include "transport/switchboard.hpp"

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration connect_time = 4s;
constexpr Duration greeting_time = 10s;
constexpr Duration retry_pause = 20ms;
/// A crowded listener may drop a call, so each address gets more than one.
constexpr std::size_t rounds = 3;
/// Real ranks greet at once, so only strangers pile up.
constexpr std::size_t most_silent_callers = 256;

bool is_ready(const Fd& socket, short events) {
  pollfd wanted{socket.get(), events, 0};
  return sleep_on({&wanted, 1}, Duration::zero());
}

}  // namespace

std::vector<Connection> Party::take_news() {
  const std::scoped_lock lock(mutex_);
  alarm_.silence();
  has_news_ = false;
  return std::exchange(news_, {});
}

void Party::deliver(Connection connection) {
  const std::scoped_lock lock(mutex_);
  news_.push_back(std::move(connection));
  has_news_ = true;
  alarm_.ring();
}

Address Switchboard::listen_locally() {
  const std::scoped_lock lock(mutex_);
  if (!listeners_.contains("")) listeners_[""] = listen_on(Address::random_local());
  alarm_.ring();
  return Address::bound_to(listeners_[""]);
}

Address Switchboard::listen(const Address& address, PortRange ports) {
  const std::scoped_lock lock(mutex_);
  if (!listeners_.contains(address.host())) listeners_[address.host()] = listen_on(address, ports);
  alarm_.ring();
  return Address::bound_to(listeners_[address.host()]);
}

void Switchboard::add(Party& party) {
  const std::scoped_lock lock(mutex_);
  parties_.push_back(&party);
}

void Switchboard::remove(Party& party) {
  const std::scoped_lock lock(mutex_);
  std::erase(parties_, &party);
  outgoing_.remove_if([&](const Outgoing& call) { return call.party == &party; });
}

void Switchboard::call(Party& party, Rank peer) {
  const std::scoped_lock lock(mutex_);
  outgoing_.push_back({&party, peer});
  alarm_.ring();
}

Clock::time_point Switchboard::watch(std::vector<pollfd>& descriptors) {
  const std::scoped_lock lock(mutex_);
  Clock::time_point due = Clock::time_point::max();
  if (Clock::now() < accept_from_) {
    due = accept_from_;
  } else {
    for (const auto& [host, listener] : listeners_) descriptors.push_back({listener.get(), POLLIN, 0});
  }
  for (const Outgoing& call : outgoing_) {
    if (call.handshake)
      descriptors.push_back(
          {call.handshake->socket().get(), call.greeted ? short{POLLIN} : short{POLLOUT}, 0});
    if (!call.greeted) due = std::min(due, call.due);
  }
  for (const Incoming& call : incoming_) {
    descriptors.push_back({call.handshake.socket().get(), POLLIN, 0});
    due = std::min(due, call.due);
  }
  return due;
}

void Switchboard::advance() {
  const std::scoped_lock lock(mutex_);
  incoming_.remove_if([&](Incoming& call) { return advance(call); });
  for (const auto& [host, listener] : listeners_) {
    while (Fd socket = accept_from(listener)) {
      Incoming call{Handshake(std::move(socket)), Clock::now() + greeting_time};
      if (!advance(call)) incoming_.push_back(std::move(call));
      if (incoming_.size() > most_silent_callers) incoming_.pop_front();
    }
    if (errno == EMFILE || errno == ENFILE) {
      warn_once("accept", "cannot accept a peer's connection: " + system_message(errno));
      accept_from_ = Clock::now() + 1s;
    }
  }
  outgoing_.remove_if([&](Outgoing& call) {
    try {
      return advance(call);
    } catch (const Error& error) {
      return try_next(call, error.what(), false);
    }
  });
}

bool Switchboard::advance(Incoming& call) {
  const Greeting* greeting = call.handshake.listen();
  if (greeting == nullptr) return call.handshake.broken() || Clock::now() >= call.due;
  const Rank peer = greeting->from;
  const auto found = std::ranges::find_if(parties_, [&](const Party* party) {
    return greeting->verdict == Verdict::call && greeting->is_for(party->credentials_) && peer >= 0 &&
           std::cmp_less(peer, party->linked_.size());
  });
  if (found == parties_.end()) {
    call.handshake.refuse(nullptr, Verdict::unknown);
    return true;
  }
  Party& party = **found;
  // When two ranks call each other, the lower one's call wins.
  const bool calling = std::ranges::any_of(
      outgoing_, [&](const Outgoing& own) { return own.party == &party && own.peer == peer; });
  if (party.linked_[static_cast<std::size_t>(peer)] || (calling && party.credentials_.rank < peer)) {
    call.handshake.refuse(&party.credentials_, Verdict::crossed);
    return true;
  }
  try {
    if (auto link = call.handshake.accept(party.credentials_)) connected(party, peer, std::move(link));
  } catch (const Error& error) {
    party.deliver({peer, nullptr, error.what()});
  }
  return true;
}

bool Switchboard::advance(Outgoing& call) {
  Party& party = *call.party;
  const auto& addresses = party.addresses_[static_cast<std::size_t>(call.peer)];
  if (party.linked_[static_cast<std::size_t>(call.peer)]) return true;
  if (!call.handshake) {
    if (Clock::now() < call.due) return false;
    Fd socket = start_connect(Address::resolve(addresses.at(call.attempt % addresses.size())).front());
    if (const int error = errno; !socket) return try_next(call, system_message(error), error == ECONNREFUSED);
    call.handshake.emplace(std::move(socket));
    call.due = Clock::now() + connect_time;
  }
  Handshake& handshake = *call.handshake;
  if (!call.greeted) {
    if (!is_ready(handshake.socket(), POLLOUT))
      return Clock::now() >= call.due && try_next(call, "no answer", false);
    const int error = connect_error(handshake.socket());
    if (error != 0) return try_next(call, system_message(error), error == ECONNREFUSED);
    if (!handshake.greet(party.credentials_, call.peer)) return try_next(call, "closed", true);
    call.greeted = true;
  }
  // No time limit from here on: a stopped peer would accept later, and take a closed socket for a death.
  const Greeting* answer = handshake.listen();
  if (answer == nullptr) return handshake.broken() && try_next(call, "closed", true);
  if (answer->verdict == Verdict::call || !answer->is_for(party.credentials_) || answer->from != call.peer) {
    return try_next(call, "not this job's rank", true);
  }
  if (answer->verdict == Verdict::crossed) {
    call = {call.party, call.peer, call.attempt, std::nullopt, false, Clock::now() + retry_pause};
    return false;
  }
  auto link = handshake.conclude(party.credentials_);
  if (!link) return try_next(call, "its shared memory did not arrive (is `ulimit -n` too low?)", false);
  connected(party, call.peer, std::move(link));
  return true;
}

bool Switchboard::try_next(Outgoing& call, std::string_view outcome, bool absent) {
  const auto& addresses = call.party->addresses_[static_cast<std::size_t>(call.peer)];
  if (call.attempt < addresses.size()) {
    call.attempts += fmt::format("{}{}: {}", call.attempt == 0 ? "" : "; ", addresses[call.attempt], outcome);
    call.absent &= absent;
  }
  call.handshake.reset();
  call.greeted = false;
  call.due = Clock::now() + (++call.attempt % addresses.size() == 0 ? retry_pause : Duration::zero());
  if (call.attempt < rounds * addresses.size()) return false;
  call.party->deliver(
      {call.peer, nullptr,
       fmt::format("{} ({})", call.absent ? absent_fault : "it cannot be reached", call.attempts)});
  return true;
}

void Switchboard::connected(Party& party, Rank peer, std::unique_ptr<Link> link) {
  party.linked_[static_cast<std::size_t>(peer)] = true;
  party.deliver({peer, std::move(link), {}});
}

}  // namespace tutti::core
