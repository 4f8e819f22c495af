// The MPI functions that XLA's CPU collectives call, on tutti. They may run on any of XLA's threads.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <complex>
#include <cstdio>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <tutti/tutti.hpp>

#include "abi.hpp"

namespace tutti::jax {
namespace {

/// One of XLA's groups of devices. XLA ignores a failed split, so the first call on the group reports it.
struct Group {
  std::shared_ptr<tutti_comm> comm;
  std::string error;
};

tutti_comm* world = nullptr;
/// The calls so far that every process makes equally often in a computation.
std::atomic<std::int64_t> collectives = 0;
thread_local std::string last_error;

tutti_comm* comm_of(Handle handle) {
  if (handle == world_handle) return world;
  const Group& group = *reinterpret_cast<Group*>(handle);
  if (!group.comm) throw Error(TUTTI_ERROR_MISMATCH, group.error);
  return group.comm.get();
}

int guarded(auto&& work) noexcept {
  try {
    work();
    return success;
  } catch (const std::exception& error) {
    last_error = std::string("tutti: ") + error.what();
    return failure;
  }
}

/// XLA cuts its counts to an int unchecked, and this undoes that for up to 2^32 - 1 elements.
std::uint64_t count_of(int count) { return static_cast<unsigned>(count); }

/// XLA gets a large output fresh from the kernel, and its page faults would take six times as long as the
/// collective. All of it is written, so huge pages waste nothing.
void map_pages(void* output, std::size_t bytes) {
  constexpr std::uintptr_t huge_page = 2 << 20;
  if (bytes < 2 * huge_page) return;
  const auto start = reinterpret_cast<std::uintptr_t>(output);
  const std::uintptr_t first = (start + huge_page - 1) / huge_page * huge_page;
  madvise(reinterpret_cast<void*>(first), (start + bytes - first) / huge_page * huge_page, MADV_HUGEPAGE);
  // MADV_POPULATE_WRITE, which older headers lack. It saves the faults of the small pages at both ends.
  constexpr int populate = 23;
  const std::uintptr_t into_page = start % getpagesize();
  madvise(reinterpret_cast<void*>(start - into_page), into_page + bytes, populate);
}

template <class Real>
void multiply(const void* left, void* right, std::uint64_t count, void* /*context*/) {
  const auto* factors = static_cast<const std::complex<Real>*>(left);
  auto* products = static_cast<std::complex<Real>*>(right);
  std::transform(factors, factors + count, products, products, std::multiplies());
}

int run(tutti_operation operation, const void* send, void* receive, int count, Handle type, Handle op,
        Handle comm) {
  ++collectives;
  tutti_buffers buffers{send, receive, count_of(count)};
  tutti_call call{sizeof call,
                  operation,
                  static_cast<tutti_type>(type & ~complex_bit),
                  static_cast<tutti_operator>(op),
                  0,
                  0,
                  &buffers,
                  1};
  tutti_options options{.size = sizeof options};
  if ((type & complex_bit) != 0 && op == TUTTI_PRODUCT) {
    const bool is_single = call.type == TUTTI_FLOAT32;
    options.function = is_single ? multiply<float> : multiply<double>;
    options.element_size = bytes_of(type);
    call.type = TUTTI_OPAQUE;
    call.op = TUTTI_USER;
    call.options = &options;
  } else if ((type & complex_bit) != 0) {
    buffers.count *= 2;
  }
  return guarded([&] {
    const std::size_t blocks = operation == TUTTI_ALLGATHER ? tutti_size(comm_of(comm)) : 1;
    map_pages(receive, blocks * count_of(count) * bytes_of(type));
    check(tutti_run(comm_of(comm), &call));
  });
}

using Message = std::unique_ptr<tutti_request, decltype(&tutti_request_free)>;

/// XLA's messages are bytes.
Message start(tutti_operation operation, const void* send, void* receive, int bytes, int rank, int tag,
              Handle comm) {
  if (receive != nullptr) map_pages(receive, count_of(bytes));
  const tutti_buffers buffers{send, receive, count_of(bytes)};
  const tutti_call call{sizeof call, operation, TUTTI_UINT8, TUTTI_SUM, rank, tag, &buffers, 1};
  tutti_request* request = nullptr;
  check(tutti_start(comm_of(comm), &call, &request));
  return {request, tutti_request_free};
}

constexpr const char* rule_of_groups =
    "under tutti, a collective's groups of devices must all be new or all have been used before";

/// A process skips the split for a group that it has used before. If only some do, the others meet a later
/// split of theirs, and both would get wrong members.
void check_same_collective() {
  const std::int64_t own = collectives;
  std::array bounds{own, -own};
  // tutti then names the ranks that it is waiting for, but cannot know why they might never come.
  std::promise<void> ended;
  const std::jthread explainer([end = ended.get_future()] {
    if (end.wait_for(std::chrono::seconds(10)) == std::future_status::timeout)
      std::fprintf(stderr, "tutti: JAX is waiting to form a group. If this never ends: %s\n", rule_of_groups);
  });
  const tutti_status status =
      tutti_allreduce(world, bounds.data(), bounds.data(), bounds.size(), TUTTI_INT64, TUTTI_MAX);
  ended.set_value();
  if (status == TUTTI_ERROR_TIMEOUT)
    throw Error(status, std::string(rule_of_groups) + ", and " + tutti_last_error());
  check(status);
  if (bounds[0] == -bounds[1]) return;
  const std::string reason =
      std::string("processes are forming the groups of different collectives: ") + rule_of_groups;
  tutti_abort(world, reason.c_str());
  throw Error(TUTTI_ERROR_MISMATCH, reason);
}

}  // namespace
}  // namespace tutti::jax

