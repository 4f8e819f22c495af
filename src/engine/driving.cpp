// How threads take turns at driving an endpoint, and how they sleep without missing anything.
//
// The rule: a thread that leaves work behind wakes a sleeper or the background thread, unless one of them
// will look soon anyway.
#include <sched.h>

#include "engine/background.hpp"
#include "engine/endpoint.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// The longest sleep while a call may stall or time out.
constexpr Duration tick = 50ms;
/// For a transport or a device, which cannot wake anyone.
constexpr Duration polling_interval = 200us;
/// After work was handed over, the background thread keeps looking at this interval for a while, so that a
/// series of non-blocking calls pays for one wake-up.
constexpr Duration short_nap = 250us;
constexpr Duration lively_time = 2ms;
/// With nothing to do, it looks at the links at most this often, or every TCP packet would wake it.
constexpr Duration quiet_time = 20ms;

constexpr unsigned passes_per_turn = 16;
constexpr unsigned passes_per_review = 4096;
constexpr unsigned yields_per_review = 16;
constexpr int progress_per_sleep = 8;
constexpr int most_yields_for_contender = 256;

Error interruption(const Channel& channel) {
  return {Status::interrupted, fmt::format("rank {} was interrupted while it waited on {}",
                                           channel.members().self(), channel.members().name())};
}

}  // namespace

void Endpoint::run(Channel& channel, Request& request) {
  Lock lock(mutex_);
  note_start(channel, request);
  if (active_.empty() && request.call.dock == nullptr &&
      channel.run_express(request, express_patience_, mutex_)) {
    note_outcome(request);
    return hand_over();
  }
  submit(channel, request);
  drive(lock, channel, request);
}

void Endpoint::resume(Channel& channel, Request& request) {
  const Lock lock(mutex_);
  channel.resume();
  request.call.binder->finish();
  hand_over();
}

bool Endpoint::start(Channel& channel, Request& request, StreamOrder order) {
  Lock lock(mutex_);
  if (request.state != Request::State::idle) return false;
  if (request.call.dock != nullptr) request.order = std::move(order);
  note_start(channel, request);
  submit(channel, request);
  pass();
  report(lock);
  hand_over();
  return true;
}

bool Endpoint::test(Request& request) {
  Lock lock(mutex_);
  if (request.state == Request::State::idle) return true;
  request.awaited = true;
  const bool moved = Clock::now() - last_review_ > short_nap ? review() : pass();
  report(lock);
  hand_over();
  const bool finished = request.state == Request::State::idle;
  lock.unlock();
  // The caller may well test again at once, and the peer may need this core.
  if (!moved && !finished && patience_.spin == Duration::zero()) sched_yield();
  return finished;
}

void Endpoint::wait(Channel& channel, Request& request, bool cancel_if_unmatched) {
  Lock lock(mutex_);
  if (request.state == Request::State::idle) return;
  if (cancel_if_unmatched) channel.cancel(request);
  drive(lock, channel, request);
}

void Endpoint::drive(Lock& lock, Channel& channel, Request& request) {
  request.awaited = request.blocks_a_thread = true;
  if (request.call.stands_by) Health::end_stall(request, peers_);
  ++drivers_;
  unsigned passes = 0;
  const auto poll = [&] {
    const bool moved = pass();
    report(lock);
    if (request.state == Request::State::idle) return Progress::done;
    if (++passes % passes_per_turn == 0 && (mutex_.is_contended() || passes % passes_per_review == 0))
        [[unlikely]] {
      // A wait that never stalls must still serve other threads, other peers and the idle callback.
      if (passes % passes_per_review == 0) review();
      rest(lock, channel, request, Rest::yield);
    }
    return moved ? Progress::some : Progress::none;
  };
  wait_until(patience_, poll, [&](Rest how) {
    if (how != Rest::spin) rest(lock, channel, request, how);
  });
  --drivers_;
  hand_over();
}

