#include "requests.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>

#include "collectives.hpp"
#include "deferred_frees.hpp"
#include "mirror_registry.hpp"

namespace tutti::mpi {
namespace {

/// No call to MPI or tutti is made under its lock.
struct RequestTable {
  std::mutex mutex;
  std::unordered_map<Handle, std::unique_ptr<Request>> by_handle;
  std::vector<Request*> unused;  ///< Of the pool.
};

RequestTable& request_table() {
  static auto* const own = new RequestTable;
  return *own;
}

}  // namespace

Request* Request::find(Handle handle) {
  RequestTable& table = request_table();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.by_handle.find(handle);
  return found != table.by_handle.end() ? found->second.get() : nullptr;
}

Request* Request::take() {
  RequestTable& table = request_table();
  if (const std::scoped_lock lock(table.mutex); !table.unused.empty()) {
    Request* request = table.unused.back();
    table.unused.pop_back();
    return request;
  }
  auto request = std::make_unique<Request>();
  if (pmpi.Recv_init(nullptr, 0, pmpi.byte, 0, 0, pmpi.alone, &request->handle_) != 0) return nullptr;
  const std::scoped_lock lock(table.mutex);
  const Handle handle = request->handle_;
  return (table.by_handle[handle] = std::move(request)).get();
}

void Request::give_back() {
  translation_.trim();
  const std::scoped_lock lock(request_table().mutex);
  request_table().unused.push_back(this);
}

void Request::destroy_all() {
  RequestTable& table = request_table();
  std::unique_lock lock(table.mutex);
  auto all = std::exchange(table.by_handle, {});
  table.unused.clear();
  held_count = persistent_count = 0;
  lock.unlock();
  for (auto& [handle, request] : all) {
    // All ranks have come to their end, so a call that still runs is one that some never started.
    if (request->is_active_ && !request->test()) {
      core.abort(request->is_persistent() ? request->own_mirror_->comm : request->mirror_->nonblocking_comm,
                 "MPI has ended with a call still running");
      if (!request->test()) {
        // tutti may go on using its memory.
        static_cast<void>(request.release());
        continue;
      }
    }
    if (request->is_active_ || request->is_persistent()) request->let_objects_go();
    core.request_free(request->running_);
    if (!request->is_persistent()) pmpi.Request_free(&request->handle_);
  }
}

/// MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
tutti_status Request::prepare_on(tutti_comm* comm) {
  tutti_status status = TUTTI_ERROR_ARGUMENT;
  for (const bool copies : {false, true}) {
    if (const char* why_not = translation_.place(copies)) {
      why_ = why_not;
      return TUTTI_ERROR_SYSTEM;
    }
    status = core.prepare(comm, &translation_.call, &running_);
    if (status != TUTTI_ERROR_ARGUMENT) break;
  }
  if (status != TUTTI_SUCCESS) why_ = core.last_error();
  return status;
}

void Request::hold_objects(const Mirror& mirror) {
  comm_ = mirror.handle;
  for (const Handle type : translation_.derived_types) hold(type);
  if (translation_.op.programs != 0) hold(translation_.op.programs);
}

void Request::let_objects_go() {
  for (const Handle type : translation_.derived_types) let_go(type);
  if (translation_.op.programs != 0) let_go(translation_.op.programs);
}

int Request::start(const Invocation& call, Mirror& mirror) {
  if (call.request() == 0) return pass(call, Reason::invalid);
  Request* const request = take();
  if (request == nullptr)
    return fail(call.entry, mirror.rank, &mirror, mirror.handle, TUTTI_ERROR_SYSTEM,
                "MPI has no request to spare");
  if (Translation& translation = request->translation_; !translation.record.matches(call)) {
    core.request_free(std::exchange(request->running_, nullptr));
    if (const Reason reason = translate(call, mirror, translation); reason != Reason::none) {
      request->give_back();
      return pass(call, reason);
    }
    if (const tutti_status status = request->prepare_on(mirror.nonblocking_comm); status != TUTTI_SUCCESS)
        [[unlikely]] {
      const std::string why = request->why_;
      request->give_back();
      mirror.blocking.ran_direct = false;
      return fail(call, mirror, status, why.c_str());
    }
    translation.record.finish(call);
  }
  request->mirror_ = &mirror;
  request->hold_objects(mirror);
  pmpi.set_handle(call.request(), request->handle_);
  held_count.fetch_add(1, std::memory_order_relaxed);
  request->begin();
  return 0;
}

int Request::prepare(const Invocation& call, Mirror& mirror) {
  auto request = std::make_unique<Request>();
  Reason reason = translate(call, mirror, request->translation_);
  // tutti's communicators are alike, so what this one refuses, so would the request's own.
  if (const tutti_status status = reason == Reason::none ? request->prepare_on(mirror.comm) : TUTTI_SUCCESS;
      status != TUTTI_SUCCESS)
    reason = status == TUTTI_ERROR_SETTING ? Reason::unfit_rule : Reason::invalid;
  core.request_free(std::exchange(request->running_, nullptr));
  int code = 0;
  // Any other reason holds on all ranks. But MPI has accepted these arguments, and the others may be waiting.
  if (reason == Reason::none || reason == Reason::invalid)
    request->own_mirror_ = make_request_mirror(mirror, reason != Reason::none, code);
  if (request->own_mirror_ == nullptr) {
    count_passed(call.entry,
                 reason == Reason::none || reason == Reason::invalid ? Reason::no_mirror : reason);
    return code;
  }
  if (const tutti_status status = request->prepare_on(request->own_mirror_->comm); status != TUTTI_SUCCESS)
    return fail(call.entry, mirror.rank, request->own_mirror_, mirror.handle, status, request->why_.c_str());
  request->mirror_ = &mirror;
  request->hold_objects(mirror);
  const Handle handle = request->handle_ = pmpi.handle_in(call.request(), 0);
  const std::scoped_lock lock(request_table().mutex);
  request_table().by_handle[handle] = std::move(request);
  ++held_count;
  ++persistent_count;
  return 0;
}

void Request::begin() {
  translation_.load();
  is_active_.store(true, std::memory_order_release);
  has_ended_ = false;
  if (const tutti_status status = core.request_start(running_); status != TUTTI_SUCCESS) end(status);
}

int Request::restart() {
  if (is_active_) return raise(mirror_->handle == comm_ ? comm_ : pmpi.self, pmpi.error_request);
  begin();
  return 0;
}

void Request::end(tutti_status status) {
  has_ended_ = true;
  status_ = status;
  error_ = status == TUTTI_SUCCESS ? translation_.store() : 0;
  if (status == TUTTI_SUCCESS) return;
  why_ = core.last_error();
  translation_.redirected.clear();
}

bool Request::test() {
  int finished = 0;
  if (has_ended_) return true;
  if (const tutti_status status = core.request_test(running_, &finished);
      finished != 0 || status != TUTTI_SUCCESS)
    end(status);
  return has_ended_;
}

void Request::wait() {
  if (!has_ended_) end(core.request_wait(running_));
}

int Request::report() {
  if (status_ == TUTTI_SUCCESS && error_ == 0) [[likely]]
    return 0;
  const Handle comm = mirror_->handle == comm_ ? comm_ : 0;
  if (status_ == TUTTI_SUCCESS) return raise(comm != 0 ? comm : pmpi.self, error_);
  Mirror* const failed = is_persistent() ? own_mirror_ : comm != 0 ? mirror_ : nullptr;
  return fail(*translation_.entry, translation_.rank, failed, comm, status_, why_.c_str());
}

int Request::retire(Word place) {
  const int code = report();
  is_active_.store(false, std::memory_order_relaxed);
  if (is_persistent()) return code;
  held_count.fetch_sub(1, std::memory_order_relaxed);
  pmpi.set_handle(place, pmpi.no_request);
  if (status_ != TUTTI_SUCCESS) translation_.record.forget();
  let_objects_go();
  give_back();
  return code;
}

void Request::destroy() {
  core.request_free(running_);
  let_objects_go();
  release_request_mirror(*own_mirror_);
  const Handle handle = handle_;
  const std::scoped_lock lock(request_table().mutex);
  request_table().by_handle.erase(handle);
  --held_count;
  --persistent_count;
}

}  // namespace tutti::mpi
