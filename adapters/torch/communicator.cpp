#include "communicator.hpp"

#include "errors.hpp"

namespace tutti::pytorch {

void Communicator::release() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<tutti_comm> comm = std::move(comm_);
  lock.unlock();
}

std::shared_ptr<tutti_comm> Communicator::handle() {
  const std::scoped_lock lock(mutex_);
  if (!comm_) fail("the process group has been destroyed");
  return comm_;
}

std::shared_ptr<tutti_comm> Communicator::handle_if_any() {
  const std::scoped_lock lock(mutex_);
  return comm_;
}

void Communicator::raise(const char* call, tutti_status status, const char* message) {
  if (status >= TUTTI_ERROR_MISMATCH) failure_ = status;
  fail(call, status == TUTTI_ERROR_TIMEOUT ? " hit its timeout" : " failed", label_.empty() ? "" : " in ",
       label_, ": ", message);
}

void Communicator::abort(const char* reason) {
  const std::shared_ptr<tutti_comm> comm = handle_if_any();
  if (comm && tutti_abort(comm.get(), reason) == TUTTI_SUCCESS) failure_ = TUTTI_ERROR_ABORTED;
}

}  // namespace tutti::pytorch