void Endpoint::drive_until(Lock& lock, Channel& channel, auto&& is_done) {
  // Short, since another thread may take in the frame that this one waits for.
  constexpr Duration nap = 5ms;
  Request nobody;
  nobody.state = Request::State::running;
  ++drivers_;
  const auto stop_driving = [&](int* drivers) {
    --*drivers;
    channel.muster().end_wait();
    peers_.flush();
    hand_over();
  };
  const std::unique_ptr<int, decltype(stop_driving)> driving(&drivers_, stop_driving);
  while (!is_done()) {
    patience_.progress();
    sleep(lock, nobody, nap);
    report(lock);
    lock.unlock();
    const bool interrupted = channel.idle_hook().interrupts();
    lock.lock();
    if (interrupted) throw interruption(channel);
  }
}

std::optional<Signature> Endpoint::peek(Channel& channel, Rank rank) {
  Lock lock(mutex_);
  if (!channel.is_idle()) fail(Status::argument, "a call is running on {}", channel.members().name());
  const std::uint32_t round = channel.next_round();
  std::optional<Signature> next;
  drive_until(lock, channel, [&] { return channel.peek(rank, round, next); });
  return next;
}

Muster::Result Endpoint::muster(Channel& channel, Muster::Terms terms) {
  Lock lock(mutex_);
  Muster& muster = channel.muster();
  if (muster.has_begun()) fail(Status::argument, "{} has been shrunk already", channel.members().name());
  // Ranks that are left out may never take what has been sent to them.
  has_seen_failure_ = true;
  review();
  muster.begin(std::move(terms), now());
  drive_until(lock, channel, [&] { return muster.decide(now()); });
  return muster.result();
}

void Endpoint::finish_muster(Channel& channel) {
  Lock lock(mutex_);
  drive_until(lock, channel, [&] { return channel.muster().open(now()); });
}

void Endpoint::rest(Lock& lock, Channel& channel, const Request& request, Rest how) {
  const IdleHook& idle = channel.idle_hook();
  if (how == Rest::sleep) {
    const bool polls = patience_.progress.callback != nullptr;
    // A transfer in the other library takes many steps, and must not wait out a sleep for each.
    for (int turn = 0; turn < progress_per_sleep; ++turn) patience_.progress();
    sleep(lock, request, std::min(polls ? polling_interval : tick, idle.period));
  } else if (++yields_ % yields_per_review == 0 && review()) {
    return;
  }
  if (how == Rest::sleep && idle.callback == nullptr) return;
  lock.unlock();
  if (how == Rest::yield) sched_yield();
  // Or this thread would have the lock again before the one that wants it has woken.
  for (int turn = 0; turn < most_yields_for_contender && mutex_.is_contended(); ++turn) sched_yield();
  const bool interrupted = idle.interrupts();
  lock.lock();
  if (interrupted && request.state == Request::State::running) channel.fail(interruption(channel));
}

void Endpoint::sleep(Lock& lock, const Request& request, Duration longest) {
  Network& network = peers_.network();
  try {
    if (spare_sleepers_.empty()) spare_sleepers_.push_back(std::make_unique<Sleeper>());
    network.arm();
  } catch (...) {
    return fail_all(current_error());
  }
  if (!review() && request.state != Request::State::idle && !must_report()) {
    std::unique_ptr<Sleeper> sleeper = std::move(spare_sleepers_.back());
    spare_sleepers_.pop_back();
    sleeper->request = &request;
    sleepers_.push(*sleeper);
    std::array<pollfd, 2> events{
        {{network.descriptor(), POLLIN, 0}, {sleeper->alarm.descriptor(), POLLIN, 0}}};
    if (must_poll()) longest = std::min(longest, polling_interval);
    lock.unlock();
    sleep_on(events, longest);
    lock.lock();
    sleepers_.extract([&](const Sleeper& other) { return &other == sleeper.get(); });
    if (events[1].revents != 0) sleeper->alarm.silence();
    spare_sleepers_.push_back(std::move(sleeper));
  }
  network.disarm();
}

void Endpoint::wake(const Request& request) {
  sleepers_.for_each([&](const Sleeper& sleeper) {
    if (sleeper.request == &request) sleeper.alarm.ring();
  });
}

