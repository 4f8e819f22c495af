// The C interface: calls and requests.
#include "api/request_cache.hpp"

using namespace tutti::core;

namespace {

/// False after a shadow, which leaves the call still to be run.
bool run_candidate(Communicator& own, const tutti_call& call, Request& request) {
  const tutti_candidate& candidate = own.dispatcher().candidate;
  const bool shadows = request.candidates_turn == Request::Turn::shadow;
  const tutti_status status = (shadows ? candidate.shadow : candidate.run)(candidate.comm_context, &call);
  if (request.candidates_turn != Request::Turn::plain) {
    if (status != TUTTI_SUCCESS) own.note_refusal();
    own.engine().resume(own.state(), request);
  }
  if (status == TUTTI_SUCCESS) return !shadows;
  const Error error(
      static_cast<Status>(std::clamp<int>(status, TUTTI_ERROR_ARGUMENT, TUTTI_ERROR_FORKED)),
      fmt::format("the candidate {} failed on rank {}", own.dispatcher().candidate_name, own.rank()));
  if (error.status() >= Status::mismatch) own.engine().abort(own.state(), error);
  throw Error(error);
}

/// Like `guarded`, for work that gives a request's outcome.
tutti_status with_outcome(auto&& work) noexcept {
  tutti_status outcome = TUTTI_SUCCESS;
  const tutti_status status = guarded([&] { outcome = work(); });
  return status != TUTTI_SUCCESS ? status : outcome;
}

tutti_status run(tutti_comm* comm, const tutti_call* call) {
  return with_outcome([&] {
    Communicator& own = *required(comm, "comm").communicator;
    ProgressEngine& engine = own.engine();
    const Versioned given(call, "call");
    own.state().members().hints().prefetch(static_cast<Operation>(enum_value((*given).operation)),
                                           (*given).rank);
    const RequestCache::Borrowed borrowed = RequestCache::take(own, *given, true);
    UserRequest& request = *borrowed;
    if (request.call.device != nullptr) [[unlikely]]
      request.order = {request.record_stream()};
    do {
      engine.run(own.state(), request);
    } while (request.candidates_turn != Request::Turn::none && !run_candidate(own, *given, request));
    return request.outcome();
  });
}

tutti_status run_one(tutti_comm* comm, tutti_operation operation, const void* send, void* receive,
                     uint64_t count, tutti_type type, tutti_operator op = TUTTI_SUM, int rank = 0,
                     int tag = 0, tutti_received* received = nullptr) {
  const tutti_buffers buffers{send, receive, count};
  const tutti_call call{sizeof call, operation, type, op, rank, tag, &buffers, 1, received, nullptr};
  return run(comm, &call);
}

}  // namespace

tutti_status tutti_run(tutti_comm* comm, const tutti_call* call) { return run(comm, call); }

tutti_status tutti_prepare(tutti_comm* comm, const tutti_call* call, tutti_request** request) {
  return guarded([&] {
    required(request, "request") = nullptr;
    Communicator& own = *required(comm, "comm").communicator;
    static_cast<void>(own.engine());
    RequestCache::Borrowed made = RequestCache::take(own, *Versioned(call, "call"), false);
    if (own.dispatcher().candidate.run != nullptr) made->call.binder->check_rule(made->call.shape);
    made->communicator = comm->communicator;
    *request = made.release();
  });
}

tutti_status tutti_start(tutti_comm* comm, const tutti_call* call, tutti_request** request) {
  tutti_status status = tutti_prepare(comm, call, request);
  if (status != TUTTI_SUCCESS) return status;
  status = tutti_request_start(*request);
  if (status != TUTTI_SUCCESS) tutti_request_free(std::exchange(*request, nullptr));
  return status;
}

tutti_status tutti_request_start(tutti_request* request) {
  return guarded([&] {
    const Communicator& own = *required(request, "request").communicator;
    ProgressEngine& engine = own.engine();
    const Shape& shape = request->call.shape;
    own.state().members().hints().prefetch(shape.operation,
                                           is_collective(shape.operation) ? shape.root : request->call.peer);
    // Afterwards the request may be gone: another thread can free it once its callback has run.
    const std::shared_ptr<Communicator> kept = request->has_callback ? request->communicator : nullptr;
    if (!request->started) request->started = true;
    bool waits = !request->has_callback && request->call.binder->settings().synchronous &&
                 !request->call.mpi_semantics.adds_no_waits && is_collective(shape.operation);
    StreamOrder order;
    if (request->call.device != nullptr) [[unlikely]] {
      order = request->take_place_in_stream();
      waits |= !request->detached && !order.later_work;
    }
    if (!engine.start(own.state(), *request, std::move(order)))
      fail(Status::argument, "request is still running");
    if (waits) engine.wait(own.state(), *request);
  });
}

