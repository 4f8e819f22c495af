// Every operation of the C++ interface, written once for all ways of running it. Include <tutti/tutti.hpp>.
#pragma once

#include <tutti/elements.hpp>

#include <numeric>
#include <span>
#include <string>

namespace tutti {

inline constexpr int any_source = TUTTI_ANY_SOURCE;
inline constexpr int any_tag = TUTTI_ANY_TAG;

using Counts = std::span<const std::uint64_t>;
using Received = tutti_received;

/// Everything about a call but its buffers.
struct Description {
  tutti_operation operation = TUTTI_BARRIER;
  tutti_type type = TUTTI_UINT8;
  std::size_t element_size = 1;
  Operator op{};
  int rank = 0;
  int tag = 0;
  Received* received = nullptr;

  bool operator==(const Description&) const = default;
};

/// `Mode` says what a call does: run it, start it, prepare it or collect it. It supplies `rank()`, `size()`
/// and `submit(description, buffers)`. A form with one buffer works in place.
template <class Mode>
class Operations {
 public:
  template <Input In, OutputFor<In> Out>
  auto allreduce(In&& in, Out&& out, Operator op = sum) {
    return one_to_one(describe<In>(TUTTI_ALLREDUCE, op), in, out);
  }
  template <Output Data>
  auto allreduce(Data&& data, Operator op = sum) {
    return allreduce(data, data, op);
  }

  /// Only the root's `out` is used.
  template <Input In, OutputFor<In> Out>
  auto reduce(In&& in, Out&& out, int root, Operator op = sum) {
    return one_to_one(describe<In>(TUTTI_REDUCE, op, root), in, out, mode().rank() == root);
  }
  template <Output Data>
  auto reduce(Data&& data, int root, Operator op = sum) {
    return reduce(data, data, root, op);
  }

  template <Output Data>
  auto broadcast(Data&& data, int root) {
    return one_to_one(describe<Data>(TUTTI_BROADCAST, {}, root), data, data);
  }

  template <Input In, OutputFor<In> Out>
  auto scan(In&& in, Out&& out, Operator op = sum) {
    return one_to_one(describe<In>(TUTTI_SCAN, op), in, out);
  }
  template <Output Data>
  auto scan(Data&& data, Operator op = sum) {
    return scan(data, data, op);
  }

  /// Rank 0's `out` is left alone.
  template <Input In, OutputFor<In> Out>
  auto exscan(In&& in, Out&& out, Operator op = sum) {
    return one_to_one(describe<In>(TUTTI_EXSCAN, op), in, out);
  }
  template <Output Data>
  auto exscan(Data&& data, Operator op = sum) {
    return exscan(data, data, op);
  }

  template <Input In, OutputFor<In> Out>
  auto allgather(In&& in, Out&& out) {
    expect("out", length(out), ranks() * length(in));
    return submit(describe<In>(TUTTI_ALLGATHER), in, out, length(in));
  }
  template <Output Data>
  auto allgather(Data&& data) {
    return allgather(own_block(data), data);
  }
  template <Input In, OutputFor<In> Out>
  auto allgatherv(In&& in, Out&& out, Counts counts) {
    return submit(describe<In>(TUTTI_ALLGATHERV), in, out, length(in), nullptr, packed("out", out, counts));
  }

  /// Only the root's `out` and `counts` are used.
  template <Input In, OutputFor<In> Out>
  auto gather(In&& in, Out&& out, int root) {
    if (mode().rank() == root) expect("out", length(out), ranks() * length(in));
    return submit(describe<In>(TUTTI_GATHER, {}, root), in, out, length(in));
  }
  template <Input In, OutputFor<In> Out>
  auto gatherv(In&& in, Out&& out, Counts counts, int root) {
    return submit(describe<In>(TUTTI_GATHERV, {}, root), in, out, length(in), nullptr,
                  mode().rank() == root ? packed("out", out, counts) : nullptr);
  }

  /// Only the root's `in` and `counts` are used.
  template <Input In, OutputFor<In> Out>
  auto scatter(In&& in, Out&& out, int root) {
    if (mode().rank() == root) expect("in", length(in), ranks() * length(out));
    return submit(describe<In>(TUTTI_SCATTER, {}, root), in, out, length(out));
  }
  template <Input In, OutputFor<In> Out>
  auto scatterv(In&& in, Counts counts, Out&& out, int root) {
    return submit(describe<In>(TUTTI_SCATTERV, {}, root), in, out, length(out),
                  mode().rank() == root ? packed("in", in, counts) : nullptr);
  }

