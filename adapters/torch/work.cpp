#include "work.hpp"

#include <ATen/record_function.h>
#include <pthread.h>
#include <torch/csrc/autograd/graph_task.h>

#include "callbacks.hpp"
#include "completion_workers.hpp"
#include "per_process.hpp"

namespace tutti::pytorch {
namespace {

using Future = c10::ivalue::Future;

/// The work whose callbacks this thread runs.
thread_local Work* calling_back = nullptr;

std::chrono::nanoseconds time_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

c10::intrusive_ptr<Future> future_of_tensors(std::vector<c10::Device> gpus) {
  return c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::move(gpus));
}

std::optional<Tensors> inputs_to_record(const Call& call) {
  if (!at::hasCallbacks()) return std::nullopt;
  return call.inputs.empty() ? call.results : call.inputs;
}

class Combined final : public c10d::Work {
 public:
  explicit Combined(std::vector<c10::intrusive_ptr<c10d::Work>> parts)
      : c10d::Work(-1, c10d::OpType::COALESCED), parts_(std::move(parts)) {}

  bool isCompleted() override {
    return std::ranges::all_of(parts_, [](const auto& part) { return part->isCompleted(); });
  }

  bool wait(std::chrono::milliseconds timeout) override {
    for (const auto& part : parts_) part->wait(timeout);
    return true;
  }

  Tensors result() override {
    Tensors all;
    for (const auto& part : parts_) std::ranges::copy(part->result(), std::back_inserter(all));
    return all;
  }

  c10::intrusive_ptr<Future> getFuture() override {
    c10::List<c10::intrusive_ptr<Future>> futures(c10::FutureType::create(c10::ListType::ofTensors()));
    std::vector<c10::Device> gpus;
    for (const auto& part : parts_) {
      const c10::intrusive_ptr<Future> future = part->getFuture();
      std::ranges::copy(future->devices(), std::back_inserter(gpus));
      futures.push_back(future);
    }
    // Not `then`, whose future would know of no devices.
    c10::intrusive_ptr<Future> whole = future_of_tensors(std::move(gpus));
    c10::collectAll(futures)->addCallback([whole, tensors = result()](Future& all) {
      all.hasError() ? whole->setError(all.exception_ptr()) : whole->markCompleted(c10::IValue(tensors));
    });
    return whole;
  }

 private:
  std::vector<c10::intrusive_ptr<c10d::Work>> parts_;
};

}  // namespace

c10::intrusive_ptr<c10d::Work> combine(std::vector<c10::intrusive_ptr<c10d::Work>> parts) {
  return c10::make_intrusive<Combined>(std::move(parts));
}

struct Work::Requests {
  ~Requests() {
    for (tutti_request* request : all) tutti_request_free(request);
  }
  c10::SmallVector<tutti_request*, 1> all;
};

/// Spans a wait for `awaited`, and tells the watcher if a callback may thus wait for a call that it holds
/// back.
class Work::ForeignWait {
 public:
  ForeignWait(const Work& awaited, bool is_held) {
    if (calling_back == nullptr) return;
    if (!is_held && awaited.operation() < TUTTI_SEND && awaited.group_ == calling_back->group_) return;
    caller_ = calling_back;
    ++caller_->callbacks_foreign_waits_;
  }
  ForeignWait(const ForeignWait&) = delete;
  ForeignWait& operator=(const ForeignWait&) = delete;
  ~ForeignWait() {
    if (caller_ != nullptr) --caller_->callbacks_foreign_waits_;
  }

 private:
  Work* caller_ = nullptr;
};

Work::Issuing::Issuing(GroupState& group) {
  if (calling_back == nullptr || calling_back->group_.get() != &group) return;
  std::unique_lock lock(calling_back->state_mutex_);
  if (calling_back->order_ == Order::overtaken) {
    lock.unlock();
    const char* const reason =
        "a future's callback issued a collective after it had blocked or run for long, and later collectives "
        "had gone ahead, so the order may differ between ranks";
    group.communicator.abort(reason);
    fail(reason);
  }
  caller_ = calling_back;
  ++caller_->callbacks_issuing_;
}

Work::Issuing::~Issuing() {
  if (caller_ == nullptr) return;
  const std::scoped_lock lock(caller_->state_mutex_);
  caller_->group_->queue.note_progress();
  --caller_->callbacks_issuing_;
}

Work::Work(std::shared_ptr<GroupState> group, Call call, std::uint64_t number)
    : c10d::Work(group->communicator.rank(), call.kind, call.title, inputs_to_record(call)),
      group_(std::move(group)),
      call_(std::move(call)),
      number_(number),
      outstanding_(call_.steps()) {}

