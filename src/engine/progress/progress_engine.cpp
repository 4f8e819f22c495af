// How threads take turns at driving an engine, and how they sleep without missing anything.
//
// The rule: a thread that leaves work behind wakes a sleeper or the background thread, unless one of them
// will look soon anyway.
#include "engine/progress/progress_engine.hpp"

#include <sched.h>

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// A peer that is in the same call answers within microseconds, and a sleep costs tens of them.
WaitPolicy with_own_core(Duration busy_wait) { return {std::min<Duration>(30us, busy_wait), busy_wait, 0}; }
/// A wait that polls only the links of its own call sees nothing of other peers.
constexpr Duration longest_narrow_wait = 300us;
/// Spinning would only keep the peer off the core.
const WaitPolicy when_crowded{0us, 100us, 32};

/// The longest sleep while a call may stall or time out.
constexpr Duration tick = 50ms;
/// Nothing wakes a rank when a peer of its host dies, so a wait's sleeps start short, and double.
constexpr Duration first_sleep = 2ms;
/// For a transport or a device, which cannot wake anyone.
constexpr Duration polling_interval = 200us;
/// After work was handed over, the background thread keeps looking at this interval for a while, so that a
/// series of non-blocking calls pays for one wake-up. Each look takes a core from the program, so the
/// interval doubles, up to the alert time, for as long as the program finishes all of its calls itself.
constexpr Duration short_sleep = 250us;
constexpr Duration alert_time = 2ms;
constexpr Duration pause_for_caller = 10us;
/// With nothing to do, it looks at the links at most this often, or every TCP packet would wake it.
constexpr Duration quiet_time = 20ms;

constexpr unsigned passes_per_turn = 16;
constexpr unsigned passes_per_check = 4096;
constexpr unsigned yields_per_check = 16;
constexpr int progress_per_sleep = 8;
constexpr int most_yields_for_contender = 256;

Error interruption(const CommunicatorState& comm) {
  return {Status::interrupted, fmt::format("rank {} was interrupted while it waited on {}",
                                           comm.members().self(), comm.members().name())};
}

}  // namespace

ProgressEngine::ProgressEngine(std::shared_ptr<BackgroundThread> background, EngineConfig job)
    : background_(std::move(background)),
      next_context_id_(job.first_context_id),
      scheduler_(background_->connections(), job, mutex_),
      alert_sleep_(short_sleep) {
  set_patience(job);
  background_->add(*this);
}

void ProgressEngine::set_patience(const EngineConfig& job) {
  const ProgressHook progress = patience_.progress;
  patience_ = job.crowded ? when_crowded : with_own_core(job.busy_wait);
  narrow_patience_ = job.crowded ? when_crowded : with_own_core(std::min(job.busy_wait, longest_narrow_wait));
  patience_.progress = narrow_patience_.progress = progress;
  overlap_.set_has_core(job.can_overlap);
}

const JobPeers& ProgressEngine::add_job(EngineConfig job, std::vector<Rank> numbers) {
  const Lock lock(mutex_);
  set_patience(job);
  return peers().add_job(job, std::move(numbers));
}

void ProgressEngine::remove_job(const JobPeers& job) {
  const Lock lock(mutex_);
  peers().remove_job(job);
  if (peers().unused().empty()) return;
  scheduler_.progress_and_check();
  hand_over();
  if (scheduler_.must_check()) background_->wake();
}

ProgressEngine::~ProgressEngine() {
  background_->remove(*this);
  const Lock lock(mutex_);
  scheduler_.leave();
}

void ProgressEngine::set_progress(ProgressHook progress) {
  const Lock lock(mutex_);
  patience_.progress = narrow_patience_.progress = progress;
}

CommunicatorState& ProgressEngine::open(const JobPeers& job, const Membership& membership, IdleHook idle) {
  const Lock lock(mutex_);
  return scheduler_.open(job, membership, idle);
}

