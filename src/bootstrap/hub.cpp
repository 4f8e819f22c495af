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

}  // namespace

const std::string& process_token() {
  struct Token {
    std::string text = random_text(16);
  };
  return per_process<Token>().text;
}

Hub::Hub(std::vector<Fd> listeners, HubCredentials auth)
    : listener_(std::move(listeners), std::move(auth)), size_(listener_.credentials().size) {}

void Hub::serve(Duration lifetime) {
  timeout_ = lifetime;
  deadline_ = Clock::now() + lifetime;
  try {
    while ((admitted_.empty() || left_.size() < admitted_.size()) && sleep()) {
      for (HubCaller& caller : listener_.take_callers()) admit(caller);
      clients_.remove_if([&](Client& client) { return !read_text(client); });
      finish_round();
    }
  } catch (...) {
    failure_ = current_error();
    has_failed_ = true;
    send_to_all(error_record(*failure_));
  }
  listener_.close();
  clients_.clear();
}

void Hub::check() const {
  if (has_failed_ && failure_) throw Error(*failure_);
}

bool Hub::sleep() {
  std::vector<pollfd> watched;
  for (const Client& client : clients_) watched.push_back({client.socket.fd().get(), POLLIN, 0});
  const Clock::time_point due = std::min({deadline_, warn_at_, listener_.watch(watched)});
  watched.push_back({stop_.descriptor(), POLLIN, 0});
  sleep_on(watched, std::min(due - Clock::now(), forever));
  auto event = watched.begin();
  for (Client& client : clients_) client.is_readable = (event++)->revents != 0;
  return watched.back().revents == 0;
}

bool Hub::read_text(Client& client) {
  if (!client.is_readable) return true;
  if (auto record = client.reader.read(client.socket, longest_text)) client.text = std::move(record->front());
  if (client.reader.broken()) left_.push_back(client.rank);
  return !client.reader.broken();
}

void Hub::check_place(const HubCaller& caller) const {
  // The user's other jobs have the key file too, so a client that does not fit is then only turned away.
  const Status conflict = listener_.credentials().key.file.empty() ? Status::mismatch : Status::setting;
  if (size_ != 0 && caller.size != size_) {
    fail(conflict, "rank {} says that the job's size is {}, but another rank says {}", caller.rank,
         caller.size, size_);
  }
  if (!admitted_.empty() && admitted_[caller.rank])
    fail(conflict, "two processes claim to be rank {}", caller.rank);
}

void Hub::admit(HubCaller& caller) {
  try {
    check_place(caller);
  } catch (const Error& refusal) {
    send_record(caller.socket, error_record(refusal), Deadline(0s));
    if (refusal.status() == Status::mismatch) throw;
    return;
  }
  if (admitted_.empty()) {
    admitted_.resize(size_ = caller.size);
    warn_at_ = Clock::now() + start_up_warning;
    deadline_ = Clock::time_point::max();
  }
  admitted_[caller.rank] = true;
  if (caller.timeout && Clock::now() + *caller.timeout < deadline_) {
    timeout_ = *caller.timeout;
    deadline_ = Clock::now() + timeout_;
  }
  send_record(caller.socket, {"ok"}, Deadline(answer_time));
  clients_.push_back({std::move(caller)});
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
    if (warns)
      log(LogLevel::warn, "still waiting for {} to join{}", ranks_text(missing), listener_.rejection_note());
    if (Clock::now() < deadline_) return;
    fail(Status::timeout, "{} did not join within {}{}", ranks_text(missing), duration_text(timeout_),
         listener_.rejection_note());
  }
  // A rank that soon joins again must not find this hub.
  listener_.stop_listening();
  for (const Client* client : waiting) answer.push_back(client->text.value_or(""));
  send_to_all(answer);
}

void Hub::send_to_all(const Record& record) {
  // A rank of this process may end the process, and so this thread, as soon as it has its answer.
  for (const bool last : {false, true}) {
    for (Client& client : clients_) {
      if ((client.process_token == process_token()) != last) continue;
      send_record(client.socket, record, Deadline(answer_time));
      client.text.reset();
    }
  }
}

}  // namespace tutti::core
