#include "transport/handshake.hpp"

#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/record.hpp"
#include "memory/host/heap.hpp"
#include "transport/tcp/stream_link.hpp"

namespace tutti::core {
namespace {

/// The heap's descriptor, then the pair's.
constexpr std::size_t most_descriptors = 2;

struct Envelope {
  Envelope(void* data, std::size_t bytes) : part{data, bytes} {
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }
  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
  msghdr message{};
};

/// Whoever is called by mistake learns only the caller's half, and so cannot pose as the callee.
std::string_view key_half(const Credentials& own, Verdict verdict) {
  return std::string_view(own.key).substr(
      is_one_of(verdict, Verdict::call, Verdict::visit) ? 0 : key_length / 2, key_length / 2);
}

std::string lost_memory() { return "cannot receive the peer's shared memory: " + system_message(EMFILE); }

void warn_no_sharing(std::string_view cause) {
  warn_once("no shared memory", fmt::format("using a slower socket between ranks of one host: {}", cause));
}

}  // namespace

bool Greeting::is_for(const Credentials& own) const {
  const std::string_view spoken(protocol.data(), strnlen(protocol.data(), protocol.size()));
  return spoken == protocol_name && to == own.rank &&
         same_secret({key.data(), key.size()}, key_half(own, verdict));
}

bool Handshake::say(const Credentials* own, Rank peer, Verdict verdict, const std::vector<int>& descriptors,
                    std::uint32_t earlier_links) {
  Greeting greeting{{}, {}, own == nullptr ? -1 : own->rank, peer, verdict, earlier_links};
  protocol_name.copy(greeting.protocol.data(), greeting.protocol.size());
  if (own != nullptr) key_half(*own, verdict).copy(greeting.key.data(), greeting.key.size());
  Envelope envelope(&greeting, sizeof greeting);
  if (descriptors.empty()) {
    envelope.message.msg_controllen = 0;
  } else {
    const std::size_t bytes = descriptors.size() * sizeof(int);
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(bytes);
    std::memcpy(CMSG_DATA(rights), descriptors.data(), bytes);
    envelope.message.msg_controllen = CMSG_SPACE(bytes);
  }
  return sendmsg(socket_.get(), &envelope.message, MSG_NOSIGNAL) == sizeof greeting;
}

bool Handshake::greet(const Credentials& own, Rank peer, std::uint32_t earlier_links) {
  Fd pair_file;
  std::vector<int> descriptors;
  if (Address::bound_to(socket_).is_local()) {
    try {
      pair_file = Pair::make_file(own.cell_size);
      pair_.emplace(pair_file, own.cell_size, true);
      descriptors = {Heap::instance().file().get(), pair_file.get()};
    } catch (const Error& error) {
      warn_no_sharing(error.what());
    }
  }
  return say(&own, peer, Verdict::call, descriptors, earlier_links);
}

const Greeting* Handshake::listen() {
  Envelope envelope(reinterpret_cast<char*>(&heard_) + heard_bytes_, sizeof heard_ - heard_bytes_);
  const ssize_t got = recvmsg(socket_.get(), &envelope.message, MSG_CMSG_CLOEXEC);
  if (got <= 0) {
    broken_ = got == 0 || !would_block();
    return nullptr;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.message);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::array<int, most_descriptors> numbers{};
    const std::size_t count = std::min((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int), most_descriptors);
    std::memcpy(numbers.data(), CMSG_DATA(rights), count * sizeof(int));
    passed_.clear();
    for (const int number : std::span(numbers).first(count))
      passed_.push_back(Fd::try_open([=] { return number; }));
  }
  lost_descriptors_ |= (envelope.message.msg_flags & MSG_CTRUNC) != 0;
  heard_bytes_ += static_cast<std::size_t>(got);
  return heard_bytes_ == sizeof heard_ ? &heard_ : nullptr;
}

std::unique_ptr<Link> Handshake::accept(const Credentials& own) {
  std::vector<int> descriptors;
  if (passed_.size() == most_descriptors) {
    try {
      pair_.emplace(passed_[1], own.cell_size, false);
      descriptors = {Heap::instance().file().get()};
    } catch (const Error& error) {
      warn_no_sharing(error.what());
    }
  } else if (lost_descriptors_) {
    warn_no_sharing(lost_memory());
  }
  if (!say(&own, heard_.from, descriptors.empty() ? Verdict::stream : Verdict::shared, descriptors)) {
    if (errno == ETOOMANYREFS) refuse(&own, Verdict::again);
    return nullptr;
  }
  if (!pair_ || descriptors.empty()) return make_stream_link(std::move(socket_));
  return std::move(*pair_).link(std::move(socket_), std::move(passed_[0]), own.single_copy);
}

void Handshake::refuse(const Credentials* own, Verdict verdict) { say(own, heard_.from, verdict, {}); }

void Handshake::tell(const Credentials& own, std::string_view text) {
  if (say(&own, heard_.from, Verdict::stream, {}))
    send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::unique_ptr<Link> Handshake::conclude(const Credentials& own) {
  if (heard_.verdict == Verdict::stream) return make_stream_link(std::move(socket_));
  if (lost_descriptors_) throw Error(Status::system, lost_memory());
  if (heard_.verdict != Verdict::shared || !pair_ || passed_.empty())
    throw Error(Status::peer, "it sent a malformed greeting");
  return std::move(*pair_).link(std::move(socket_), std::move(passed_[0]), own.single_copy);
}

}  // namespace tutti::core
