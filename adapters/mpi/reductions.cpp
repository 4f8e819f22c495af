// The calls that reduce. All start with the two buffers, the count or counts, the type and the operator.
#include <cstring>
#include <utility>

#include "checks.hpp"
#include "collectives.hpp"
#include "policy.hpp"

namespace tutti::mpi {
namespace {

/// In elements of the program's type.
struct Extents {
  std::int64_t input;
  std::int64_t output;
  bool has_empty_block = false;
};

/// Fills the mirror's counts, `width` numbers to an element. The input is negative if MPI would refuse them.
[[gnu::noinline]] Extents read_counts(const Invocation& call, Mirror& mirror, Word counts,
                                      std::int64_t width) {
  Extents extents{};
  mirror.sent.counts.resize(mirror.size);
  for (int rank = 0; rank < mirror.size; ++rank) {
    const std::int64_t count = counts == 0 ? -1 : call.count_in(counts, rank);
    if (rank == mirror.rank) extents.output = count;
    extents.has_empty_block |= count == 0;
    if (count < 0 || __builtin_add_overflow(extents.input, count, &extents.input)) return {-1};
    mirror.sent.counts[rank] = static_cast<std::uint64_t>(count) * width;
  }
  return extents;
}

/// MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
[[gnu::noinline]] tutti_status run_on_a_copy(const Invocation& call, Mirror& mirror,
                                             const tutti_call& translated, tutti_buffers& buffers) {
  const auto* input = static_cast<const std::byte*>(buffers.send);
  const std::vector copy(input, input + mirror.reduced_bytes);
  buffers.send = copy.data();
  return run(call, mirror, translated);
}

/// In place, MPI puts a rank's block at the start of the vector, and leaves the rest alone.
[[gnu::noinline]] int scatter_in_place(const Invocation& call, Mirror& mirror, const tutti_call& translated,
                                       tutti_buffers& buffers, std::size_t bytes) {
  thread_local std::vector<std::byte> block;
  if (block.size() < bytes) block = std::vector<std::byte>(bytes);
  void* start = std::exchange(buffers.receive, block.data());
  if (const tutti_status status = run(call, mirror, translated); status != TUTTI_SUCCESS)
    return fail(call, mirror, status);
  if (!mirror.ran_direct && bytes > 0) std::memcpy(start, block.data(), bytes);
  return 0;
}

/// For a reduction in which some ranks need not wait for all.
Reason why_mpi_keeps(Call kind, const Mirror& mirror, const Datatype& type, tutti_operator op,
                     const Extents& extents) {
  if (is_float(type) && mirror.leaves_floats) return Reason::summed_before;
  if (policy.is_named(kind) || (is_float(type) && policy.deterministic)) return Reason::none;
  if (extents.has_empty_block) return Reason::empty_block;
  if (kind == Call::Reduce && mirror.reduced_bytes < eager_limit) {
    if (mirror.spans_hosts) return Reason::between_hosts;
    if (policy.is_inherited(kind)) return Reason::inherited_rule;
  }
  // Where a result has one input, MPI leaves that as it is, and tutti would make it 0 or 1.
  const bool is_logical = op >= TUTTI_LOGICAL_AND && op <= TUTTI_LOGICAL_XOR;
  return kind >= Call::Scan && is_logical && type.family != Family::boolean ? Reason::arithmetic
                                                                            : Reason::none;
}

}  // namespace

int reduce(const Invocation& call, Mirror& mirror) {
  const auto [send, receive, counts, type_word, op_word, root_word] = call.first<6>();
  const Call kind = call.entry.call;
  const Datatype& type = predefined_type(type_word);
  tutti_buffers buffers{};
  tutti_call translated{sizeof translated, operation_of(kind), type.numbers, {}, 0, 0, &buffers, 1};
  if (const Reason reason = read_operator(op_word, type, translated.op); reason != Reason::none)
    return pass(call, mirror, reason);

  const std::int64_t width = type.family == Family::complex ? 2 : 1;
  Extents extents{call.count(counts), call.count(counts)};
  if (kind == Call::Reduce_scatter) {
    extents = read_counts(call, mirror, counts, width);
    buffers.send_counts = mirror.sent.counts.data();
  } else if (kind == Call::Reduce_scatter_block) {
    if (__builtin_mul_overflow(extents.output, mirror.size, &extents.input)) extents.input = -1;
  } else if (kind == Call::Reduce) {
    translated.rank = static_cast<int>(root_word);
  }
  const bool has_output = kind == Call::Reduce
                              ? mirror.rank == translated.rank
                              : kind != Call::Exscan || mirror.rank > 0 || checks.exscan_output;
  const bool in_place = send == pmpi.in_place;
  const Word input = in_place ? receive : send;
  if (extents.input == 0) return pass(call, mirror, Reason::empty);
  mirror.reduced_bytes = static_cast<std::size_t>(extents.input) * type.size;
  if (kind != Call::Allreduce && kind != Call::Reduce_scatter_block) {
    if (const Reason reason = why_mpi_keeps(kind, mirror, type, translated.op, extents);
        reason != Reason::none)
      return pass(call, mirror, reason);
  }
  if (extents.input < 0 || extents.input > INT64_MAX / 16 || translated.rank < 0 ||
      translated.rank >= mirror.size || input == 0 || input == pmpi.in_place ||
      (has_output && extents.output > 0 && (receive == 0 || receive == pmpi.in_place)) ||
      (send == receive && (has_output || kind == Call::Exscan) &&
       checks.refuses_alias(kind, extents.input)) ||
      (in_place && kind == Call::Reduce && !has_output && pmpi.abi == Abi::openmpi)) [[unlikely]]
    return pass(call, mirror, Reason::invalid);

  buffers.send = reinterpret_cast<void*>(input);
  buffers.receive = reinterpret_cast<void*>(receive);
  buffers.count = extents.output * width;
  if (in_place && mirror.rank > 0 && (kind == Call::Reduce_scatter || kind == Call::Reduce_scatter_block))
    return scatter_in_place(call, mirror, translated, buffers, extents.output * type.size);
  tutti_status status = run(call, mirror, translated);
  if (status == TUTTI_ERROR_ARGUMENT && !in_place && !mirror.ran_direct) [[unlikely]]
    status = run_on_a_copy(call, mirror, translated, buffers);
  return status == TUTTI_SUCCESS ? 0 : fail(call, mirror, status);
}

}  // namespace tutti::mpi
