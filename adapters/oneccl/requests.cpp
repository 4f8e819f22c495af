// Starting operations, and waiting for them through events and groups.
#include <cstdio>
#include <deque>
#include <mutex>
#include <string_view>

#include "errors.hpp"
#include "translation.hpp"

namespace ccl {
namespace detail {
namespace {

/// The setting behind CCL_OP_SYNC.
bool starting_waits() {
  static const bool waits = [] {
    const char* value = nullptr;
    check(tutti_setting(nullptr, "synchronous", &value));
    return std::string_view(value) == "true";
  }();
  return waits;
}

void require_agreement(const Translation& finished) {
  if (const char* cause = finished.abort_if_mismatched()) refuse<exception>(cause);
}

}  // namespace

class request {
 public:
  /// On a queue it starts detached.
  request(operation what, const call& given, const communicator& comm, const stream& queue,
          const operation_attr& attr)
      : translation_(what, given, comm, queue, attr) {
    // A callback moves the result, and tutti does not wait for a call that has one.
    const bool waits = translation_.moves_result() && !is_on_queue() && starting_waits();
    check(tutti_start(comm.handle(), &translation_.result(), &handle_));
    // The event tells of a failure.
    if (waits) tutti_request_wait(handle_);
  }
  request(const request&) = delete;
  request& operator=(const request&) = delete;

  /// Freeing alone would cancel a receive, which is right only on the way out of an error.
  ~request() {
    if (!outcome_known_ && std::uncaught_exceptions() == 0) {
      const char* cause = tutti_request_wait(handle_) != TUTTI_SUCCESS ? tutti_last_error()
                                                                       : translation_.abort_if_mismatched();
      if (cause != nullptr)
        std::fprintf(stderr, "tutti: an operation failed whose event was not waited for: %s\n", cause);
    }
    tutti_request_free(handle_);
  }

  [[nodiscard]] bool is_on_queue() const { return translation_.queue() != nullptr; }
  /// Null until it is attached.
  [[nodiscard]] native_event* end() const { return end_.get(); }

  /// Makes the queue's later work wait for the result.
  void attach() {
    if (!is_on_queue() || end_) return;
    check(tutti_request_attach(handle_));
    translation_.move_result();
    end_ = translation_.queue()->mark();
  }

  void wait() {
    outcome_known_ = true;
    check(tutti_request_wait(handle_));
    require_agreement(translation_);
    if (!ends_on_queue()) return;
    attach();
    end_->wait();
  }

  bool test() {
    int finished = 0;
    const tutti_status status = tutti_request_test(handle_, &finished);
    if (finished != 0 || status != TUTTI_SUCCESS) outcome_known_ = true;
    check(status);
    if (finished != 0) require_agreement(translation_);
    if (finished == 0 || !ends_on_queue()) return finished != 0;
    attach();
    return end_->test();
  }

  /// Whether destroying it would wait.
  bool is_running() {
    int finished = 0;
    return tutti_request_test(handle_, &finished) == TUTTI_SUCCESS && finished == 0;
  }

 private:
  [[nodiscard]] bool ends_on_queue() const { return is_on_queue() && translation_.moves_result(); }

  Translation translation_;
  tutti_request* handle_ = nullptr;
  std::shared_ptr<native_event> end_;
  bool outcome_known_ = false;
};

/// Programs drop the events of operations on a queue, and wait for the queue. Waiting at once would stall
/// them, or hang them if the queue waits for something that they have yet to do.
class dropped_requests {
 public:
  void keep(std::unique_ptr<request> dropped) {
    if (!dropped->is_running()) return;
    const std::scoped_lock lock(mutex_);
    // Two looks for each one added keep the list short, at a constant cost.
    for (int looks = 0; looks < 2 && !kept_.empty(); ++looks) {
      if (kept_.front()->is_running()) kept_.push_back(std::move(kept_.front()));
      kept_.pop_front();
    }
    kept_.push_back(std::move(dropped));
  }

 private:
  std::mutex mutex_;
  std::deque<std::unique_ptr<request>> kept_;
};

namespace {

struct Grouped {
  std::shared_ptr<request> started;
  bool synchronous;
};

/// A plain pointer, so that it is still valid when a static destructor makes a call.
thread_local std::vector<Grouped>* open_group = nullptr;
thread_local int group_depth = 0;

std::shared_ptr<request> start_request(operation what, const call& given, const communicator& comm,
                                       const stream& queue, const operation_attr& attr) {
  if (!queue.native()) return std::make_shared<request>(what, given, comm, queue, attr);
  return {new request(what, given, comm, queue, attr), [weak_list = comm.dropped()](request* dropped) {
            std::unique_ptr<request> owned(dropped);
            // On the way out of an error, its buffers are about to go.
            if (const auto list = weak_list.lock(); list && std::uncaught_exceptions() == 0)
              list->keep(std::move(owned));
          }};
}

}  // namespace

event start(operation what, const call& given, const communicator& comm, const stream& queue,
            const operation_attr& attr, const vector_class<event>& deps) {
  for (const event& earlier : deps) {
    const native_event* native = queue.native() ? earlier.native() : nullptr;
    native != nullptr ? queue.native()->follow(*native) : earlier.wait();
  }
  const bool synchronous = what == operation::barrier || attr.get<operation_attr_id::synchronous>();
  if (synchronous && open_group == nullptr) {
    const Translation translation(what, given, comm, queue, attr);
    check(tutti_run(comm.handle(), &translation.result()));
    require_agreement(translation);
    translation.move_result();
    if (queue.native() && translation.moves_result()) queue.native()->mark()->wait();
    return {};
  }
  auto started = start_request(what, given, comm, queue, attr);
  open_group != nullptr ? open_group->push_back({started, synchronous}) : started->attach();
  return event(std::move(started));
}

}  // namespace detail

communicator::communicator(std::shared_ptr<tutti_comm> handle, device place, context scope)
    : handle_(std::move(handle)),
      device_(std::move(place)),
      context_(std::move(scope)),
      dropped_(std::make_shared<detail::dropped_requests>()) {}

void event::wait() const {
  if (request_) return request_->wait();
  if (native_) native_->wait();
}

bool event::test() const { return request_ ? request_->test() : !native_ || native_->test(); }

detail::native_event* event::native() const {
  return request_ && request_->is_on_queue() ? request_->end() : native_.get();
}

void event::wait_on_host() const {
  if (request_ && request_->is_on_queue())
    detail::refuse("get_native: the operation is in a group, and has no SYCL event before group_end");
  wait();
}

void group_start() {
  if (detail::group_depth++ == 0) detail::open_group = new std::vector<detail::Grouped>;
}

void group_end() {
  if (detail::group_depth == 0) detail::refuse("group_end: this thread has not called group_start");
  if (--detail::group_depth > 0) return;
  const std::unique_ptr<std::vector<detail::Grouped>> group(std::exchange(detail::open_group, nullptr));
  for (const detail::Grouped& member : *group) member.started->attach();
  for (const auto& [started, synchronous] : *group) {
    if (synchronous || (started.use_count() == 1 && !started->is_on_queue())) started->wait();
  }
}

}  // namespace ccl
