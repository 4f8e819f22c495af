#include "group.hpp"

#include <cstring>

#include "completion_workers.hpp"
#include "per_process.hpp"

namespace tutti::pytorch {
namespace {

/// For work that the program has left behind. A peer may never take part, so the wait must be short.
constexpr auto grace = std::chrono::seconds(5);
/// A future that completes sooner after Ctrl-C was not what held the main thread.
constexpr auto interruption_grace = std::chrono::milliseconds(300);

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

/// Other groups use its links.
std::shared_ptr<tutti_comm> default_communicator() {
  for (const auto& group : per_process<Registry>().all()) {
    Communicator& own = group->communicator;
    if (auto handle = own.is_default() ? own.handle_if_any() : nullptr) return handle;
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<Group> Group::join(c10d::Store& store, int rank, int size, const Terms& terms) {
  const std::string fit_name = terms.label.empty() ? "world" : communicator_name(terms.name);
  auto group = std::make_shared<Group>(rank, terms.label);
  StoreAdapter adapter{store, nullptr};
  const tutti_store hooks{sizeof hooks, &adapter, StoreAdapter::set, StoreAdapter::get};
  Group* const replaced = terms.replaced;
  if (replaced != nullptr) replaced->drain(Clock::now(), "the process group has been replaced");
  const std::shared_ptr<tutti_comm> within = replaced != nullptr   ? replaced->communicator.handle_if_any()
                                             : terms.label.empty() ? nullptr
                                                                   : default_communicator();
  const tutti_config config{.size = sizeof config,
                            .settings = terms.settings.c_str(),
                            .idle = Wait::idle,
                            .name = fit_name.c_str(),
                            .within = within.get()};
  Wait wait;
  tutti_comm* comm = nullptr;
  const tutti_status status = tutti_join_store(&hooks, rank, size, &config, &comm);
  group->communicator.adopt({comm, tutti_destroy});
  wait.pass_on_interruption();
  if (adapter.error) std::rethrow_exception(adapter.error);
  if (status != TUTTI_SUCCESS) group->communicator.raise("joining", status, tutti_last_error());
  if (replaced != nullptr) replaced->communicator.release();
  per_process<Registry>().add(group);
  return group;
}

std::shared_ptr<Group> Group::shrink(const std::vector<int>& excluded, const std::string& settings,
                                     std::string label) {
  const std::shared_ptr<tutti_comm> whole = communicator.handle();
  const tutti_config config{.size = sizeof config, .settings = settings.c_str()};
  const auto count = static_cast<int>(excluded.size());
  Wait wait;
  tutti_comm* made = nullptr;
  const tutti_status status = tutti_shrink(whole.get(), excluded.data(), count, &config, &made);
  std::shared_ptr<tutti_comm> rest(made, tutti_destroy);
  wait.pass_on_interruption();
  if (status != TUTTI_SUCCESS) communicator.raise("shrinking", status, tutti_last_error());
  if (const int missing = tutti_size(whole.get()) - count - tutti_size(made); missing != 0) {
    fail("shrinking failed: beyond the ranks to exclude, ", missing,
         " more had gone, did not take part, or were excluded by others");
  }
  auto group = std::make_shared<Group>(tutti_rank(made), std::move(label));
  group->communicator.adopt(std::move(rest));
  per_process<Registry>().add(group);
  return group;
}

c10::intrusive_ptr<Work> Group::submit(Call call, std::chrono::milliseconds timeout, bool blocking) {
  const bool is_collective = call.operation < TUTTI_SEND;
  auto work = c10::make_intrusive<Work>(shared_from_this(), std::move(call),
                                        is_collective ? ++collectives_ : collectives());
  std::optional<Work::Issuing> issuing;
  if (is_collective) issuing.emplace(*this);
  const auto [holds, needs_watcher] = queue.admit(work, timeout, blocking);
  if (needs_watcher)
    per_process<CompletionWorkers>().post([self = shared_from_this()] { self->queue.watch_callbacks(); });

  if (holds) {
    if (blocking) work->wait(kNoTimeout);
  } else if (blocking) {
    work->run();
  } else if (const std::exception_ptr refusal = work->start()) {
    std::rethrow_exception(refusal);
  }
  return work;
}

bool Group::try_sum(void* data, std::uint64_t count, tutti_type type) {
  const Work::Issuing issuing(*this);
  if (!queue.lets_all_pass()) return false;
  ++collectives_;
  const std::shared_ptr<tutti_comm> comm = communicator.handle();
  Wait wait;
  const tutti_status status = tutti_allreduce(comm.get(), data, data, count, type, TUTTI_SUM);
  wait.pass_on_interruption();
  if (status != TUTTI_SUCCESS) communicator.raise("all_reduce", status, tutti_last_error());
  return true;
}

void Group::drain(Clock::time_point deadline, const char* reason) {
  // A callback may issue more work.
  for (bool waited = true; std::exchange(waited, false);) {
    for (const auto& work : queue.in_flight()) {
      if (work->operation() == TUTTI_RECEIVE) {
        work->cancel();
      } else if (!work->isCompleted()) {
        if (!work->await(deadline)) return communicator.abort(reason);
        waited = true;
      }
    }
  }
}

void Group::shut_down() {
  for (const auto& work : queue.in_flight()) {
    if (work->operation() < TUTTI_SEND) work->await(std::nullopt);
  }
  drain(Clock::now() + grace, "the process group was destroyed with a send that nobody received");
  communicator.release();
}

void Group::prepare_exit() {
  Wait::begin_exit();
  const Clock::time_point deadline = Clock::now() + grace;
  const char* const reason = "the process is exiting with work in flight";
  for (const auto& group : per_process<Registry>().all()) {
    if (error_of([&] { group->drain(deadline, reason); })) group->communicator.abort(reason);
  }
  per_process<CompletionWorkers>().await_idle(Clock::now() + grace);
}

void Group::interrupt_futures() {
  const Clock::time_point deadline = Clock::now() + interruption_grace;
  for (const auto& group : per_process<Registry>().all()) {
    for (const auto& work : group->queue.in_flight()) {
      if (work->has_future() && !work->await(deadline)) group->communicator.abort("interrupted by Ctrl-C");
    }
  }
}

}  // namespace tutti::pytorch