void ProgressEngine::close(CommunicatorState& comm) {
  const Lock lock(mutex_);
  scheduler_.close(comm);
  hand_over();
}

void ProgressEngine::abort(CommunicatorState& comm, const Error& error) {
  Lock lock(mutex_);
  comm.fail(error);
  comm.shrink().abort(error);
  scheduler_.progress();
  run_callbacks(lock);
  hand_over();
}

DeviceContext& ProgressEngine::device_for(DeviceModule& module, int number) {
  Lock lock(mutex_);
  if (DeviceContext* found = scheduler_.find_device(module, number)) return *found;
  // Opening a device takes long, and peers' questions must be answered meanwhile.
  lock.unlock();
  std::unique_ptr<Device> opened = module.open(number);
  lock.lock();
  DeviceContext& added = scheduler_.add_device(module, number, std::move(opened));
  // It may be asleep for longer than DeviceContext::longest_sleep.
  background_->wake();
  return added;
}

void ProgressEngine::attach(Request& request, std::unique_ptr<StreamHold> stream_hold) {
  const Lock lock(mutex_);
  if (request.state == Request::State::running && !request.order.later_work)
    request.order.later_work = std::move(stream_hold);
}

bool ProgressEngine::wait_narrowly(const CommunicatorState& comm, auto&& attempt) {
  Attempt outcome = Attempt::waiting;
  // Past the spin the idle callback is due, which `drive` sees to.
  const bool only_spins = comm.idle_hook().callback != nullptr;
  wait_until(
      narrow_patience_,
      [&] {
        if (outcome == Attempt::waiting) outcome = attempt();
        return outcome == Attempt::waiting ? Progress::none : Progress::done;
      },
      [&](Backoff how) {
        // Only now, since it fences, and nearly always the peers are awake.
        scheduler_.peers().flush();
        if (how == Backoff::sleep || (how == Backoff::yield && only_spins) || mutex_.is_contended()) {
          outcome = Attempt::unusual;
        } else if (how == Backoff::yield) {
          sched_yield();
        }
      });
  return outcome == Attempt::done;
}

inline void ProgressEngine::complete(Lock& lock, CommunicatorState& comm, Request& request) {
  if (request.state == Request::State::running && scheduler_.has_only_collectives_of(comm) &&
      wait_narrowly(comm, [&] { return comm.advance_flat(); }))
    scheduler_.deactivate_if_idle(comm);
  if (request.state == Request::State::idle) [[likely]] {
    scheduler_.peers().flush();
  } else {
    drive(lock, comm, request);
  }
  hand_over();
}

void ProgressEngine::run(CommunicatorState& comm, Request& request) {
  Lock lock(mutex_);
  note_start(comm, request);
  const bool is_received = request.call.shape.operation == Operation::receive && !scheduler_.has_calls() &&
                           wait_narrowly(comm, [&] { return comm.receive_at_once(request); });
  if (!is_received) scheduler_.submit(comm, request);
  complete(lock, comm, request);
}

void ProgressEngine::resume(CommunicatorState& comm, Request& request) {
  const Lock lock(mutex_);
  comm.resume();
  request.call.binder->finish();
  hand_over();
}

