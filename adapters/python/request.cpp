#include "request.hpp"

#include <sys/eventfd.h>

namespace tutti::python {

Request::Request(const Caller& caller, std::span<PyObject* const> arguments) : call_(caller, arguments) {
  tutti_request* started = nullptr;
  tutti_status status{};
  {
    const Wait wait(Wait::Signals::left_pending);
    status = call_.start(on_completion, this, &started);
  }
  check(status);
  request_.reset(started, [](tutti_request* ending) {
    const Wait wait(Wait::Signals::left_pending);
    tutti_request_free(ending);
  });
}

void Request::on_completion(tutti_status status, const char* message, void* context) noexcept {
  Request& request = *static_cast<Request*>(context);
  if (status == TUTTI_SUCCESS) request.call_.unpack();
  request.status_ = status;
  request.message_ = message;
  const std::scoped_lock lock(request.notifying_);
  request.is_finished_.store(true, std::memory_order_release);
  if (request.descriptor_ >= 0) eventfd_write(request.descriptor_, 1);
}

bool Request::test() {
  if (const auto request = request_; request && !is_finished()) {
    wait_for([&] {
      int finished = 0;
      const tutti_status status = tutti_request_test(request.get(), &finished);
      return is_finished() ? TUTTI_SUCCESS : status;
    });
  }
  return is_finished();
}

Object Request::wait() {
  if (const auto request = std::shared_ptr(request_)) {
    wait_for([&] {
      const tutti_status status = tutti_request_wait(request.get());
      return is_finished() ? TUTTI_SUCCESS : status;
    });
  }
  if (!is_finished()) raise(TUTTI_ERROR_ARGUMENT, "another thread is cancelling the receive");
  if (status_ != TUTTI_SUCCESS) raise(status_, message_);
  return call_.result();
}

bool Request::cancel() {
  if (is_finished() || request_.use_count() != 1) return false;
  std::exchange(request_, nullptr).reset();
  if (status_ != TUTTI_ERROR_ABORTED) return false;
  // The communicator has not failed, as that status would say.
  status_ = TUTTI_ERROR_ARGUMENT;
  return true;
}

void Request::notify(int descriptor) {
  const std::scoped_lock lock(notifying_);
  descriptor_ = descriptor;
}

}  // namespace tutti::python