tutti_status tutti_request_attach(tutti_request* request) {
  return guarded([&] {
    ProgressEngine& engine = required(request, "request").communicator->engine();
    if (request->call.device == nullptr) return;
    std::unique_ptr<StreamHold> stream_hold = request->hold_stream();
    stream_hold ? engine.attach(*request, std::move(stream_hold))
                : engine.wait(request->communicator->state(), *request);
  });
}

tutti_status tutti_request_test(tutti_request* request, int* finished) {
  return with_outcome([&] {
    required(finished, "finished") = 0;
    *finished = required(request, "request").communicator->engine().test(*request) ? 1 : 0;
    return *finished != 0 ? request->outcome() : TUTTI_SUCCESS;
  });
}

tutti_status tutti_request_wait(tutti_request* request) {
  return with_outcome([&] {
    const Communicator& own = *required(request, "request").communicator;
    own.engine().wait(own.state(), *request);
    return request->outcome();
  });
}

tutti_status tutti_request_free(tutti_request* request) {
  return guarded([&] {
    if (request == nullptr || request->communicator->is_inherited()) return;
    request->communicator->engine().wait(request->communicator->state(), *request, true);
    request->warn_of_untold_error();
    RequestCache::give_back(request);
  });
}

tutti_status tutti_allreduce(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                             tutti_type type, tutti_operator op) {
  return run_one(comm, TUTTI_ALLREDUCE, send, receive, count, type, op);
}

tutti_status tutti_reduce(tutti_comm* comm, const void* send, void* receive, uint64_t count, tutti_type type,
                          tutti_operator op, int root) {
  return run_one(comm, TUTTI_REDUCE, send, receive, count, type, op, root);
}

tutti_status tutti_broadcast(tutti_comm* comm, void* data, uint64_t count, tutti_type type, int root) {
  return run_one(comm, TUTTI_BROADCAST, data, data, count, type, TUTTI_SUM, root);
}

tutti_status tutti_allgather(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                             tutti_type type) {
  return run_one(comm, TUTTI_ALLGATHER, send, receive, count, type);
}

tutti_status tutti_reduce_scatter(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                                  tutti_type type, tutti_operator op) {
  return run_one(comm, TUTTI_REDUCE_SCATTER, send, receive, count, type, op);
}

tutti_status tutti_alltoall(tutti_comm* comm, const void* send, void* receive, uint64_t count,
                            tutti_type type) {
  return run_one(comm, TUTTI_ALLTOALL, send, receive, count, type);
}

tutti_status tutti_gather(tutti_comm* comm, const void* send, void* receive, uint64_t count, tutti_type type,
                          int root) {
  return run_one(comm, TUTTI_GATHER, send, receive, count, type, TUTTI_SUM, root);
}

tutti_status tutti_scatter(tutti_comm* comm, const void* send, void* receive, uint64_t count, tutti_type type,
                           int root) {
  return run_one(comm, TUTTI_SCATTER, send, receive, count, type, TUTTI_SUM, root);
}

tutti_status tutti_scan(tutti_comm* comm, const void* send, void* receive, uint64_t count, tutti_type type,
                        tutti_operator op) {
  return run_one(comm, TUTTI_SCAN, send, receive, count, type, op);
}

tutti_status tutti_exscan(tutti_comm* comm, const void* send, void* receive, uint64_t count, tutti_type type,
                          tutti_operator op) {
  return run_one(comm, TUTTI_EXSCAN, send, receive, count, type, op);
}

tutti_status tutti_barrier(tutti_comm* comm) {
  return run_one(comm, TUTTI_BARRIER, nullptr, nullptr, 0, TUTTI_UINT8);
}

tutti_status tutti_send(tutti_comm* comm, const void* data, uint64_t count, tutti_type type, int destination,
                        int tag) {
  return run_one(comm, TUTTI_SEND, data, nullptr, count, type, TUTTI_SUM, destination, tag);
}

tutti_status tutti_receive(tutti_comm* comm, void* data, uint64_t count, tutti_type type, int source, int tag,
                           tutti_received* received) {
  return run_one(comm, TUTTI_RECEIVE, nullptr, data, count, type, TUTTI_SUM, source, tag, received);
}