bool ProgressEngine::start(CommunicatorState& comm, Request& request, StreamOrder order) {
  Lock lock(mutex_);
  if (request.state != Request::State::idle) return false;
  if (request.call.device != nullptr) request.order = std::move(order);
  note_start(comm, request);
  request.is_settled.store(false, std::memory_order_relaxed);
  scheduler_.submit(comm, request);
  const bool is_small = request.state != Request::State::running ||
                        (is_collective(request.call.shape.operation) && comm.runs_flat());
  const bool has_callback = request.has_callback;
  const bool is_receive = request.call.shape.operation == Operation::receive;
  // From here on the request may be gone: another thread can free it once its callback has run.
  is_small ? scheduler_.peers().flush() : void(scheduler_.progress());
  if (!has_callback && request.state == Request::State::idle)
    request.is_settled.store(true, std::memory_order_release);
  const bool wakes =
      !is_small && !is_receive && !comm.is_idle() && overlap_.note_start(Clock::now()) && drivers_ == 0;
  // The rest of such a call is quicker than waking a thread for it, which may take the program's core.
  const bool can_be_left = !has_callback && comm.only_receives_for(request) &&
                           scheduler_.has_only_collectives_of(comm) && !scheduler_.peers().holds_back();
  run_callbacks(lock);
  if (wakes) {
    // So that it is woken only once, and finds the lock free.
    served_soon_ = true;
    pauses_first_ = !overlap_.has_core();
  }
  if (!can_be_left) hand_over();
  lock.unlock();
  if (wakes) {
    background_->wake();
    overlap_.restart_clock(Clock::now());
  }
  return true;
}

bool ProgressEngine::test(Request& request) {
  Lock lock(mutex_);
  if (request.state == Request::State::idle) return true;
  request.awaited = true;
  const bool moved = Clock::now() - scheduler_.last_check() > short_sleep ? scheduler_.progress_and_check()
                                                                          : scheduler_.progress();
  run_callbacks(lock);
  hand_over();
  const bool finished = request.state == Request::State::idle;
  request.is_settled.store(finished, std::memory_order_release);
  const bool yields = !moved && !finished && patience_.spin == Duration::zero();
  lock.unlock();
  // The caller may well test again at once, and the peer may need this core.
  if (yields) sched_yield();
  return finished;
}

void ProgressEngine::wait(CommunicatorState& comm, Request& request, bool cancel_if_unmatched) {
  if (request.is_settled.load(std::memory_order_acquire)) return;
  Lock lock(mutex_, std::try_to_lock);
  const bool was_held = !lock;
  if (was_held) lock.lock();
  if (overlap_.has_started()) overlap_.note_wait(Clock::now(), was_held);
  if (cancel_if_unmatched) comm.cancel(request);
  if (request.state != Request::State::idle) complete(lock, comm, request);
  request.is_settled.store(true, std::memory_order_release);
}

void ProgressEngine::drive(Lock& lock, CommunicatorState& comm, Request& request) {
  request.awaited = request.blocks_a_thread = true;
  if (request.call.stands_by) end_stall(request, scheduler_.peers());
  ++drivers_;
  ++comm.drivers;
  ++comm.waiters;
  unsigned passes = 0;
  Duration longest_sleep = first_sleep;
  const auto poll = [&] {
    const bool moved = scheduler_.progress(&comm);
    run_callbacks(lock);
    if (request.state == Request::State::idle) return Progress::done;
    if (++passes % passes_per_turn == 0 && (mutex_.is_contended() || passes % passes_per_check == 0))
        [[unlikely]] {
      // A wait that never stalls must still serve other threads, other peers and the idle callback.
      if (passes % passes_per_check == 0) scheduler_.progress_and_check();
      rest(lock, comm, request, Backoff::yield, {});
    }
    return moved ? Progress::some : Progress::none;
  };
  wait_until(patience_, poll, [&](Backoff how) {
    if (how != Backoff::spin) rest(lock, comm, request, how, longest_sleep);
    if (how == Backoff::sleep) longest_sleep = std::min(2 * longest_sleep, tick);
  });
  --comm.waiters;
  --comm.drivers;
  --drivers_;
}

void ProgressEngine::drive_until(Lock& lock, CommunicatorState& comm, auto&& is_done) {
  // Short, since another thread may take in the frame that this one waits for.
  constexpr Duration longest_sleep = 5ms;
  Request nobody;
  nobody.state = Request::State::running;
  ++drivers_;
  const auto stop_driving = [&](int* drivers) {
    --*drivers;
    comm.shrink().end_wait();
    scheduler_.peers().flush();
    hand_over();
  };
  const std::unique_ptr<int, decltype(stop_driving)> driving(&drivers_, stop_driving);
  while (!is_done()) {
    patience_.progress();
    sleep(lock, nobody, longest_sleep);
    run_callbacks(lock);
    lock.unlock();
    const bool interrupted = comm.idle_hook().interrupts();
    lock.lock();
    if (interrupted) throw interruption(comm);
  }
}

