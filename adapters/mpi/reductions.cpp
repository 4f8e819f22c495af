// The calls that reduce. All start with the two buffers, the count or counts, the type and the operator.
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

struct Reduction {
  Operator op;
  Extents extents{};
  int root = 0;
  Word input = 0;
  Word output = 0;
  bool has_result = false;
  std::uint64_t bytes = 0;  ///< Of the input.
};

/// A complex number is two of tutti's.
std::int64_t numbers_in(const Datatype& type, const Operator& op) {
  return type.family == Family::complex && op.function == nullptr ? 2 : 1;
}

constexpr bool scatters(Call kind) {
  return kind == Call::Reduce_scatter || kind == Call::Reduce_scatter_block;
}

/// The input is negative if MPI would refuse the counts.
[[gnu::noinline]] Extents read_counts(const Invocation& call, const Mirror& mirror) {
  Extents extents{};
  for (int rank = 0; rank < mirror.size; ++rank) {
    const std::int64_t count = call.words[2] == 0 ? -1 : call.count_in(call.words[2], rank);
    if (rank == mirror.rank) extents.output = count;
    extents.has_empty_block |= count == 0;
    if (count < 0 || __builtin_add_overflow(extents.input, count, &extents.input)) return {-1};
  }
  return extents;
}

/// For a reduction in which some ranks need not wait for all.
Reason why_mpi_keeps(Call kind, const Mirror& mirror, const Datatype& type, const Reduction& reduction) {
  const bool rounds = is_float(type) || reduction.op.programs != 0;
  if (rounds && mirror.leaves_floats) return Reason::summed_before;
  if (policy.is_named(kind) || (rounds && policy.deterministic)) return Reason::none;
  if (reduction.extents.has_empty_block) return Reason::empty_block;
  if (kind == Call::Reduce && is_small(reduction.bytes)) {
    if (mirror.spans_hosts) return Reason::between_hosts;
    if (policy.is_inherited(kind)) return Reason::inherited_rule;
  }
  // Where a result has one input, MPI leaves that as it is, and tutti would make it 0 or 1.
  const bool is_logical = reduction.op.op >= TUTTI_LOGICAL_AND && reduction.op.op <= TUTTI_LOGICAL_XOR;
  return kind >= Call::Scan && is_logical && type.family != Family::boolean ? Reason::arithmetic
                                                                            : Reason::none;
}

Reason read_reduction(const Invocation& call, const Mirror& mirror, const Datatype& type, Reduction& found) {
  const auto [send, receive, count, type_word, op_word, root_word] = call.first<6>();
  const Call kind = call.entry.call;
  if (const Reason reason = read_operator(op_word, type, found.op); reason != Reason::none) return reason;

  Extents& extents = found.extents = {call.count(count), call.count(count)};
  if (kind == Call::Reduce_scatter) {
    extents = read_counts(call, mirror);
  } else if (kind == Call::Reduce_scatter_block) {
    if (__builtin_mul_overflow(extents.output, mirror.size, &extents.input)) extents.input = -1;
  } else if (kind == Call::Reduce) {
    found.root = static_cast<int>(root_word);
  }
  found.has_result =
      kind == Call::Reduce ? mirror.rank == found.root : kind != Call::Exscan || mirror.rank > 0;
  const bool has_output = found.has_result || (kind == Call::Exscan && checks.exscan_output);
  const bool in_place = send == pmpi.in_place;
  found.input = in_place ? receive : send;
  found.output = receive;
  if (extents.input == 0 || type.size == 0) return Reason::empty;
  const bool overflows =
      __builtin_mul_overflow(extents.input, type.size, &found.bytes) || found.bytes > INT64_MAX;
  const bool waits = kind == Call::Allreduce || kind == Call::Reduce_scatter_block;
  if (const Reason reason = waits ? Reason::none : why_mpi_keeps(kind, mirror, type, found);
      reason != Reason::none)
    return reason;
  const auto is_no_buffer = [&](Word address) {
    return address + type.start == 0 || address == pmpi.in_place;
  };
  if (overflows || found.root < 0 || found.root >= mirror.size || is_no_buffer(found.input) ||
      (has_output && extents.output > 0 && is_no_buffer(receive)) ||
      (send == receive && (has_output || kind == Call::Exscan) &&
       checks.refuses_alias(kind, extents.input)) ||
      (in_place && kind == Call::Reduce && !has_output && pmpi.vendor == Vendor::openmpi)) [[unlikely]]
    return Reason::invalid;
  return Reason::none;
}

}  // namespace