using namespace tutti::jax;

#pragma GCC visibility push(default)
extern "C" {

/// For tutti.jax, which keeps the communicator alive.
void tutti_jax_serve(tutti_comm* comm) { world = comm; }

int tutti_jax_unused_function() {
  last_error = "tutti: this version of XLA calls an MPI function that tutti does not offer";
  return failure;
}

int MPIABI_Init_thread(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  *provided = required;
  return success;
}

int MPIABI_Finalize() { return success; }

/// XLA calls from the threads of its pool, and gives up if this says so.
int MPIABI_Is_thread_main(int* is_main) {
  *is_main = 1;
  return success;
}

int MPIABI_Error_string(int /*code*/, char* text, int* length) {
  *length = std::min(std::snprintf(text, most_error_bytes, "%s", last_error.c_str()), most_error_bytes - 1);
  return success;
}

int MPIABI_Comm_rank(Handle comm, int* rank) {
  *rank = 0;
  return guarded([&] { *rank = tutti_rank(comm_of(comm)); });
}

int MPIABI_Comm_size(Handle comm, int* size) {
  *size = tutti_size(world);
  return guarded([&] { *size = tutti_size(comm_of(comm)); });
}

int MPIABI_Comm_split(Handle comm, int color, int key, Handle* part) {
  auto* const group = new Group;
  *part = reinterpret_cast<Handle>(group);
  try {
    check_same_collective();
    tutti_comm* made = nullptr;
    tutti::check(tutti_split(comm_of(comm), color, key, nullptr, &made));
    group->comm.reset(made, tutti_destroy);
    return success;
  } catch (const std::exception& error) {
    group->error = error.what();
    return failure;
  }
}

int MPIABI_Comm_free(const Handle* comm) {
  delete reinterpret_cast<Group*>(*comm);
  return success;
}

int MPIABI_Allreduce(const void* send, void* receive, int count, Handle type, Handle op, Handle comm) {
  return run(TUTTI_ALLREDUCE, send, receive, count, type, op, comm);
}

int MPIABI_Allgather(const void* send, int count, Handle type, void* receive, int /*receive_count*/,
                     Handle /*receive_type*/, Handle comm) {
  return run(TUTTI_ALLGATHER, send, receive, count, type, TUTTI_SUM, comm);
}

/// XLA's counts are all equal.
int MPIABI_Reduce_scatter(const void* send, void* receive, const int* counts, Handle type, Handle op,
                          Handle comm) {
  return run(TUTTI_REDUCE_SCATTER, send, receive, counts[0], type, op, comm);
}

int MPIABI_Isend(const void* data, int count, Handle /*type*/, int rank, int tag, Handle comm,
                 Handle* request) {
  return guarded([&] {
    *request = reinterpret_cast<Handle>(start(TUTTI_SEND, data, nullptr, count, rank, tag, comm).release());
  });
}

int MPIABI_Irecv(void* data, int count, Handle /*type*/, int rank, int tag, Handle comm, Handle* request) {
  return guarded([&] {
    *request =
        reinterpret_cast<Handle>(start(TUTTI_RECEIVE, nullptr, data, count, rank, tag, comm).release());
  });
}

int MPIABI_Wait(const Handle* request, void* /*status*/) {
  const Message message(reinterpret_cast<tutti_request*>(*request), tutti_request_free);
  return guarded([&] { tutti::check(tutti_request_wait(message.get())); });
}

int MPIABI_Sendrecv(const void* send, int send_count, Handle /*send_type*/, int destination, int send_tag,
                    void* receive, int receive_count, Handle /*receive_type*/, int source, int receive_tag,
                    Handle comm, void* /*status*/) {
  ++collectives;
  return guarded([&] {
    const Message incoming = start(TUTTI_RECEIVE, nullptr, receive, receive_count, source, receive_tag, comm);
    tutti::check(tutti_send(comm_of(comm), send, count_of(send_count), TUTTI_UINT8, destination, send_tag));
    tutti::check(tutti_request_wait(incoming.get()));
  });
}
}
#pragma GCC visibility pop