std::optional<Signature> ProgressEngine::peek(CommunicatorState& comm, Rank rank) {
  Lock lock(mutex_);
  if (!comm.is_idle()) fail(Status::argument, "a call is running on {}", comm.members().name());
  const std::uint32_t round = comm.next_round();
  std::optional<Signature> next;
  drive_until(lock, comm, [&] { return comm.peek(rank, round, next); });
  return next;
}

ShrinkAgreement::Result ProgressEngine::agree_to_shrink(CommunicatorState& comm,
                                                        ShrinkAgreement::Terms terms) {
  Lock lock(mutex_);
  ShrinkAgreement& shrink = comm.shrink();
  if (shrink.has_begun()) fail(Status::argument, "{} has been shrunk already", comm.members().name());
  // Ranks that are left out may never take what has been sent to them.
  scheduler_.departure().note_failure();
  scheduler_.progress_and_check();
  shrink.begin(std::move(terms), scheduler_.now());
  drive_until(lock, comm, [&] { return shrink.decide(scheduler_.now()); });
  return shrink.result();
}

void ProgressEngine::finish_shrink(CommunicatorState& comm) {
  Lock lock(mutex_);
  drive_until(lock, comm, [&] { return comm.shrink().open(scheduler_.now()); });
}

void ProgressEngine::rest(Lock& lock, CommunicatorState& comm, const Request& request, Backoff how,
                          Duration longest_sleep) {
  const IdleHook& idle = comm.idle_hook();
  if (how == Backoff::sleep) {
    const bool polls = patience_.progress.callback != nullptr;
    // A transfer in the other library takes many steps, and must not wait out a sleep for each.
    for (int turn = 0; turn < progress_per_sleep; ++turn) patience_.progress();
    --comm.drivers;
    sleep(lock, request, std::min(polls ? polling_interval : longest_sleep, idle.period));
    ++comm.drivers;
  } else if (++yields_ % yields_per_check == 0 && scheduler_.progress_and_check()) {
    return;
  }
  if (how == Backoff::sleep && idle.callback == nullptr) return;
  lock.unlock();
  if (how == Backoff::yield) sched_yield();
  // Or this thread would have the lock again before the one that wants it has woken.
  for (int turn = 0; turn < most_yields_for_contender && mutex_.is_contended(); ++turn) sched_yield();
  const bool interrupted = idle.interrupts();
  lock.lock();
  if (interrupted && request.state == Request::State::running) comm.fail(interruption(comm));
}

void ProgressEngine::sleep(Lock& lock, const Request& request, Duration longest) {
  CompletionQueue& completions = scheduler_.completions();
  try {
    completions.prepare_sleep();
    network().arm();
  } catch (...) {
    return scheduler_.fail_all(current_error());
  }
  if (!scheduler_.progress_and_check() && request.state != Request::State::idle &&
      !completions.has_callbacks_due())
    completions.sleep(lock, request, network().descriptor(),
                      scheduler_.must_poll() ? std::min(longest, polling_interval) : longest);
  network().disarm();
}

void ProgressEngine::hand_over() {
  if (!scheduler_.has_work()) [[likely]]
    return;
  if (scheduler_.completions().wake_one() || drivers_ > 0) return;
  handed_over_.store(true, std::memory_order_relaxed);
  if (!served_soon_ && !served_soon_.exchange(true)) background_->wake();
}

