#include "bootstrap/hub_client.hpp"

#include "base/text.hpp"
#include "bootstrap/blocking_io.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// The hub knows which ranks are missing, so its answer is awaited for a little longer.
constexpr Duration grace = 2s;
constexpr Duration longest_opening_time = 8s;
constexpr std::string_view silence = "no answer from tutti";

/// The hub's own warning, which comes first, cannot speak for a hub that is stopped or cut off.
Deadline warning_of_silence(const Deadline& deadline) {
  return deadline.warning_after(
      3 * start_up_warning,
      "still waiting at the start-up; the process that hosts it (rank 0, or the maker "
      "of the id) has named the missing ranks, unless it is stopped or cut off");
}

}  // namespace

bool HubClient::connect(const std::vector<Address>& addresses, const HubCredentials& auth,
                        std::string& attempts) {
  attempts.clear();
  held_up_ = false;
  std::optional<Error> refusal;
  for (const Address& address : addresses) {
    socket_ = TlsSocket(connect_within(address, deadline_.extended(grace), attempts));
    if (!socket_.fd()) continue;
    try {
      const std::string_view obstacle = greet(auth);
      hub_address_ = address.text();
      if (obstacle.empty()) return true;
      held_up_ |= obstacle == silence;
      note_attempt(attempts, address, obstacle);
    } catch (const Error& reason) {
      if (reason.status() != Status::setting) throw;
      refusal = Error(Status::setting, fmt::format("cannot join at {}: {}", address.text(), reason.what()));
    }
  }
  if (refusal) throw Error(*refusal);
  if (held_up_) opening_time_ = std::min(2 * opening_time_, longest_opening_time);
  return false;
}

Record HubClient::gather(const std::string& text) {
  const Deadline limit = warning_of_silence(deadline_.extended(grace));
  auto answer = ask({text}, std::min(place().size * longest_text, GiB), limit);
  if (answer && std::cmp_equal(answer->size(), place().size)) return std::move(*answer);
  if (limit.passed()) {
    fail(Status::timeout,
         "the process that hosts the start-up (rank 0, or the maker of the id), at {}, does not answer: it "
         "is stopped or cut off",
         hub_address_);
  }
  fail(Status::peer, "the process that hosts the start-up (rank 0, or the maker of the id) has gone");
}

std::string_view HubClient::greet(const HubCredentials& auth) {
  const Address own = Address::bound_to(socket_.fd());
  route_ = own.is_local() || own.is_loopback() ? std::nullopt : std::optional(own);
  if (own.is_local() && !leads_to_own_user(socket_.fd())) return "another user's socket";
  const Deadline limit = deadline_.extended(grace);
  const auto opening = receive_record(socket_, KiB, limit.within(opening_time_));
  if (!opening || opening->size() < 2) return silence;
  if ((*opening)[1] != auth.label) return "another job";
  if (opening->size() != 3 || opening->front() != protocol_name) fail_for_other_version();
  const std::string secret = auth.secret_of(place().rank).value_or("");
  if (!own.is_local() && !move_to_local_socket(*opening, limit.within(opening_time_)) &&
      !start_tls(auth, secret, warning_of_silence(limit)))
    return silence;
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline_.timeout());
  const Record greeting{std::string(protocol_name),      socket_.is_encrypted() ? "" : secret,
                        std::to_string(place().rank),    std::to_string(place().size),
                        std::to_string(timeout.count()), process_token()};
  return ask(greeting, longest_greeting, warning_of_silence(limit)) ? "" : silence;
}

bool HubClient::move_to_local_socket(const Record& opening, const Deadline& deadline) {
  const std::optional<Address> address = Address::local(opening.back());
  TlsSocket local(address ? start_connect(*address) : Fd());
  if (!local.fd() || !leads_to_own_user(local.fd()) || receive_record(local, KiB, deadline) != opening)
    return false;
  socket_ = std::move(local);
  return true;
}

bool HubClient::start_tls(const HubCredentials& auth, const std::string& secret, const Deadline& deadline) {
  socket_.start_tls(auth.tls_prefix() + std::to_string(place().rank), secret);
  while (!socket_.shake_hands()) {
    if (errno == tls_error) fail_for_other_key(auth);
    if (!would_block() || !deadline.await(socket_.fd().get(), POLLIN)) return false;
  }
  return true;
}

std::optional<Record> HubClient::ask(const Record& record, std::size_t longest, const Deadline& deadline) {
  // Even if this fails, the hub may have left its reason behind.
  send_record(socket_, record, deadline);
  return hear(longest, deadline);
}

std::optional<Record> HubClient::hear(std::size_t longest, const Deadline& deadline) {
  const auto answer = receive_record(socket_, longest, deadline);
  if (!answer) return std::nullopt;
  if (answer->front() == "ok") return Record(answer->begin() + 1, answer->end());
  const auto status = answer->size() == 3 ? parse_number(answer->at(1)) : std::nullopt;
  if (!status || *status == 0 || *status > index_of(Status::internal)) return std::nullopt;
  if (answer->at(2).empty()) return std::nullopt;
  throw Error(static_cast<Status>(*status), printable(answer->at(2)));
}

}  // namespace tutti::core
