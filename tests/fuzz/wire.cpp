#include "fuzz/wire.hpp"

#include "base/copy.hpp"
#include "engine/progress/background_thread.hpp"
#include "fuzz/sockets.hpp"
#include "fuzz/target.hpp"
#include "transport/tcp/stream_link.hpp"
#include "transport/user/datagram_link.hpp"

#ifdef WITH_OFI
#include "transport/ofi/ofi_link.hpp"
#include "transport/ofi/provider.hpp"
#endif

namespace tutti::fuzz {
namespace {

class WireLink final : public Link {
 public:
  WireLink(Wire& out, Link& in, std::size_t frame_limit) : Link(frame_limit), out_(out), in_(in) {}

  Sent send(const Header& header, std::span<const Bytes> pieces, Lending /*lending*/) override {
    std::string payload(std::min<std::size_t>(header.size, frame_limit()), '\0');
    gather_bytes(reinterpret_cast<std::byte*>(payload.data()), pieces, payload.size());
    out_.sent.push_back({header, payload});
    return {true, payload.size()};
  }
  bool done(Ticket /*ticket*/) override { return true; }
  bool flush() override { return true; }

  bool peek(Frame& frame) override {
    const bool found = in_.peek(frame);
    set_fault(in_.fault());
    return found;
  }
  void pop() override { in_.pop(); }
  Loan borrow() override { return in_.borrow(); }
  void give_back(Loan loan) override { in_.give_back(loan); }
  std::size_t read(std::byte* to, std::size_t bytes) override { return in_.read(to, bytes); }

 private:
  Wire& out_;
  Link& in_;
};

class DatagramWire final : public Wire {
 public:
  Link& link() override { return link_; }
  std::string encode(const Parts& frame) override { return bytes_of(frame.header) + frame.payload; }
  void feed(std::string& bytes) override {
    Datagram& datagram = Datagram::take(pool_, bytes.size());
    bytes.copy(reinterpret_cast<char*>(datagram.data()), bytes.size());
    link_.post(datagram);
    bytes.clear();
  }

 private:
  Pool pool_;
  DatagramLink link_{nullptr, 0, pool_};
};

class StreamWire final : public Wire {
 public:
  Link& link() override { return *link_; }
  std::string encode(const Parts& frame) override {
    return bytes_of(StreamPrefix{static_cast<std::uint32_t>(frame.payload.size()), frame.header}) +
           frame.payload;
  }
  void feed(std::string& bytes) override {
    bytes.erase(0, std::max<ssize_t>(send(ends_[0].get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), 0));
  }

 private:
  std::array<Fd, 2> ends_ = socket_pair();
  Pool pool_;
  std::unique_ptr<Link> link_ = std::make_unique<StreamLink>(TlsSocket(std::move(ends_[1])), pool_);
};

#ifdef WITH_OFI

/// A stopped port lends its packets, and calls no provider. A link may keep some, so it is replaced at times.
std::shared_ptr<OfiPort> stopped_port() {
  static std::shared_ptr<OfiPort> port;
  static int uses = 0;
  if (uses++ % 10'000 == 0) {
    const KeptSignals signals;
    accepts([] {
      port =
          std::make_shared<OfiPort>(choose_provider({.ranks = 2, .one_machine = true, .interface = "lo"}), 2);
      port->stop();
    });
  }
  return port;
}

class OfiWire final : public Wire {
 public:
  explicit OfiWire(std::shared_ptr<OfiPort> port) : port_(std::move(port)) {}

  Link& link() override { return link_; }
  std::string encode(const Parts& frame) override {
    return bytes_of(OfiLabel{.number = ++number_, .header = frame.header}).substr(sizeof(Mac::Tag)) +
           frame.payload;
  }
  void feed(std::string& bytes) override {
    const std::string message = std::string(sizeof(Mac::Tag), '\0') + std::exchange(bytes, {});
    // The fabric drops these before any link sees them.
    if (message.size() < sizeof(OfiLabel) || message.size() - sizeof(OfiLabel) > port_->longest_payload())
      return;
    Packet& packet = port_->take(message.size() - sizeof(OfiLabel));
    packet.size = message.size() - sizeof(OfiLabel);
    message.copy(reinterpret_cast<char*>(&packet.label), sizeof packet.label);
    message.copy(reinterpret_cast<char*>(packet.payload()), packet.size, sizeof packet.label);
    link_.arrive(packet);
  }

 private:
  std::shared_ptr<OfiPort> port_;
  std::shared_ptr<BackgroundThread> background_ = BackgroundThread::get();
  OfiContext context_{*port_,
                      {background_->connections(), {"job"}, {{}, {}}},
                      crypto().make_mac(std::string(key_length, 'k')),
                      0};
  OfiLink link_{context_, 1};
  std::uint64_t number_ = 0;
};

#endif

}  // namespace

std::unique_ptr<Wire> datagram_wire() { return std::make_unique<DatagramWire>(); }
std::unique_ptr<Wire> stream_wire() { return std::make_unique<StreamWire>(); }

std::unique_ptr<Wire> ofi_wire() {
#ifdef WITH_OFI
  if (auto port = stopped_port()) return std::make_unique<OfiWire>(std::move(port));
#endif
  return nullptr;
}

std::unique_ptr<Link> link_between(Wire& out, Wire& in, std::size_t frame_limit) {
  return std::make_unique<WireLink>(out, in.link(), frame_limit);
}

}  // namespace tutti::fuzz
