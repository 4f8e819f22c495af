#include "bootstrap/hub_listener.hpp"

#include "base/text.hpp"

namespace tutti::core {

std::string HubCredentials::tls_prefix() const {
  return fmt::format("{} hub {} rank ", protocol_name, label);
}

void fail_for_other_key(const HubCredentials& auth) {
  fail(Status::setting, "the job at this address has another key: {}; and give each job its own address",
       auth.key.advice());
}

void fail_for_other_version() {
  fail(Status::setting, "the job at this address runs another version of tutti");
}

Record error_record(const Error& error) {
  return {"error", std::to_string(index_of(error.status())), error.what()};
}

HubListener::HubListener(std::vector<Fd> listeners, HubCredentials auth)
    : listeners_(std::move(listeners)),
      auth_(std::move(auth)),
      opening_{std::string(protocol_name), auth_.label, Address::bound_to(listeners_.front()).text()} {}

void HubListener::close() {
  stop_listening();
  pending_.clear();
}

Clock::time_point HubListener::watch(std::vector<pollfd>& descriptors) const {
  const Clock::time_point due =
      pending_.empty() ? Clock::time_point::max() : pending_.front().arrived + Acceptor::greeting_time;
  for (const HubCaller& caller : pending_) descriptors.push_back({caller.socket.fd().get(), POLLIN, 0});
  if (const auto resumes = acceptor_.resumes(pending_.size()); Clock::now() < resumes)
    return std::min(due, resumes);
  for (const Fd& listener : listeners_) descriptors.push_back({listener.get(), POLLIN, 0});
  return due;
}

std::list<HubCaller> HubListener::take_callers() {
  std::list<HubCaller> greeted;
  pending_.remove_if([&](HubCaller& caller) {
    const auto greeting = caller.reader.read(caller.socket, longest_greeting);
    if (caller.reader.was_refused() && caller.socket.identity().starts_with(auth_.tls_prefix()))
      note_other_key();
    if (!greeting) return caller.reader.broken() || Clock::now() >= caller.arrived + Acceptor::greeting_time;
    try {
      check(caller, *greeting);
      greeted.push_back(std::move(caller));
    } catch (const Error& refusal) {
      send_record(caller.socket, error_record(refusal), Deadline(Duration::zero()));
    }
    return true;
  });
  accept_callers();
  return greeted;
}

void HubListener::accept_callers() {
  for (const Fd& listener : listeners_) {
    for (int turn = 0; turn < Acceptor::most_in_turn; ++turn) {
      TlsSocket socket(acceptor_.accept(listener, pending_));
      if (!socket.fd()) break;
      const bool is_local = Address::bound_to(listener).is_local();
      if (is_local && !leads_to_own_user(socket.fd())) {
        rejection_note_ = "; a process of another user was turned away";
      } else if (send_record(socket, opening_, Deadline(Duration::zero()))) {
        if (!is_local)
          socket.accept_tls([this](std::string_view identity) { return tls_secret_for(identity); });
        pending_.push_back({std::move(socket)});
      }
    }
  }
}

std::optional<std::string> HubListener::tls_secret_for(std::string_view identity) const {
  const std::string prefix = auth_.tls_prefix();
  const auto rank =
      identity.starts_with(prefix) ? parse_number(identity.substr(prefix.size())) : std::nullopt;
  constexpr std::size_t longest_rank = 5;
  if (!rank || *rank >= max_ranks || identity.size() > prefix.size() + longest_rank) return std::nullopt;
  return auth_.secret_of(static_cast<Rank>(*rank));
}

void HubListener::note_other_key() {
  rejection_note_ = fmt::format("; a process with another key was turned away ({})", auth_.key.advice());
}

void HubListener::check(HubCaller& caller, const Record& greeting) {
  if (greeting.size() != 6 || greeting[0] != protocol_name) {
    if (greeting[0].starts_with("tutti-")) rejection_note_ = "; a process of another version was turned away";
    fail_for_other_version();
  }
  const auto rank = parse_number(greeting[2]);
  const auto size = parse_number(greeting[3]);
  if (!rank || !size || *rank >= *size || *size > max_ranks)
    fail(Status::setting, "the greeting is malformed");
  caller.rank = static_cast<Rank>(*rank);
  caller.size = *size;
  caller.timeout = parse_duration(greeting[4] + "ms");
  caller.process_token = greeting[5];
  if (caller.socket.is_encrypted()) return;
  if (const auto secret = auth_.secret_of(caller.rank); !secret || !same_secret(greeting[1], *secret)) {
    note_other_key();
    fail_for_other_key(auth_);
  }
}

}  // namespace tutti::core
