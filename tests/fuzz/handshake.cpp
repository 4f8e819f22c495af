// All that a process is told while it starts or connects. An input's first letter says who is talking.
#include "transport/connect/handshake.hpp"

#include <atomic>
#include <climits>
#include <thread>

#include "api/read_config.hpp"
#include "bootstrap/hub_client.hpp"
#include "bootstrap/pmi_answer.hpp"
#include "engine/progress/background_thread.hpp"
#include "fuzz/sockets.hpp"
#include "fuzz/target.hpp"
#include "runtime/join.hpp"

namespace tutti::fuzz {
namespace {

/// Every stream ends after its input, so nothing should ever wait for this.
Deadline far_deadline() { return Deadline(std::chrono::hours(1)); }

Credentials credentials() { return {"job", std::string(key_length, 'k'), 1}; }

Fd await_client(const Fd& listener) {
  require(far_deadline().await(listener.get(), POLLIN), "the client comes");
  return accept_from(listener);
}

/// A caller's greeting, or the answer to a call, reaches rank 1 of 3.
void hear_greeting(std::string_view bytes, bool is_answer) {
  const Wakeup wakeup;
  JobConnections job(credentials(), std::vector(3, Record{own_address().text()}));
  ConnectionManager connections(wakeup);
  connections.add(job);
  const Fd listener = listen_on(own_address());
  Fd socket;
  if (is_answer) {
    connections.call(job, 0);
    connections.advance();
    socket = await_client(listener);
  } else {
    socket = connect_to_own(connections.listen_locally());
  }
  // In two parts, as TCP may bring it.
  send(socket.get(), bytes.data(), bytes.size() / 2, MSG_NOSIGNAL);
  connections.advance();
  send_and_end(socket, bytes.substr(bytes.size() / 2));
  connections.advance();
  for (const Connection& connection : job.take_news()) {
    require(connection.peer >= 0 && connection.peer < 3, "a connection is to a rank of the job");
    require(!connection.socket.fd() || bytes.find(std::string(key_length / 2, 'k')) != bytes.npos,
            "a link needs the key");
  }
}

/// Each line is what one client says to the hub.
void hear_clients(Input input) {
  std::vector<Fd> listeners;
  listeners.push_back(listen_on(own_address()));
  std::vector<Fd> clients;
  while (!input.empty() && clients.size() < 4)
    send_and_end(clients.emplace_back(start_connect(own_address())), input.line());
  const OwnHub hub(std::move(listeners), {{"key"}});
  std::array<char, 4096> answer{};
  for (const Fd& client : clients) {
    while (far_deadline().await(client.get(), POLLIN) &&
           recv(client.get(), answer.data(), answer.size(), 0) > 0)
      continue;
  }
}

void hear_hub(std::string_view bytes) {
  const Fd listener = listen_on(own_address());
  Fd socket;
  // A client calls again after nonsense, so its waits are cut short once all has been said.
  std::atomic<int> waits_left = INT_MAX;
  const IdleHook interrupting{[](void* left) { return --*static_cast<std::atomic<int>*>(left) < 0 ? 1 : 0; },
                              &waits_left, std::chrono::microseconds(200)};
  const std::jthread hub([&] {
    send_and_end(socket = await_client(listener), bytes);
    waits_left = 2;
  });
  accepts([&] {
    const auto exchange = meet_by_id(fmt::format("{} key {}", protocol_name, own_address().text()), {1, 2},
                                     Settings(), Deadline(std::chrono::hours(1), interrupting));
    require(exchange->gather("text").size() == 2, "a round has a text for each rank");
  });
}

void hear_torch_store(std::string_view bytes) {
  const Fd listener = listen_on(own_address());
  const auto store = torch_store(own_address().text(), "run", far_deadline());
  const Fd socket = await_client(listener);
  send_and_end(socket, bytes);
  accepts([&] {
    require(store->look(0, far_deadline()).value_or("").size() <= longest_posting, "a posting is short");
  });
}

/// Each line is the next value that the program's store gives.
void hear_store(Input input) {
  const Rank rank = input.number() % 2;
  const Store store{[](const std::string&, const std::string&) {},
                    [&](const std::string&) { return std::string(input.line()); }};
  accepts([&] {
    const auto exchange = meet_in_store(store, {rank, 2}, Deadline(Duration::zero()));
    require(exchange->gather("text").size() == 2, "a round has a text for each rank");
  });
}

/// A peer that says what this rank says, but for edits: a round, a field and a line each.
class Mimic final : public Exchange {
 public:
  explicit Mimic(Input input) : Exchange({input.number() % 2, 2}), edits_(input) {}

