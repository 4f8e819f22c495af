#include "job.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core.hpp"
#include "sessions.hpp"
#include "transport.hpp"

namespace tutti::mpi {
namespace {

/// It lasts as long as the process, since the program may destroy its communicators after MPI_Finalize.
struct TransportState {
  Handle comm;
  MpiTransport transport{comm};
};

/// The message of the first rank that has one; empty if none has.
std::string first_error(Handle comm, const std::string& own, int rank, int size) {
  const std::int64_t claim = own.empty() ? 0 : size - rank;
  std::int64_t first = 0;
  pmpi.Allreduce(&claim, &first, 1, pmpi.int64, pmpi.max, comm);
  if (first == 0) return {};
  using Words = std::array<std::int64_t, 128>;
  Words text{};
  Words received{};
  if (claim == first) own.copy(reinterpret_cast<char*>(text.data()), sizeof text - 1);
  pmpi.Allreduce(text.data(), received.data(), text.size(), pmpi.int64, pmpi.sum, comm);
  return "rank " + std::to_string(size - first) +
         " cannot start: " + reinterpret_cast<char*>(received.data());
}

}  // namespace

tutti_exchange exchange_on(Handle* comm) {
  return {sizeof(tutti_exchange), comm, [](void* context, const void* own, void* all, std::size_t bytes) {
            const int count = static_cast<int>(bytes);
            const Handle on = *static_cast<Handle*>(context);
            // The first blocking collective would make Open MPI build communicators for its hierarchy.
            Handle request = 0;
            Status status;
            const int code = pmpi.Iallgather(own, count, pmpi.byte, all, count, pmpi.byte, on, &request);
            return code == 0 && pmpi.Wait(&request, &status) == 0 ? 0 : -1;
          }};
}

Joined join(Handle comm, tutti_config config, bool any_thread) {
  int rank = 0;
  int size = 0;
  pmpi.Comm_rank(comm, &rank);
  pmpi.Comm_size(comm, &size);
  Handle own = private_copy(comm);
  if (own == 0) return {nullptr, TUTTI_ERROR_SYSTEM, "MPI cannot make another communicator"};

  Joined joined;
  const std::string defaults =
      "transport=shm,mpi " + std::string(config.defaults != nullptr ? config.defaults : "");
  config.defaults = defaults.c_str();
  const std::string choice = core.value_of(config, "transport");
  const bool over_mpi = choice == "auto" || choice.ends_with("mpi");
  auto state = std::make_unique<TransportState>(own);
  // Settings that are bad on one rank must not leave the others waiting.
  joined.message = first_error(own, choice.empty() ? core.last_error() : "", rank, size);
  if (joined.message.empty()) {
    const tutti_transport transport = state->transport.callbacks(any_thread);
    const tutti_exchange exchange = exchange_on(&own);
    config.transport = over_mpi ? &transport : nullptr;
    joined.status = core.join_exchange(&exchange, rank, size, &config, &joined.comm);
    if (joined.status != TUTTI_SUCCESS) joined.message = core.last_error();
  } else {
    joined.status = TUTTI_ERROR_SETTING;
  }

  joined.uses_mpi_between_hosts = over_mpi;
  joined.uses_mpi_within_hosts = choice == "mpi";
  if (joined.comm != nullptr && over_mpi && (choice == "mpi" || core.hosts(joined.comm) > 1)) {
    at_finalize(
        [](void* context) {
          auto& used = *static_cast<TransportState*>(context);
          used.transport.close();
          pmpi.Comm_free(&used.comm);
        },
        state.release());
  } else {
    pmpi.Comm_free(&own);
  }
  return joined;
}

}  // namespace tutti::mpi
