#include "bootstrap/hub.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/text.hpp"
#include "bootstrap/exchange.hpp"
#include "net/socket.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration answer_time = 10s;
/// After a rank has left, for those that have yet to connect. Later they would only find nobody there.
constexpr Duration time_for_latecomers = 500ms;

Record error_record(const Error& error) {
  return {"error", std::to_string(index_of(error.status())), error.what()};
}

}  // namespace

const std::string& process_token() {
  struct Token {
    std::string text = random_text(16);
  };
  return per_process<Token>().text;
}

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

Hub::Hub(std::vector<Fd> listeners, HubCredentials auth)
    : listeners_(std::move(listeners)),
      auth_(std::move(auth)),
      opening_{std::string(protocol_name), auth_.label, Address::bound_to(listeners_.front()).text()} {}

void Hub::serve(Duration lifetime) {
  timeout_ = lifetime;
  deadline_ = Clock::now() + lifetime;
  try {
    while ((admitted_.empty() || left_.size() < admitted_.size()) && sleep()) {
      pending_.remove_if([&](Client& client) { return !read_greeting(client); });
      clients_.remove_if([&](Client& client) { return !read_text(client); });
      accept_clients();
      finish_round();
    }
  } catch (...) {
    failure_ = current_error();
    has_failed_ = true;
    send_to_all(error_record(*failure_));
  }
  listeners_.clear();
  pending_.clear();
  clients_.clear();
}

void Hub::check() const {
  if (has_failed_ && failure_) throw Error(*failure_);
}

bool Hub::sleep() {
  Clock::time_point due = std::min(deadline_, warn_at_);
  if (!pending_.empty()) due = std::min(due, pending_.front().arrived + Acceptor::greeting_time);
  std::vector<pollfd> watched;
  for (const Client& client : clients_) watched.push_back({client.socket.fd().get(), POLLIN, 0});
  for (const Client& client : pending_) watched.push_back({client.socket.fd().get(), POLLIN, 0});
  if (const auto resumes = acceptor_.resumes(pending_.size()); Clock::now() < resumes) {
    due = std::min(due, resumes);
  } else {
    for (const Fd& listener : listeners_) watched.push_back({listener.get(), POLLIN, 0});
  }
  watched.push_back({stop_.descriptor(), POLLIN, 0});
  sleep_on(watched, std::min(due - Clock::now(), forever));
  auto event = watched.begin();
  for (Client& client : clients_) client.is_readable = (event++)->revents != 0;
  return watched.back().revents == 0;
}

void Hub::accept_clients() {
  for (const Fd& listener : listeners_) {
    for (int turn = 0; turn < Acceptor::most_in_turn; ++turn) {
      TlsSocket socket(acceptor_.accept(listener, pending_));
      if (!socket.fd()) break;
      const bool is_local = &listener == &listeners_.front();
      if (is_local && !leads_to_own_user(socket.fd())) {
        rejection_note_ = "; a process of another user was turned away";
      } else if (send_record(socket, opening_, Deadline(0s))) {
        if (!is_local)
          socket.accept_tls([this](std::string_view identity) { return tls_secret_for(identity); });
        pending_.push_back({std::move(socket)});
      }
    }
  }
}

std::optional<std::string> Hub::tls_secret_for(std::string_view identity) const {
  const std::string prefix = auth_.tls_prefix();
  const auto rank =
      identity.starts_with(prefix) ? parse_number(identity.substr(prefix.size())) : std::nullopt;
  constexpr std::size_t longest_rank = 5;
  if (!rank || *rank >= max_ranks || identity.size() > prefix.size() + longest_rank) return std::nullopt;
  return auth_.secret_of(static_cast<Rank>(*rank));
}

void Hub::note_other_key() {
  rejection_note_ = fmt::format("; a process with another key was turned away ({})", auth_.key.advice());
}

bool Hub::read_greeting(Client& client) {
  const auto greeting = client.reader.read(client.socket, longest_greeting);
  if (client.reader.was_refused() && client.socket.identity().starts_with(auth_.tls_prefix()))
    note_other_key();
  if (!greeting) return !client.reader.broken() && Clock::now() < client.arrived + Acceptor::greeting_time;
  try {
    admit(client, *greeting);
    clients_.push_back(std::move(client));
  } catch (const Error& refusal) {
    send_record(client.socket, error_record(refusal), Deadline(0s));
    // Only holders of the key can bring the start-up down.
    if (refusal.status() == Status::mismatch) throw;
  }
  return false;
}