Reason translate_reduction(const Invocation& call, const Mirror& mirror, Translation& translation) {
  constexpr std::int64_t largest_element = 1 << 20;
  // MPI may cut a vector anywhere, but MPIs leave a short one whole, and some operators depend on that.
  constexpr std::uint64_t longest_whole = 16 << 10;
  const Call kind = call.entry.call;
  const bool is_programs = is_programs_operator(call.words[4]);
  const Datatype type = is_programs ? datatype_of(call.words[3]) : predefined_type(call.words[3]);
  Reduction reduction;
  if (const Reason reason = read_reduction(call, mirror, type, reduction); reason != Reason::none)
    return reason;
  const bool rounds = is_float(type) || is_programs;
  if (rounds && mirror.leaves_floats && call.entry.style == Style::nonblocking) return Reason::summed_before;
  if (type.size > largest_element) return Reason::large_element;
  if (reduction.op.function != nullptr && !(rounds && policy.deterministic) &&
      is_as_fast_in_mpi(kind, mirror, reduction.bytes))
    return Reason::no_gain;

  const auto [input, output, has_empty_block] = reduction.extents;
  const std::int64_t numbers = numbers_in(type, reduction.op);
  translation.op = reduction.op;
  translation.width = is_programs && !scatters(kind) && reduction.bytes <= longest_whole ? input : 1;
  translation.call.type = reduction.op.function != nullptr ? TUTTI_OPAQUE : type.numbers;
  translation.call.op = reduction.op.op;
  translation.call.rank = reduction.root;
  translation.buffers.count = output * numbers / translation.width;
  translation.agreed_bytes = reduction.bytes;
  if (kind == Call::Reduce_scatter) {
    translation.record.add_array(call.words[2], call.count_size() * mirror.size);
    translation.reduced_counts.resize(mirror.size);
    for (int rank = 0; rank < mirror.size; ++rank)
      translation.reduced_counts[rank] = call.count_in(call.words[2], rank) * numbers;
    translation.buffers.send_counts = translation.reduced_counts.data();
  }
  translation.send.set(region_of(reduction.input, input, type));
  if (reduction.has_result) translation.receive.set(region_of(reduction.output, output, type));
  // In place, MPI puts a rank's block at the start of the vector, and leaves the rest alone.
  translation.copies_output = scatters(kind) && mirror.rank > 0 && reduction.input == reduction.output;
  if (type.is_derived) translation.derived_types.push_back(type.handle);
  return Reason::none;
}

int reduce(const Invocation& call, Mirror& mirror) {
  const Call kind = call.entry.call;
  const Datatype& type = predefined_type(call.words[3]);
  Reduction reduction;
  if (kind == Call::Reduce_scatter || mirror.blocking.record.matches(call) ||
      read_reduction(call, mirror, type, reduction) != Reason::none || reduction.op.function != nullptr ||
      (scatters(kind) && reduction.input == reduction.output)) [[unlikely]]
    return run_in_general(call, mirror);

  mirror.blocking.reduced_bytes = reduction.bytes;
  const tutti_buffers buffers{
      reinterpret_cast<void*>(reduction.input), reinterpret_cast<void*>(reduction.output),
      static_cast<std::uint64_t>(reduction.extents.output * numbers_in(type, reduction.op))};
  const tutti_status status = run(call, mirror,
                                  {sizeof(tutti_call), operation_of(kind), type.numbers, reduction.op.op,
                                   reduction.root, 0, &buffers, 1});
  if (status == TUTTI_SUCCESS) [[likely]]
    return 0;
  return status == TUTTI_ERROR_ARGUMENT && !mirror.blocking.ran_direct ? run_in_general(call, mirror)
                                                                       : fail(call, mirror, status);
}

}  // namespace tutti::mpi
