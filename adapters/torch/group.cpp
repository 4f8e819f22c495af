#include "group.hpp"

#include <cstring>
#include <thread>

#include "finishers.hpp"
#include "per_process.hpp"

namespace tutti::pytorch {
namespace {

/// For work that the program has left behind. A peer may never take part, so the wait must be short.
constexpr auto grace = std::chrono::seconds(5);
/// A future that completes sooner after Ctrl-C was not what held the main thread.
constexpr auto interruption_grace = std::chrono::milliseconds(300);

constexpr auto watch_interval = std::chrono::milliseconds(10);
/// How long callbacks may hold collectives back without issuing one. A short timeout lowers these.
constexpr std::chrono::milliseconds longest_idle_hold(500);
constexpr std::chrono::milliseconds longest_busy_hold = std::chrono::seconds(10);
constexpr std::chrono::milliseconds longest_backward_hold = std::chrono::minutes(5);
/// Callbacks are idle if they run for less than one part in this many.
constexpr int idle_ratio = 20;

class Registry {
 public:
  void add(const std::shared_ptr<Group>& group) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(groups_, [](const auto& other) { return other.expired(); });
    groups_.push_back(group);
  }

  std::vector<std::shared_ptr<Group>> all() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::shared_ptr<Group>> alive;
    for (const auto& weak : groups_) {
      if (auto group = weak.lock()) alive.push_back(std::move(group));
    }
    return alive;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Group>> groups_;
};

/// PyTorch's store as tutti's. It keeps the store's own exception, which says more than a status.
struct StoreAdapter {
  static int set(void* context, const char* key, const void* value, std::size_t bytes) noexcept {
    auto& self = *static_cast<StoreAdapter*>(context);
    const auto* start = static_cast<const std::uint8_t*>(value);
    self.error = error_of([&] { self.store.set(key, std::vector(start, start + bytes)); });
    return self.error ? -1 : 0;
  }

  /// It never blocks, so that tutti can name the missing ranks and Ctrl-C works.
  static int get(void* context, const char* key, void* value, std::size_t capacity,
                 std::size_t* bytes) noexcept {
    auto& self = *static_cast<StoreAdapter*>(context);
    int found = 0;
    self.error = error_of([&] {
      if (!self.store.check({key})) return;
      const std::vector<std::uint8_t> stored = self.store.get(key);
      std::copy_n(stored.begin(), std::min(stored.size(), capacity), static_cast<std::uint8_t*>(value));
      *bytes = stored.size();
      found = 1;
    });
    return self.error ? -1 : found;
  }

  c10d::Store& store;
  std::exception_ptr error;
};

std::string communicator_name(const std::string& group_name) {
  std::string name = ("group " + group_name).substr(0, 48);
  std::ranges::replace_if(
      name, [](unsigned char c) { return c > 127 || (c != ' ' && std::isalnum(c) == 0); }, '_');
  return name;
}

}  // namespace

std::shared_ptr<Group> Group::join(c10d::Store& store, int rank, int size, const std::string& settings,
                                   const std::string& name, std::string label) {
  const std::string fit_name = label.empty() ? "world" : communicator_name(name);
  auto group = std::make_shared<Group>(rank, std::move(label));
  StoreAdapter adapter{store, nullptr};
  const tutti_store hooks{sizeof hooks, &adapter, StoreAdapter::set, StoreAdapter::get};
  const tutti_config config{
      .size = sizeof config, .settings = settings.c_str(), .idle = Wait::idle, .name = fit_name.c_str()};
  Wait wait;
  tutti_comm* comm = nullptr;
  const tutti_status status = tutti_join_store(&hooks, rank, size, &config, &comm);
  group->comm_.reset(comm, tutti_destroy);
  wait.pass_on_interruption();
  if (adapter.error) std::rethrow_exception(adapter.error);
  if (status != TUTTI_SUCCESS) group->raise("joining", status, tutti_last_error());
  per_process<Registry>().add(group);
  return group;
}

