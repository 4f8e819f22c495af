#include "bootstrap/guest.hpp"

#include "base/text.hpp"
#include "bootstrap/stream.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// The hub knows which ranks are missing, so its verdict is awaited for a little longer.
constexpr Duration grace = 2s;
/// A guest who searches may meet a server that waits to be spoken to. It comes back to a hub that is slow.
constexpr Duration opening_time = 2s;

}  // namespace

bool HubGuest::enter(const std::vector<Address>& addresses, const Pass& pass, std::string& attempts) {
  attempts.clear();
  std::optional<Error> refusal;
  for (const Address& address : addresses) {
    if (!(socket_ = connect_within(address, deadline_.extended(grace), attempts))) continue;
    try {
      const std::string_view obstacle = greet(pass);
      if (obstacle.empty()) return true;
      note_attempt(attempts, address, obstacle);
    } catch (const Error& reason) {
      if (reason.status() != Status::setting) throw;
      refusal = Error(Status::setting, fmt::format("cannot join at {}: {}", address.text(), reason.what()));
    }
  }
  if (refusal) throw Error(*refusal);
  return false;
}

Record HubGuest::gather(const std::string& text) {
  const Deadline patience = deadline_.extended(grace);
  auto answer = ask({text}, patience);
  if (answer && std::cmp_equal(answer->size(), place().size)) return std::move(*answer);
  if (patience.passed()) fail(Status::timeout, "the process that hosts the start-up has stopped answering");
  fail(Status::peer, "the process that hosts the start-up (rank 0, or the maker of the id) has gone");
}

std::optional<Address> HubGuest::route() const {
  const Address own = Address::bound_to(socket_);
  return own.is_local() || own.is_loopback() ? std::nullopt : std::optional(own);
}

std::string_view HubGuest::greet(const Pass& pass) {
  constexpr std::string_view silence = "no answer from tutti";
  if (!pass.allows_user(socket_)) return "another user's socket";
  const Deadline patience = deadline_.extended(grace);
  const auto opening = hear(KiB, pass.label.empty() ? patience : patience.within(opening_time));
  if (!opening || opening->size() != 2) return silence;
  if (opening->back() != pass.label) return "another job";
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline_.timeout());
  const Record greeting{std::string(protocol_name),      pass.key,
                        std::to_string(place().rank),    std::to_string(place().size),
                        std::to_string(timeout.count()), process_token()};
  return ask(greeting, patience) ? "" : silence;
}

std::optional<Record> HubGuest::hear(std::size_t longest, const Deadline& deadline) {
  LetterReader reader;
  for (;;) {
    if (auto letter = reader.read(socket_, longest)) return letter;
    if (reader.broken() || !deadline.await(socket_.get(), POLLIN)) return std::nullopt;
  }
}

std::optional<Record> HubGuest::ask(const Record& letter, const Deadline& deadline) {
  // Even if this fails, the hub may have left its reason behind.
  send_letter(socket_, letter, deadline);
  const auto answer = hear(GiB, deadline);
  if (!answer) return std::nullopt;
  if (answer->front() == "ok") return Record(answer->begin() + 1, answer->end());
  const auto status = answer->size() == 3 ? parse_number(answer->at(1)) : std::nullopt;
  if (!status || *status == 0 || *status > index_of(Status::internal)) return std::nullopt;
  throw Error(static_cast<Status>(*status), answer->at(2));
}

}  // namespace tutti::core