void Endpoint::hand_over() {
  if (!has_work()) [[likely]]
    return;
  if (!sleepers_.empty()) return sleepers_.front()->alarm.ring();
  if (drivers_ > 0) return;
  handed_over_.store(true, std::memory_order_relaxed);
  if (!attended_soon_.exchange(true)) background_->wake();
}

Endpoint::Nap Endpoint::attend() {
  if (!peers_.network().thread_safe()) return attend_without_fabric();
  const Clock::time_point now = Clock::now();
  if (handed_over_.exchange(false, std::memory_order_relaxed)) lively_until_ = now + lively_time;
  const bool lively = now < lively_until_;
  const bool was_watching = std::exchange(watching_, false);

  Lock lock(mutex_, std::try_to_lock);
  if (!lock && !lively && attended_soon_) lock.lock();
  if (!lock) return {-1, lively || attended_soon_ ? short_nap : tick};
  attended_soon_ = lively;
  if (has_left_) return {-1, forever};
  if (drivers_ > 0) return {-1, lively ? short_nap : tick};
  if (has_work()) return attend_to_work(lock);

  const bool moved = review();
  report(lock);
  if (has_work() || moved) return {-1, Duration::zero()};
  if (lively) return {-1, short_nap};
  if (was_watching) quiet_until_ = now + quiet_time;
  if (now < quiet_until_) return {-1, quiet_until_ - now};
  watching_ = true;
  return {peers_.network().descriptor(), peers_.network().must_poll() ? quiet_time : forever};
}

/// Calls advance only in the program's threads then. But ranks of this host must not wait for room in a ring
/// while the program is elsewhere.
Endpoint::Nap Endpoint::attend_without_fabric() {
  const Lock lock(mutex_, std::try_to_lock);
  if (!lock || drivers_ > 0 || !active_.empty()) return {-1, tick};
  if (has_left_) return {-1, forever};
  Network& network = peers_.network();
  network.suspend_fabric(true);
  const bool moved = review();
  network.suspend_fabric(false);
  return {network.descriptor(), moved ? Duration::zero() : forever};
}

Endpoint::Nap Endpoint::attend_to_work(Lock& lock) {
  // It spins like any waiter, but returns in good time for the process's other jobs and connections.
  constexpr int most_passes = 1024;
  int passes = 0;
  bool stalled = false;
  const auto poll = [&] {
    if (stalled || mutex_.is_contended() || drivers_ > 0 || !has_work() || ++passes > most_passes)
      return Progress::done;
    const bool moved = pass();
    report(lock);
    return moved ? Progress::some : Progress::none;
  };
  wait_until({.spin = patience_.spin}, poll, [&](Rest how) { stalled = how != Rest::spin; });
  if (mutex_.is_contended() || drivers_ > 0) {
    attended_soon_ = true;
    return {-1, short_nap};
  }
  if (!has_work()) return {-1, Duration::zero()};
  Network& network = peers_.network();
  network.arm();
  attended_soon_ = false;
  const bool moved = review();
  report(lock);
  return {network.descriptor(), moved ? Duration::zero() : must_poll() ? polling_interval : tick};
}

Endpoint::Lock Endpoint::lock_at_exit(Duration patience) {
  Lock lock(mutex_, std::try_to_lock);
  for (; patience > Duration::zero() && !lock && !lock.try_lock(); patience -= 1ms) sleep_on({}, 1ms);
  return lock;
}

void Endpoint::end_device_calls_at_exit() {
  // SYCL may be compiling a kernel.
  const Lock lock = lock_at_exit(5s);
  if (!lock) return;
  bool any = false;
  for (const auto& [number, channel] : channels_) {
    if (!channel->uses_a_device()) continue;
    const Members& members = channel->members();
    channel->fail({Status::peer, fmt::format("on {}, {} has exited while a call on its device was running",
                                             members.name(), members.describe(members.self()))});
    any = true;
  }
  if (any) pass();
}

}  // namespace tutti::core
