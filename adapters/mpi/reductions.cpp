// The calls that reduce. All start with the two buffers, the count or counts, the type and the operator.
#include <cstring>

#include "collectives.hpp"

namespace tutti::mpi {
namespace {

/// In elements of the program's type.
struct Extents {
  std::int64_t input;
  std::int64_t output;
  std::int64_t own_start;  ///< Of this rank's block in the input.
};

/// Fills the twin's counts, `width` numbers to an element. The input is negative if MPI would refuse them.
[[gnu::noinline]] Extents read_counts(const Invocation& call, Twin& twin, Word counts, std::int64_t width) {
  Extents extents{};
  twin.sent.counts.resize(twin.size);
  for (int rank = 0; rank < twin.size; ++rank) {
    const std::int64_t count = counts == 0 ? -1 : call.count_in(counts, rank);
    if (rank == twin.rank) {
      extents.output = count;
      extents.own_start = extents.input;
    }
    if (count < 0 || __builtin_add_overflow(extents.input, count, &extents.input)) return {-1};
    twin.sent.counts[rank] = static_cast<std::uint64_t>(count) * width;
  }
  return extents;
}

/// MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
[[gnu::noinline]] tutti_status run_on_a_copy(const Invocation& call, Twin& twin, const tutti_call& translated,
                                             tutti_buffers& buffers) {
  const auto* input = static_cast<const std::byte*>(buffers.send);
  const std::vector copy(input, input + twin.reduced_bytes);
  buffers.send = copy.data();
  return run(call, twin, translated);
}

}  // namespace

int reduce(const Invocation& call, Twin& twin) {
  const auto [send, receive, counts, type_word, op_word, root_word] = call.first<6>();
  const Call kind = call.entry.call;
  const Datatype& type = predefined_type(type_word);
  tutti_buffers buffers{};
  tutti_call translated{sizeof translated, operation_of(kind), type.numbers, {}, 0, 0, &buffers, 1};
  if (const Reason reason = read_operator(op_word, type, translated.op); reason != Reason::none)
    return pass(call, reason);

  const std::int64_t width = type.family == Family::complex ? 2 : 1;
  Extents extents{call.count(counts), call.count(counts), 0};
  if (kind == Call::Reduce_scatter) {
    extents = read_counts(call, twin, counts, width);
    buffers.send_counts = twin.sent.counts.data();
  } else if (kind == Call::Reduce_scatter_block) {
    if (__builtin_mul_overflow(extents.output, twin.size, &extents.input)) extents.input = -1;
    if (extents.input > 0) extents.own_start = extents.output * twin.rank;
  } else if (kind == Call::Reduce) {
    translated.rank = static_cast<int>(root_word);
  }
  const bool has_output =
      kind == Call::Reduce ? twin.rank == translated.rank : kind != Call::Exscan || twin.rank > 0;
  const bool in_place = send == beneath.in_place;
  const Word input = in_place ? receive : send;
  if (extents.input == 0) return pass(call, Reason::empty);
  if (extents.input < 0 || extents.input > INT64_MAX / 16 || translated.rank < 0 ||
      translated.rank >= twin.size || input == 0 || input == beneath.in_place ||
      (has_output && extents.output > 0 && (receive == 0 || receive == beneath.in_place))) [[unlikely]]
    return pass(call, Reason::invalid);

  twin.reduced_bytes = extents.input * type.size;
  buffers.send = reinterpret_cast<void*>(input);
  buffers.receive = reinterpret_cast<void*>(in_place ? receive + extents.own_start * type.size : receive);
  buffers.count = extents.output * width;
  tutti_status status = run(call, twin, translated);
  if (status == TUTTI_ERROR_ARGUMENT && !in_place) [[unlikely]]
    status = run_on_a_copy(call, twin, translated, buffers);
  if (status != TUTTI_SUCCESS) [[unlikely]]
    return fail(call, twin, status);
  // In place, MPI wants the block at the start of the vector.
  if (in_place && extents.own_start > 0 && !twin.ran_direct)
    std::memmove(reinterpret_cast<void*>(receive), buffers.receive, extents.output * type.size);
  return twin.direct_code;
}

}  // namespace tutti::mpi