  template <Input In, OutputFor<In> Out>
  auto reduce_scatter(In&& in, Out&& out, Operator op = sum) {
    expect("in", length(in), ranks() * length(out));
    return submit(describe<In>(TUTTI_REDUCE_SCATTER, op), in, out, length(out));
  }
  template <Output Data>
  auto reduce_scatter(Data&& data, Operator op = sum) {
    return reduce_scatter(data, own_block(data), op);
  }
  template <Input In, OutputFor<In> Out>
  auto reduce_scatterv(In&& in, Counts counts, Out&& out, Operator op = sum) {
    return submit(describe<In>(TUTTI_REDUCE_SCATTERV, op), in, out, length(out), packed("in", in, counts));
  }
  /// `out` holds ceil(in.size() / size()) elements, which are zero where the input has ended.
  template <Input In, OutputFor<In> Out>
  auto reduce_scatter_padded(In&& in, Out&& out, Operator op = sum) {
    expect("out", length(out), (length(in) + ranks() - 1) / ranks());
    return submit(describe<In>(TUTTI_REDUCE_SCATTER_PADDED, op), in, out, length(in));
  }

  template <Input In, OutputFor<In> Out>
  auto alltoall(In&& in, Out&& out) {
    expect("out", length(out), length(in));
    return submit(describe<In>(TUTTI_ALLTOALL), in, out, block_length("in", in));
  }
  template <Output Data>
  auto alltoall(Data&& data) {
    return alltoall(data, data);
  }
  template <Input In, OutputFor<In> Out>
  auto alltoallv(In&& in, Counts in_counts, Out&& out, Counts out_counts) {
    return submit(describe<In>(TUTTI_ALLTOALLV), in, out, 0, packed("in", in, in_counts),
                  packed("out", out, out_counts));
  }

  auto barrier() { return mode().submit(Description{}, {}); }

  template <Input In>
  auto send(In&& in, int destination, int tag = 0) {
    return submit(describe<In>(TUTTI_SEND, {}, destination, tag), in, std::span<std::byte>(), length(in));
  }
  /// The message may be shorter than `out`; `received` then tells its length, source and tag.
  template <Output Out>
  auto receive(Out&& out, int source, int tag = 0, Received* received = nullptr) {
    return submit(describe<Out>(TUTTI_RECEIVE, {}, source, tag, received), std::span<std::byte>(), out,
                  length(out));
  }

 private:
  Mode& mode() { return static_cast<Mode&>(*this); }
  std::uint64_t ranks() { return static_cast<std::uint64_t>(mode().size()); }
  static std::uint64_t length(const auto& range) { return std::ranges::size(range); }

  template <class R>
  static Description describe(tutti_operation operation, Operator op = {}, int rank = 0, int tag = 0,
                              Received* received = nullptr) {
    return {operation, type_of<element_of<R>>, sizeof(element_of<R>), op, rank, tag, received};
  }

  auto submit(const Description& description, auto&& in, auto&& out, std::uint64_t count,
              const std::uint64_t* in_counts = nullptr, const std::uint64_t* out_counts = nullptr) {
    const tutti_buffers buffers{
        std::ranges::data(in), std::ranges::data(out), count, in_counts, nullptr, out_counts, nullptr};
    return mode().submit(description, {&buffers, 1});
  }

  auto one_to_one(const Description& description, auto& in, auto& out, bool has_output = true) {
    if (has_output) expect("out", length(out), length(in));
    return submit(description, in, out, length(in));
  }

  [[noreturn]] static void refuse(const char* name, std::uint64_t found, const std::string& need) {
    throw Error(TUTTI_ERROR_ARGUMENT, std::string(name) + " has " + std::to_string(found) +
                                          " elements, but the call needs " + need);
  }

  static void expect(const char* name, std::uint64_t found, std::uint64_t needed) {
    if (found != needed) [[unlikely]]
      refuse(name, found, std::to_string(needed));
  }

  std::uint64_t block_length(const char* name, const auto& range) {
    if (length(range) % ranks() != 0) refuse(name, length(range), "a multiple of " + std::to_string(ranks()));
    return length(range) / ranks();
  }

  auto own_block(auto& data) {
    const std::uint64_t count = block_length("data", data);
    return std::span(std::ranges::data(data) + count * static_cast<std::uint64_t>(mode().rank()), count);
  }

  const std::uint64_t* packed(const char* name, const auto& range, Counts counts) {
    expect("counts", counts.size(), ranks());
    expect(name, length(range), std::reduce(counts.begin(), counts.end()));
    return counts.data();
  }
};

}  // namespace tutti