void Work::run() {
  const ForeignWait foreign(*this, false);
  error_ = error_of([&] {
    const auto comm = group_->communicator.handle();
    const c10::OptionalDeviceGuard on_device = call_.place.enter();
    Wait wait;
    for (std::size_t step = 0; step < call_.steps(); ++step) {
      tutti_options options{};
      const tutti_call described = call_.describe(step, options, received_);
      const tutti_status status = tutti_run(comm.get(), &described);
      wait.pass_on_interruption();
      if (status != TUTTI_SUCCESS) group_->communicator.raise(call_.name(), status, tutti_last_error());
    }
  });
  started_ = settling_ = true;
  outstanding_ = 0;
  conclude();
  if (error_) std::rethrow_exception(exception());
}

std::exception_ptr Work::start() {
  {
    const std::scoped_lock lock(state_mutex_);
    ++waiters_;
  }
  auto requests = std::make_shared<Requests>();
  std::exception_ptr refusal = error_of([&] {
    const auto comm = group_->communicator.handle();
    const c10::OptionalDeviceGuard on_device = call_.place.enter();
    for (std::size_t step = 0; step < call_.steps(); ++step) {
      tutti_options options{.completion = on_arrival, .completion_context = this};
      const tutti_call described = call_.describe(step, options, received_);
      tutti_request* request = nullptr;
      const tutti_status status = tutti_start(comm.get(), &described, &request);
      if (status != TUTTI_SUCCESS) group_->communicator.raise(call_.name(), status, tutti_last_error());
      requests->all.push_back(request);
    }
  });
  const std::size_t unstarted = call_.steps() - requests->all.size();
  {
    const std::scoped_lock lock(state_mutex_);
    requests_ = std::move(requests);
    started_ = true;
    if (keeps_order()) group_->queue.open_future(*this);
  }
  arrive(unstarted, refusal);
  stop_waiting();
  return refusal;
}

void Work::on_arrival(tutti_status status, const char* message, void* context) noexcept {
  Work& work = *static_cast<Work*>(context);
  work.arrive(1, error_of([&] {
                if (status != TUTTI_SUCCESS)
                  work.group_->communicator.raise(work.call_.name(), status, message);
              }));
}

void Work::arrive(std::size_t requests, std::exception_ptr error) {
  const std::scoped_lock lock(state_mutex_);
  if (!error_) error_ = std::move(error);
  outstanding_ -= requests;
  changed_.notify_all();
  if (!started_ || outstanding_ > 0 || settling_ || (waiters_ > 0 && !owes_future_)) return;
  settling_ = true;
  // The group's reference keeps it alive until then.
  per_process<CompletionWorkers>().post([this] { settle(); });
}

void Work::stop_waiting() {
  {
    const std::scoped_lock lock(state_mutex_);
    if (--waiters_ > 0 || !started_ || outstanding_ > 0 || std::exchange(settling_, true)) return;
  }
  settle();
}

bool Work::await(std::optional<Clock::time_point> deadline) {
  Wait wait;
  std::unique_lock lock(state_mutex_);
  const ForeignWait foreign(*this, !started_);
  ++waiters_;
  const auto has_arrived = [&] { return started_ && outstanding_ == 0; };
  bool interrupted = false;
  while (!has_arrived() && !interrupted && (!deadline || Clock::now() < *deadline)) {
    std::shared_ptr<Requests> requests = deadline ? nullptr : requests_;
    if (!requests) {
      changed_.wait_until(
          lock, std::min(Clock::now() + signal_interval, deadline.value_or(Clock::time_point::max())));
    }
    lock.unlock();
    if (requests) {
      for (tutti_request* request : requests->all) {
        // Every other status comes through on_arrival.
        if (tutti_request_wait(request) == TUTTI_ERROR_FORKED)
          group_->communicator.raise(call_.name(), TUTTI_ERROR_FORKED, tutti_last_error());
      }
      requests.reset();
    }
    interrupted = Wait::idle(nullptr) != 0;
    lock.lock();
  }
  const bool arrived = has_arrived();
  lock.unlock();
  stop_waiting();
  wait.pass_on_interruption();
  return arrived;
}

void Work::cancel() {
  std::unique_lock lock(state_mutex_);
  const std::shared_ptr<Requests> requests = waiters_ == 0 ? std::move(requests_) : nullptr;
  lock.unlock();
}

bool Work::conclude(bool may_block) {
  if (concluded_) return true;
  const auto lock =
      may_block ? std::unique_lock(concluding_) : std::unique_lock(concluding_, std::try_to_lock);
  if (lock && !concluded_) {
    const std::exception_ptr error = error_of([&] { call_.conclude(!error_); });
    finish(error_ ? error_ : error);
    concluded_ = true;
  }
  return concluded_;
}