std::shared_ptr<Group> Group::shrink(const std::vector<int>& excluded, const std::string& settings,
                                     std::string label) {
  const std::shared_ptr<tutti_comm> whole = comm();
  const tutti_config config{.size = sizeof config, .settings = settings.c_str()};
  const auto count = static_cast<int>(excluded.size());
  Wait wait;
  tutti_comm* made = nullptr;
  const tutti_status status = tutti_shrink(whole.get(), excluded.data(), count, &config, &made);
  std::shared_ptr<tutti_comm> rest(made, tutti_destroy);
  wait.pass_on_interruption();
  if (status != TUTTI_SUCCESS) raise("shrinking", status, tutti_last_error());
  if (const int missing = tutti_size(whole.get()) - count - tutti_size(made); missing != 0) {
    fail("shrinking failed: beyond the ranks to exclude, ", missing,
         " more had gone, did not take part, or were excluded by others");
  }
  auto group = std::make_shared<Group>(tutti_rank(made), std::move(label));
  group->comm_ = std::move(rest);
  per_process<Registry>().add(group);
  return group;
}

std::shared_ptr<tutti_comm> Group::comm() {
  const std::scoped_lock lock(mutex_);
  if (!comm_) fail("the process group has been destroyed");
  return comm_;
}

void Group::raise(const char* call, tutti_status status, const char* message) {
  if (status >= TUTTI_ERROR_MISMATCH) failure_ = status;
  fail(call, status == TUTTI_ERROR_TIMEOUT ? " hit its timeout" : " failed", label_.empty() ? "" : " in ",
       label_, ": ", message);
}

c10::intrusive_ptr<Work> Group::submit(Call call, std::chrono::milliseconds timeout, bool blocking) {
  const bool is_collective = call.operation < TUTTI_SEND;
  auto work = c10::make_intrusive<Work>(shared_from_this(), std::move(call),
                                        is_collective ? ++collectives_ : collectives());
  std::optional<Work::Issuing> issuing;
  if (is_collective) issuing.emplace(*this);
  std::unique_lock lock(mutex_);
  if (is_collective && !new_futures_.empty() && !Finishers::is_this_thread()) follow_callbacks(lock);
  const auto must_hold = [&] {
    return is_collective && (!open_futures_.empty() || !held_.empty()) && !Finishers::is_this_thread();
  };
  if (work->place().is_gpu() && must_hold()) {
    lock.unlock();
    work->place().branch_off();
    lock.lock();
  }
  const bool holds = must_hold();
  if (holds || !blocking) in_flight_.emplace(work.get(), work);
  if (holds) {
    if (timeout.count() <= 0) timeout = std::chrono::milliseconds::max();
    held_timeout_ = held_.empty() ? timeout : std::min(held_timeout_, timeout);
    held_.push_back(work);
  }
  const bool needs_watcher = holds && !std::exchange(watching_, true);
  lock.unlock();
  if (needs_watcher) per_process<Finishers>().post([self = shared_from_this()] { self->watch_callbacks(); });

  if (holds) {
    if (blocking) work->wait(kNoTimeout);
  } else if (blocking) {
    work->run();
  } else if (const std::exception_ptr refusal = work->start()) {
    std::rethrow_exception(refusal);
  }
  return work;
}

void Group::note_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  new_futures_.emplace(&work, c10::intrusive_ptr<Work>::reclaim_copy(&work));
}

void Group::forget_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  new_futures_.erase(&work);
}

void Group::follow_callbacks(std::unique_lock<std::mutex>& lock) {
  auto works = std::exchange(new_futures_, {});
  lock.unlock();
  for (const auto& entry : works) entry.second->keep_order_of_callbacks();
  works.clear();
  lock.lock();
}

std::optional<Work::Callbacks> Group::stalled_callbacks(const std::vector<c10::intrusive_ptr<Work>>& works) {
  Work::Callbacks all{};
  for (const auto& work : works) {
    const std::optional<Work::Callbacks> own = work->running_callbacks();
    if (!own) return std::nullopt;
    all.used += own->used;
    all.are_in_backward |= own->are_in_backward;
    all.wait_elsewhere |= own->wait_elsewhere;
  }
  if (std::ranges::any_of(in_flight(), [](const auto& work) { return work->is_running_collective(); }))
    return std::nullopt;
  return all;
}

