#include "engine/channel.hpp"

#include "base/log.hpp"
#include "engine/endpoint.hpp"

namespace tutti::core {
namespace {

/// A peer's words, which end up in logs and on terminals.
std::string printable(Bytes bytes) {
  std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::ranges::replace_if(
      text, [](char c) { return static_cast<unsigned char>(c) < ' '; }, ' ');
  return text;
}

}  // namespace

Channel::Channel(Endpoint& endpoint, Peers& peers, const Membership& membership, IdleHook idle)
    : endpoint_(endpoint),
      members_(peers, membership),
      collectives_(endpoint, members_),
      messages_(endpoint, members_),
      health_(members_, collectives_, messages_, number()),
      idle_(idle) {}

void Channel::guarded(auto&& work) {
  try {
    work();
  } catch (const Withdrawn& withdrawn) {
    Rank rank = 0;
    while (members_.link(rank) != withdrawn.link) ++rank;
    fail({Status::peer, fmt::format("on {}, a call of {} failed while its buffer was being read",
                                    members_.name(), members_.describe(rank))});
  } catch (...) {
    fail(current_error());
  }
}

bool Channel::run_express(Request& request, const Patience& patience, const Mutex& engine) {
  if (failure_) return false;
  // Past the spin the idle callback is due, which the general engine sees to.
  const Patience only_spin{.spin = patience.spin, .progress = patience.progress};
  const Patience& own = idle_.callback == nullptr ? patience : only_spin;
  bool done = false;
  guarded([&] {
    done = is_collective(request.call.shape.operation) ? collectives_.run_express(request, own, engine)
                                                       : messages_.run_express(request, own, engine);
  });
  return done;
}

void Channel::submit(Request& request) {
  if (is_collective(request.call.shape.operation)) {
    collectives_.submit(request);
  } else {
    guarded([&] { messages_.submit(request); });
  }
}

bool Channel::advance() {
  bool moved = false;
  if (!failure_) [[likely]] {
    guarded([&] {
      moved = collectives_.advance();
      if (!messages_.is_idle()) moved |= messages_.advance();
    });
  }
  if (!failure_) [[likely]]
    return moved;
  told_ |= !is_idle();
  abandon(*failure_);
  return true;
}

void Channel::deliver(Rank peer, Arrival& arrival) {
  const Rank source = members_.rank_of(peer);
  if (failure_ || source < 0) [[unlikely]]
    return arrival.discard(members_.peers().pool());
  guarded([&] {
    const Kind kind = arrival.header().kind();
    if (kind == Kind::slice) [[likely]]
      return collectives_.deliver(source, arrival);
    if (kind <= Kind::accept) return messages_.deliver(source, arrival);
    const Header header = arrival.header();
    if (kind == Kind::credit) {
      members_[source].credit[header.tag & 1] += static_cast<std::uint32_t>(header.extent);
    } else if (kind == Kind::failure) {
      const auto status =
          std::clamp<std::size_t>(header.tag, index_of(Status::mismatch), index_of(Status::internal));
      const Error error(static_cast<Status>(status), printable(arrival.bytes()));
      record(error);
      // Or a neighbour that the news has not reached yet would blame this rank when it leaves.
      tell_members(error, true);
    } else {
      health_.deliver(source, header);
    }
    arrival.finish();
  });
  // Or the frame that failed the channel would look like a link with nothing more to give.
  if (failure_ && !arrival.moved()) arrival.discard(members_.peers().pool());
}

void Channel::watch(Clock::time_point now) {
  if (!failure_) guarded([&] { health_.watch(now); });
}

void Channel::record(const Error& error) {
  failure_ = error;
  log(LogLevel::info, "rank {}: {}", members_.self(), error.what());
  endpoint_.note_failure(*this);
}

void Channel::fail(const Error& error) {
  if (failure_) return;
  record(error);
  tell_members({error.status(), fmt::format("{} [reported by rank {}]", error.what(), members_.self())},
               false);
}

void Channel::tell_members(const Error& error, bool only_if_linked) {
  const Header header{.kind_and_call = kind_and_call(Kind::failure),
                      .tag = static_cast<std::uint32_t>(error.status())};
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (rank != members_.self() && (members_.link(rank) != nullptr || !only_if_linked))
      members_.post(rank, header, error.what());
  }
}

void Channel::abandon(const Error& error) {
  collectives_.abandon(error);
  messages_.abandon(error);
}

}  // namespace tutti::core
