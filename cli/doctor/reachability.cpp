#include "doctor/reachability.hpp"

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/blocking_io.hpp"

namespace tutti::cli {
namespace {

using core::Record;

/// Each host calls only so many of the next ones, so that the cost grows no faster than the job.
constexpr std::size_t most_hosts_called = 16;
/// TCP sends a lost call twice more in this time.
constexpr core::Duration call_time = std::chrono::seconds(4);
constexpr std::size_t token_digits = 16;
constexpr std::string_view unanswered = "no answer";

/// Tells each caller a token, which shows that an address leads to this process.
class ProbeListener {
 public:
  explicit ProbeListener(const core::Settings& settings) {
    auto addresses = core::Address::of_interfaces(settings.interface);
    if (addresses.empty()) core::fail(core::Status::system, "this host has only loopback");
    if (!settings.interface.empty()) addresses.erase(addresses.begin() + 1, addresses.end());
    listener_ = core::listen_on(settings.interface.empty() ? core::Address::wildcard() : addresses.front(),
                                settings.port_range);
    for (const core::Address& address : addresses)
      contact_.push_back(address.with_port(core::Address::bound_to(listener_).port()).text());
    thread_ = core::start_thread("tutti-probe", [this] { serve(); });
  }
  ProbeListener(const ProbeListener&) = delete;
  ProbeListener& operator=(const ProbeListener&) = delete;
  ~ProbeListener() {
    stop_.signal();
    thread_.join();
  }

  /// The token, then the addresses.
  [[nodiscard]] const Record& contact() const { return contact_; }

 private:
  void serve() const {
    std::array<pollfd, 2> watched{{{stop_.descriptor(), POLLIN, 0}, {listener_.get(), POLLIN, 0}}};
    while (watched[0].revents == 0) {
      if (const core::Fd caller = core::accept_from(listener_))
        core::send_all(caller, contact_.front(), core::Deadline(core::Duration::zero()));
      core::sleep_on(watched, core::forever);
    }
  }

  Record contact_{core::random_text(token_digits)};
  core::Fd listener_;
  core::Wakeup stop_;
  std::thread thread_;
};

struct TrialCall {
  core::Rank peer;
  std::string address;
  core::Fd socket;
  std::string obstacle;
};

std::string obstacle_of(const core::Fd& socket, const std::string& token, const core::Deadline& deadline) {
  if (!deadline.await(socket.get(), POLLIN)) return std::string(unanswered);
  if (const int error = core::connect_error(socket); error != 0) return core::system_message(error);
  return core::receive_exactly(socket, token.size(), deadline) == token ? "" : "another program";
}

/// All at once, so that those that get no answer wait together.
std::vector<TrialCall> call_peers(const std::vector<Record>& contacts, core::Rank self) {
  std::vector<TrialCall> calls;
  std::size_t hosts = 0;
  for (std::size_t step = 1; step < contacts.size() && hosts < most_hosts_called; ++step) {
    const auto peer = static_cast<core::Rank>((self + step) % contacts.size());
    hosts += contacts[peer].empty() ? 0 : 1;
    for (std::size_t i = 1; i < contacts[peer].size(); ++i) {
      core::Fd socket = core::start_connect(core::Address::resolve(contacts[peer][i]).front());
      std::string obstacle = socket ? "" : core::system_message(errno);
      calls.push_back({peer, contacts[peer][i], std::move(socket), std::move(obstacle)});
    }
  }
  const core::Deadline deadline(call_time);
  for (TrialCall& call : calls) {
    if (call.socket) call.obstacle = obstacle_of(call.socket, contacts[call.peer].front(), deadline);
  }
  return calls;
}

/// The calls to one peer are neighbours, in the order in which a job would make them.
Findings judge_calls(const std::vector<TrialCall>& calls) {
  Findings findings;
  for (auto first = calls.begin(); first != calls.end();) {
    const auto end = std::find_if(first, calls.end(), [&](auto& call) { return call.peer != first->peer; });
    const auto good = std::find_if(first, end, [](auto& call) { return call.obstacle.empty(); });
    std::string attempts;
    for (const TrialCall& call : std::span(first, good))
      attempts += fmt::format("{}{}: {}", attempts.empty() ? "" : "; ", call.address, call.obstacle);
    if (good == end) {
      findings.push_back({Grade::fault, "reachability",
                          fmt::format("cannot call rank {} ({})", first->peer, attempts),
                          "open some ports between the hosts and name them in TUTTI_PORT_RANGE, or name a "
                          "network that all share in TUTTI_INTERFACE"});
    } else if (std::any_of(first, good, [](auto& call) { return call.obstacle == unanswered; })) {
      findings.push_back({Grade::note, "reachability",
                          fmt::format("reaches rank {} at {}, but only after a wait ({})", first->peer,
                                      good->address, attempts),
                          "name the network that works in TUTTI_INTERFACE"});
    }
    first = end;
  }
  if (findings.empty() && !calls.empty())
    findings.push_back({Grade::ok, "reachability", "every host that was called has answered"});
  return findings;
}

}  // namespace

Findings check_reachability(core::Exchange& exchange, const core::Settings& settings, bool takes_part) {
  Findings findings;
  std::optional<ProbeListener> listener;
  try {
    if (takes_part) listener.emplace(settings);
  } catch (const core::Error& error) {
    findings.push_back(
        {Grade::fault, "reachability", error.what(),
         "give the host an address and a free port, within TUTTI_INTERFACE and TUTTI_PORT_RANGE"});
  }
  std::vector<Record> contacts;
  for (const std::string& text : exchange.gather(core::pack(listener ? listener->contact() : Record())))
    contacts.push_back(core::unpack(text).value_or(Record()));
  if (listener) append(findings, judge_calls(call_peers(contacts, exchange.place().rank)));
  // The listeners must outlast all calls.
  exchange.gather("");
  return findings;
}

}  // namespace tutti::cli