SleepPlan ProgressEngine::serve() {
  // Or it would run the call before that thread had got back to the program. A yield may not let it.
  if (pauses_first_.exchange(false)) return {-1, pause_for_caller};
  const Clock::time_point now = Clock::now();
  if (handed_over_.exchange(false, std::memory_order_relaxed)) alert_until_ = now + alert_time;
  const bool stays_alert = now < alert_until_;
  const bool was_watching = std::exchange(watching_, false);
  const Duration alert_sleep = stays_alert ? alert_sleep_ : short_sleep;
  alert_sleep_ = std::min(2 * alert_sleep, alert_time);

  Lock lock(mutex_, std::try_to_lock);
  if (!lock && !stays_alert && served_soon_) lock.lock();
  if (!lock) return {-1, stays_alert || served_soon_ ? alert_sleep : tick};
  served_soon_ = stays_alert;
  if (scheduler_.departure().has_left()) return {-1, forever};
  if (is_left_to_program()) return {-1, stays_alert ? alert_sleep : tick};
  scheduler_.note_background_thread();
  // Calls within the host advance all the same, and its ranks need not wait for room in a ring.
  const auto resume = [](Network* suspended) { suspended->suspend_fabric(false); };
  const std::unique_ptr<Network, decltype(resume)> suspended(network().thread_safe() ? nullptr : &network());
  if (suspended) suspended->suspend_fabric(true);
  if (scheduler_.has_work()) return serve_work(lock);

  const bool moved = scheduler_.progress_and_check();
  run_callbacks(lock);
  if (scheduler_.has_work() || moved) return {-1, Duration::zero()};
  if (stays_alert) return {-1, alert_sleep};
  if (was_watching) quiet_until_ = now + quiet_time;
  if (now < quiet_until_) return {-1, quiet_until_ - now};
  watching_ = true;
  if (network().must_poll() && !suspended) return {network().descriptor(), quiet_time};
  return {network().descriptor(), scheduler_.must_check() ? tick : forever};
}

bool ProgressEngine::is_left_to_program() {
  return drivers_ > 0 || (!network().thread_safe() && scheduler_.has_calls_on_fabric());
}

SleepPlan ProgressEngine::serve_work(Lock& lock) {
  // It spins like any waiter, but returns in good time for the process's other jobs and connections.
  constexpr int most_passes = 1024;
  int passes = 0;
  bool stalled = false;
  alert_sleep_ = short_sleep;
  const auto poll = [&] {
    if (stalled || mutex_.is_contended() || is_left_to_program() || !scheduler_.has_work() ||
        ++passes > most_passes)
      return Progress::done;
    const bool moved = scheduler_.progress();
    run_callbacks(lock);
    return moved ? Progress::some : Progress::none;
  };
  wait_until({.spin = patience_.spin}, poll, [&](Backoff how) { stalled = how != Backoff::spin; });
  if (mutex_.is_contended() || is_left_to_program()) {
    // One may have gone to sleep while this thread had its communicator.
    scheduler_.completions().wake_one();
    served_soon_ = true;
    return {-1, short_sleep};
  }
  if (!scheduler_.has_work()) return {-1, Duration::zero()};
  network().arm();
  served_soon_ = false;
  const bool moved = scheduler_.progress_and_check();
  run_callbacks(lock);
  if (drivers_ > 0) scheduler_.completions().wake_one();
  return {network().descriptor(), moved                    ? Duration::zero()
                                  : scheduler_.must_poll() ? polling_interval
                                                           : tick};
}

ProgressEngine::Lock ProgressEngine::lock_at_exit(Duration patience) {
  Lock lock(mutex_, std::try_to_lock);
  for (; patience > Duration::zero() && !lock && !lock.try_lock(); patience -= 1ms) sleep_on({}, 1ms);
  return lock;
}

void ProgressEngine::leave_at_exit() {
  if (const Lock lock = lock_at_exit()) scheduler_.leave_at_exit();
}

void ProgressEngine::end_device_calls_at_exit() {
  // SYCL may be compiling a kernel.
  if (const Lock lock = lock_at_exit(5s)) scheduler_.end_device_calls();
}

}  // namespace tutti::core
