#include "refusals.hpp"

#include "core.hpp"
#include "first_calls.hpp"
#include "operations.hpp"

namespace tutti::mpi {
namespace {

bool is_scan(tutti_operation operation) { return operation == TUTTI_SCAN || operation == TUTTI_EXSCAN; }

/// Whether the rank sends nothing in such a call, so that the others can finish it alone.
bool only_receives(const Mirror& mirror, tutti_operation operation, int root) {
  if (is_scan(operation)) return mirror.rank == mirror.size - 1;
  const bool inwards = operation == TUTTI_GATHER || operation == TUTTI_GATHERV || operation == TUTTI_REDUCE;
  return (root == mirror.rank) == inwards;
}

/// Takes part in the call that the others have made, and throws its data away.
void take_part(Mirror& mirror, const Refusal& refusal, tutti_call call, std::uint64_t count) {
  const bool has_counts = call.operation == TUTTI_GATHERV || call.operation == TUTTI_SCATTERV;
  // Blocks of any other count are redirected, but empty ones are not sent at all.
  if (has_counts) count = refusal.has_data[mirror.rank];
  const std::size_t bytes = count * size_of(call.type) * (call.operation == TUTTI_GATHER ? mirror.size : 1);
  std::vector<std::byte> scratch(bytes + mirror.size);
  const std::vector<std::byte> zeros(call.rank == mirror.rank || is_scan(call.operation) ? bytes + 1 : 0);
  const tutti_buffers buffers{
      .send = zeros.data(),
      .receive = scratch.data(),
      .count = count,
      .receive_counts = call.operation == TUTTI_GATHERV ? refusal.has_data.data() : nullptr};
  call.buffers = &buffers;
  call.buffer_count = 1;
  mirror.blocking.current = nullptr;
  mirror.blocking.ran_direct = false;
  if (core.run(mirror.comm, &call) == TUTTI_SUCCESS && mirror.first_calls_left[call.operation] != 0)
    repeat_in_mpi(mirror, call);
  mirror.blocking.redirected.clear();
}

void note_refusal(const Invocation& call, Mirror& mirror) {
  const Call kind = call.entry.call;
  const tutti_operation operation = operation_of(kind);
  const bool has_root = (kind >= Call::Bcast && kind <= Call::Scatterv) || kind == Call::Reduce;
  // Between hosts only a rank in a call answers, and MPI keeps the calls that a sender can finish alone.
  if ((!has_root && !is_scan(operation)) || mirror.spans_hosts) return;
  // It comes just before the communicator.
  int root = has_root ? static_cast<int>(call.words[call.entry.counts.size() - 2]) : 0;
  if (root >= mirror.size) root = -1;
  // Without a root, nothing says that a gatherv's counts may be read.
  if (root < 0 ? kind == Call::Gatherv : !only_receives(mirror, operation, root)) return;

  const int sender = root >= 0 && root != mirror.rank ? root : (mirror.rank + 1) % mirror.size;
  Refusal refusal{operation, root, sender, std::vector<std::uint64_t>(mirror.size, 1)};
  if (kind == Call::Scatterv && call.count(call.words[5]) == 0) refusal.has_data[mirror.rank] = 0;
  for (int rank = 0; kind == Call::Gatherv && call.words[4] != 0 && rank < mirror.size; ++rank)
    refusal.has_data[rank] = call.count_in(call.words[4], rank) != 0 ? 1 : 0;
  const Refusal* last = mirror.refusals.empty() ? nullptr : &mirror.refusals.back();
  if (last == nullptr || last->operation != refusal.operation || last->root != root ||
      last->has_data != refusal.has_data)
    mirror.refusals.push_back(std::move(refusal));
  ++mirror.refusals.back().times;
}

}  // namespace

[[gnu::noinline]] int pass(const Invocation& call, Mirror& mirror, Reason reason) {
  const int code = pass(call, reason);
  // MPICH returns success once a handler of the program's has run.
  if (code != 0 || reason == Reason::invalid) note_refusal(call, mirror);
  return code;
}

[[gnu::cold]] void catch_up(Mirror& mirror, const tutti_call& next) {
  for (; !mirror.refusals.empty(); mirror.refusals.erase(mirror.refusals.begin())) {
    Refusal& refusal = mirror.refusals.front();
    const auto is_like_it = [&](const tutti_call& call) {
      return call.operation == refusal.operation &&
             (refusal.root < 0 ? only_receives(mirror, call.operation, call.rank)
                               : call.rank == refusal.root);
    };
    // As in MPI, it gets whatever was sent first.
    if (is_like_it(next)) return;
    for (; refusal.times > 0; --refusal.times) {
      tutti_call theirs{sizeof theirs};
      std::uint64_t count = 0;
      if (core.peek(mirror.comm, refusal.sender, &theirs, &count) != TUTTI_SUCCESS || !is_like_it(theirs))
        break;
      take_part(mirror, refusal, theirs, count);
    }
  }
}

}  // namespace tutti::mpi