// tutti does not see a wait for a future, a lock or an event, so it goes by processor time.
void Group::watch_callbacks() {
  struct Stall {
    std::uint64_t progress;
    Clock::time_point start;
    Clock::time_point sampled;
    std::chrono::nanoseconds used;  ///< By then.
  };
  std::optional<Stall> stall;
  for (;;) {
    std::this_thread::sleep_for(watch_interval);
    std::vector<c10::intrusive_ptr<Work>> open;
    std::unique_lock lock(mutex_);
    watching_ = !held_.empty();
    if (!watching_) return;
    open.reserve(open_futures_.size());
    for (const auto& entry : open_futures_) open.push_back(entry.second);
    const std::chrono::milliseconds timeout = held_timeout_;
    lock.unlock();

    const std::optional<Work::Callbacks> callbacks = stalled_callbacks(open);
    if (!callbacks) {
      stall.reset();
      continue;
    }
    const Clock::time_point now = Clock::now();
    if (!stall || stall->progress != progress_) stall = Stall{progress_, now, now, callbacks->used};
    bool is_idle = false;
    if (now - stall->sampled >= std::min(longest_idle_hold, timeout / 8)) {
      is_idle = (callbacks->used - stall->used) * idle_ratio < now - stall->sampled;
      stall->sampled = now;
      stall->used = callbacks->used;
    }
    const Clock::duration held = now - stall->start;
    const bool overtakes = callbacks->are_in_backward ? held >= std::min(longest_backward_hold, timeout / 2)
                                                      : callbacks->wait_elsewhere || is_idle ||
                                                            held >= std::min(longest_busy_hold, timeout / 4);
    for (const auto& work : open) {
      if (overtakes && work->overtake_callbacks()) close_future(*work);
    }
  }
}

void Group::open_future(Work& work) {
  const std::scoped_lock lock(mutex_);
  open_futures_.emplace(&work, c10::intrusive_ptr<Work>::reclaim_copy(&work));
}

void Group::close_future(Work& work) {
  note_progress();
  std::unique_lock lock(mutex_);
  open_futures_.erase(&work);
  if (std::exchange(releasing_, true)) return;
  while (open_futures_.empty() && !held_.empty()) {
    // It stays in the queue meanwhile, so that nothing overtakes it.
    c10::intrusive_ptr<Work> next = std::move(held_.front());
    lock.unlock();
    next->start();
    next.reset();
    lock.lock();
    held_.pop_front();
  }
  releasing_ = false;
}

void Group::retire(Work& work) {
  std::unique_lock lock(mutex_);
  const auto entry = in_flight_.extract(&work);
  lock.unlock();
}

std::vector<c10::intrusive_ptr<Work>> Group::in_flight() {
  const std::scoped_lock lock(mutex_);
  std::vector<c10::intrusive_ptr<Work>> works;
  works.reserve(in_flight_.size());
  for (const auto& entry : in_flight_) works.push_back(entry.second);
  return works;
}

void Group::abort(const char* reason) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<tutti_comm> comm = comm_;
  lock.unlock();
  if (comm && tutti_abort(comm.get(), reason) == TUTTI_SUCCESS) failure_ = TUTTI_ERROR_ABORTED;
}

void Group::drain(Clock::time_point deadline, const char* reason) {
  // A callback may issue more work.
  for (bool waited = true; std::exchange(waited, false);) {
    for (const auto& work : in_flight()) {
      if (work->operation() == TUTTI_RECEIVE) {
        work->cancel();
      } else if (!work->isCompleted()) {
        if (!work->await(deadline)) return abort(reason);
        waited = true;
      }
    }
  }
}

void Group::shut_down() {
  for (const auto& work : in_flight()) {
    if (work->operation() < TUTTI_SEND) work->await(std::nullopt);
  }
  drain(Clock::now() + grace, "the process group was destroyed with a send that nobody received");
  std::unique_lock lock(mutex_);
  const std::shared_ptr<tutti_comm> comm = std::move(comm_);
  lock.unlock();
}

void Group::prepare_exit() {
  Wait::begin_exit();
  const Clock::time_point deadline = Clock::now() + grace;
  const char* const reason = "the process is exiting with work in flight";
  for (const auto& group : per_process<Registry>().all()) {
    if (error_of([&] { group->drain(deadline, reason); })) group->abort(reason);
  }
  per_process<Finishers>().await_rest(Clock::now() + grace);
}

void Group::interrupt_futures() {
  const Clock::time_point deadline = Clock::now() + interruption_grace;
  for (const auto& group : per_process<Registry>().all()) {
    for (const auto& work : group->in_flight()) {
      if (work->has_future() && !work->await(deadline)) group->abort("interrupted by Ctrl-C");
    }
  }
}

}  // namespace tutti::pytorch