void Work::keep_order_of_callbacks() {
  // Once the future is complete, any callbacks are running.
  if (!has_callbacks_or_is_complete(*future_)) return;
  const std::scoped_lock lock(state_mutex_);
  if (callbacks_returned_) return;
  order_ = Order::kept;
  if (started_) group_->queue.open_future(*this);
}

bool Work::can_be_overtaken() const {
  return keeps_order() && callbacks_clock_ && !callbacks_returned_ && callbacks_issuing_ == 0;
}

std::optional<RunningCallbacks> Work::running_callbacks() {
  const std::scoped_lock lock(state_mutex_);
  if (!callbacks_clock_ || !can_be_overtaken()) return std::nullopt;
  return RunningCallbacks{time_on(*callbacks_clock_), order_ == Order::kept_in_backward,
                          callbacks_foreign_waits_ > 0};
}

bool Work::overtake_callbacks() {
  const std::scoped_lock lock(state_mutex_);
  if (!can_be_overtaken()) return false;
  order_ = Order::overtaken;
  return true;
}

void Work::complete_future() {
  conclude();
  std::unique_lock lock(state_mutex_);
  if (clockid_t clock{}; pthread_getcpuclockid(pthread_self(), &clock) == 0) callbacks_clock_ = clock;
  lock.unlock();
  Work* const outer = std::exchange(calling_back, this);
  const std::exception_ptr thrown = error_of([&] {
    if (const std::exception_ptr error = exception()) return future_->setError(error);
    // Whoever uses the future waits for the stream that is current now.
    const c10::OptionalStreamGuard aside = call_.place.step_aside();
    future_->markCompleted(c10::IValue(call_.results));
  });
  if (thrown && !future_->completed()) {
    error_of([&] { future_->setError(thrown); });
  } else if (thrown) {
    TORCH_WARN("tutti: a callback of a future threw an exception");
  }
  calling_back = outer;
  lock.lock();
  callbacks_returned_ = true;
  const bool has_kept_order = keeps_order();
  changed_.notify_all();
  lock.unlock();
  has_kept_order ? group_->queue.close_future(*this) : group_->queue.forget_future(*this);
}

void Work::settle() {
  std::unique_lock lock(state_mutex_);
  std::shared_ptr<Requests> requests = std::move(requests_);
  const bool owes_future = owes_future_;
  lock.unlock();
  // This waits for on_arrival to return.
  requests.reset();
  conclude();
  if (owes_future) complete_future();
  // It may drop the last reference to this work, and with it the group's.
  std::shared_ptr(group_)->queue.retire(*this);
}

bool Work::has_future() {
  const std::scoped_lock lock(state_mutex_);
  return owes_future_ && outstanding_ > 0;
}

bool Work::is_running_collective() {
  const std::scoped_lock lock(state_mutex_);
  return call_.operation < TUTTI_SEND && started_ && outstanding_ > 0;
}

bool Work::isCompleted() {
  {
    const std::scoped_lock lock(state_mutex_);
    if (!started_ || outstanding_ > 0) return false;
  }
  return conclude(false);
}

bool Work::wait(std::chrono::milliseconds timeout) {
  const bool is_bounded = timeout > kNoTimeout && timeout < std::chrono::years(100);
  if (!isCompleted() && !await(is_bounded ? std::optional(Clock::now() + timeout) : std::nullopt))
    fail(call_.name(), ": the wait timed out after ", timeout.count(), " ms; the call is still running");
  conclude();
  std::unique_lock lock(state_mutex_);
  const c10::intrusive_ptr<Future> future = future_;
  lock.unlock();
  if (future) future->wait();
  return c10d::Work::wait(kNoTimeout);
}

void Work::abort() { group_->communicator.abort("Work.abort was called"); }

c10::intrusive_ptr<Future> Work::getFuture() {
  std::unique_lock lock(state_mutex_);
  if (future_) return future_;
  future_ = future_of_tensors(call_.place.gpus());
  owes_future_ = !started_ || outstanding_ > 0;
  if (call_.operation < TUTTI_SEND) {
    // In a backward pass or a callback, it will get callbacks.
    if (torch::autograd::get_current_graph_task_id() != -1 ||
        (calling_back != nullptr && calling_back->order_ == Order::kept_in_backward)) {
      order_ = Order::kept_in_backward;
    } else if (CompletionWorkers::is_this_thread()) {
      order_ = Order::kept;
    } else {
      group_->queue.note_future(*this);
    }
  }
  if (keeps_order() && started_) group_->queue.open_future(*this);
  if (owes_future_) return future_;
  lock.unlock();
  if (conclude(false)) {
    complete_future();
  } else {
    per_process<CompletionWorkers>().post(
        [self = c10::intrusive_ptr<Work>::reclaim_copy(this)] { self->complete_future(); });
  }
  return future_;
}

}  // namespace tutti::pytorch