bool Hub::read_text(Client& client) {
  if (!client.is_readable) return true;
  if (auto record = client.reader.read(client.socket, longest_text)) client.text = std::move(record->front());
  if (client.reader.broken()) left_.push_back(client.rank);
  return !client.reader.broken();
}

void Hub::admit(Client& client, const Record& greeting) {
  if (greeting.size() != 6 || greeting[0] != protocol_name) {
    if (greeting[0].starts_with("tutti-")) rejection_note_ = "; a process of another version was turned away";
    fail_for_other_version();
  }
  const auto rank = parse_number(greeting[2]);
  const auto size = parse_number(greeting[3]);
  const auto client_timeout = parse_duration(greeting[4] + "ms");
  if (!rank || !size || *rank >= *size || *size > max_ranks)
    fail(Status::setting, "the greeting is malformed");
  if (!client.socket.is_encrypted()) {
    if (const auto secret = auth_.secret_of(static_cast<Rank>(*rank));
        !secret || !same_secret(greeting[1], *secret)) {
      note_other_key();
      fail_for_other_key(auth_);
    }
  }
  // The user's other jobs have the key file too, so a client that does not fit is then only turned away.
  const Status conflict = auth_.key.file.empty() ? Status::mismatch : Status::setting;
  if (auth_.size != 0 && *size != auth_.size)
    fail(conflict, "rank {} says that the job's size is {}, but another rank says {}", *rank, *size,
         auth_.size);
  if (admitted_.empty()) {
    admitted_.resize(auth_.size = *size);
    warn_at_ = Clock::now() + start_up_warning;
    deadline_ = Clock::time_point::max();
  }
  if (admitted_[*rank]) fail(conflict, "two processes claim to be rank {}", *rank);
  admitted_[*rank] = true;
  client.rank = static_cast<Rank>(*rank);
  client.in_this_process = greeting[5] == process_token();
  if (client_timeout && Clock::now() + *client_timeout < deadline_) {
    timeout_ = *client_timeout;
    deadline_ = Clock::now() + timeout_;
  }
  send_record(client.socket, {"ok"}, Deadline(answer_time));
}

void Hub::finish_round() {
  const bool warns = Clock::now() >= warn_at_;
  if (warns) warn_at_ = Clock::time_point::max();
  std::vector<const Client*> waiting(admitted_.size());
  for (const Client& client : clients_) {
    if (client.text) waiting[static_cast<std::size_t>(client.rank)] = &client;
  }
  std::vector<Rank> missing;
  Record answer{"ok"};
  for (std::size_t rank = 0; rank < waiting.size(); ++rank) {
    if (waiting[rank] == nullptr) missing.push_back(static_cast<Rank>(rank));
  }
  if (missing.size() == waiting.size()) {
    if (Clock::now() >= deadline_)
      fail(Status::timeout, "the start-up stalled for {}", duration_text(timeout_));
    return;
  }
  if (!left_.empty()) {
    deadline_ = std::min(deadline_, Clock::now() + time_for_latecomers);
    if (Clock::now() < deadline_ && std::ranges::count(admitted_, false) > 0) return;
    fail(Status::peer, "rank {} left during the start-up", left_.front());
  }
  if (!missing.empty()) {
    if (warns) log(LogLevel::warn, "still waiting for {} to join{}", ranks_text(missing), rejection_note_);
    if (Clock::now() < deadline_) return;
    fail(Status::timeout, "{} did not join within {}{}", ranks_text(missing), duration_text(timeout_),
         rejection_note_);
  }
  // A rank that soon joins again must not find this hub.
  listeners_.clear();
  for (const Client* client : waiting) answer.push_back(client->text.value_or(""));
  send_to_all(answer);
}

void Hub::send_to_all(const Record& record) {
  // A rank of this process may end the process, and so this thread, as soon as it has its answer.
  for (const bool last : {false, true}) {
    for (Client& client : clients_) {
      if (client.in_this_process != last) continue;
      send_record(client.socket, record, Deadline(answer_time));
      client.text.reset();
    }
  }
}

}  // namespace tutti::core