  Record gather(const std::string& text) override {
    Record card = unpack(text).value();
    for (Input edits = edits_; !edits.empty();) {
      const bool now = edits.number() % 4 == round_;
      const std::size_t field = edits.number();
      const std::string_view line = edits.line();
      if (!now) continue;
      if (field < card.size()) {
        card[field] = line;
      } else if (field == UINT8_MAX) {
        card = unpack(line).value_or(Record());
      } else {
        card.emplace_back(line);
      }
    }
    ++round_;
    return place().rank == 0 ? Record{text, pack(card)} : Record{pack(card), text};
  }

 private:
  Input edits_;
  int round_ = 0;
};

void hear_cards(Input input) {
  static const auto background = BackgroundThread::get();
  static const tutti_config given{sizeof given, "interface=lo log_level=off"};
  static const Config config = read_config(&given);
  Mimic peer(input);
  accepts([&] { require(join(peer, config)->size() == 2, "the job has its size"); });
}

void hear_record(std::string_view bytes) {
  if (const auto record = unpack(bytes))
    require(unpack(pack(*record)) == record, "a record survives packing");
}

void hear_pmi(std::string_view line) {
  const PmiAnswer answer(line);
  require(line.find(answer["cmd"]) != line.npos, "an answer's words are the line's");
  require(answer.succeeded() || line.find('=') != line.npos, "a refusal is spelt out");
}

void fuzz_handshake(std::string_view bytes) {
  Input input(bytes);
  const auto talker = input.number<char>();
  if (talker == 'c' || talker == 'a') hear_greeting(input.take(), talker == 'a');
  if (talker == 'g') hear_clients(input);
  if (talker == 'h') hear_hub(input.take());
  if (talker == 'i') accepts([&] { meet_by_id(input.take(), {0, 2}, Settings(), far_deadline()); });
  if (talker == 'j') hear_cards(input);
  if (talker == 'p') hear_pmi(input.take());
  if (talker == 'r') hear_record(input.take());
  if (talker == 's') hear_store(input);
  if (talker == 't') hear_torch_store(input.take());
}

Seeds handshake_seeds() {
  using namespace std::string_literals;
  const std::string protocol(protocol_name);
  const auto greeting = [&](GreetingKind kind) {
    Greeting made{.from = 0, .to = 1, .kind = kind};
    protocol.copy(made.protocol.data(), made.protocol.size());
    credentials().job.copy(made.job.data(), made.job.size());
    made.proof.fill('k');
    return bytes_of(made);
  };
  const auto letter = [](const Record& record) {
    return fmt::format("{:010}{}", pack(record).size(), pack(record));
  };
  const auto client = [&](const char* rank) {
    return letter({protocol, "key", rank, "2", "1000", "token"}) + letter({"text"}) + "\n";
  };
  const std::string opening = letter({protocol, "", ""});
  return {"c" + greeting(GreetingKind::call),
          "a" + greeting(GreetingKind::stream),
          "c" + greeting(GreetingKind::segment),
          "c" + greeting(GreetingKind::heap),
          "g" + client("0") + client("1"),
          "g" + client("1") + client("1") + "GET / HTTP/1.1",
          "h" + opening + letter({"ok"}) + letter({"ok", "one", "two"}),
          "h" + opening + letter({"error", "6", "rank 2 is late"}),
          "h" + opening + letter({"error", "6", "\0late"s}),
          "h" + opening + letter({"error", "6", ""}),
          "h" + opening + "0000000042" + pack({"ok"}),
          "i" + protocol + " key @name 127.0.0.1:1 [::1]:65535",
          "j0",
          "j10\1another host\n1\2@name\n"s,
          "j00\xff" + pack({"it cannot", "9"}),
          "j10\xf0\n0\xf0\n",  // Rank 0's card is the longer.
          "pcmd=lookup_result rc=0 info=ok port=a,b,@c\n",
          "r" + pack({"", "1:2", "three"}),
          "s1prefix\n" + pack({"one", "two"}),
          "s1prefix\n" + pack({"\0late"s}),
          "s1prefix\n" + pack({""}),
          "s0token\ntext",
          "t\0"s + bytes_of(std::uint64_t{4}) + "text"};
}

const Target handshake_target("handshake", fuzz_handshake, handshake_seeds);

}  // namespace
}  // namespace tutti::fuzz
