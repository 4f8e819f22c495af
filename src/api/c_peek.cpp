// The C interface: looking at another rank's next collective.
#include "api/boundary.hpp"
#include "runtime/communicator.hpp"

using namespace tutti::core;

tutti_status tutti_peek(tutti_comm* comm, int rank, tutti_call* call, uint64_t* count) {
  return guarded([&] {
    const Communicator& own = *required(comm, "comm").communicator;
    required(count, "count") = 0;
    if (required(call, "call").size < offsetof(tutti_call, tag))
      fail(Status::argument, "call.size is {}, but must be sizeof the struct", call->size);
    if (rank < 0 || rank >= own.size() || rank == own.rank()) {
      fail(Status::argument, "rank is {}, but must be from 0 to {}, and not the caller's", rank,
           own.size() - 1);
    }
    const std::optional<Signature> next = own.engine().peek(own.state(), rank);
    if (!next) fail(Status::unsupported, "rank {} has forgotten that call, or is peeking itself", rank);
    call->operation = static_cast<tutti_operation>(next->operation());
    call->type = static_cast<tutti_type>(next->type());
    call->op = reduces(next->operation()) ? static_cast<tutti_operator>(next->op()) : TUTTI_SUM;
    call->rank = next->root();
    *count = next->count();
  });
}
