// One operation at one size on fp32: its buffers, its inputs, its call and its right result.
#pragma once

#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

namespace versus {

enum class Operation : std::uint8_t {
  allreduce,
  reduce_scatter,
  allgather,
  alltoall,
  broadcast,
  pingpong,
  bandwidth
};
inline constexpr auto operation_names = std::to_array<std::string_view>(
    {"allreduce", "reduce_scatter", "allgather", "alltoall", "broadcast", "pingpong", "bandwidth"});

/// Where buffers start. malloc's large blocks do so 16 bytes into a page.
enum class Memory : std::uint8_t { page, like_malloc, shared };

class Vector {
 public:
  Vector(std::size_t count, Memory kind)
      : memory_(nullptr, Free{kind == Memory::shared}), first_(kind == Memory::like_malloc ? 4 : 0) {
    constexpr std::size_t page = 4096;
    const std::size_t bytes = ((first_ + count) * sizeof(float) + page - 1) / page * page;
    memory_.reset(kind == Memory::shared ? tutti::SharedAllocator<float>().allocate(bytes / sizeof(float))
                                         : static_cast<float*>(std::aligned_alloc(page, bytes)));
    if (!memory_) throw std::bad_alloc();
    std::memset(memory_.get(), 0, bytes);
  }
  [[nodiscard]] float* data() const { return memory_.get() + first_; }

 private:
  struct Free {
    bool shared;
    void operator()(float* memory) const { shared ? void(tutti_free(memory)) : std::free(memory); }
  };
  std::unique_ptr<float, Free> memory_;
  std::size_t first_;
};

class Case {
 public:
  /// `bytes` is the whole vector. It is rounded down to equal blocks of at least one element.
  Case(Operation operation, std::size_t bytes, int rank, int ranks, bool in_place, Memory memory)
      : operation_(operation),
        rank_(rank),
        ranks_(ranks),
        in_place_(operation == Operation::broadcast || (in_place && operation < Operation::pingpong)),
        block_(std::max(1, static_cast<int>(bytes / sizeof(float)) / blocks())),
        count_(block_ * blocks()),
        first_(count_, memory),
        second_(in_place_ ? 1 : count_, memory) {}

  /// Moves to the next call: new inputs, so that a stale result is wrong, and the next root.
  void rewrite() { rewrite(static_cast<int>((round_ + 1) % ranks_)); }
  void rewrite(int root) {
    ++round_;
    root_ = root;
    if ((operation_ == Operation::broadcast && rank_ != root_) || (streams() && rank_ % 2 == 1)) return;
    float* in = input();
    const int count = operation_ == Operation::allgather ? block_ : count_;
    for (int i = 0; i < count; ++i) in[i] = value(rank_, i);
  }

  template <class Library>
  void call(const Library& library) const {
    const float* in = input();
    float* out = output<Library>();
    switch (operation_) {
      case Operation::allreduce:
        return library.allreduce(in, out, count_, in_place_);
      case Operation::reduce_scatter:
        return library.reduce_scatter(in, out, block_, in_place_);
      case Operation::allgather:
        return library.allgather(in, out, block_, in_place_);
      case Operation::alltoall:
        return library.alltoall(in, out, block_, in_place_);
      case Operation::broadcast:
        return library.broadcast(out, count_, root_);
      case Operation::pingpong:
        if (rank_ % 2 == 0) library.send(in, count_, rank_ ^ 1);
        library.receive(out, count_, rank_ ^ 1);
        if (rank_ % 2 == 1) library.send(in, count_, rank_ ^ 1);
        return;
      case Operation::bandwidth:
        // As in ccl_bw: a window of messages from one buffer, each waited for, and a reply of one element.
        for (int i = 0; i < trips(); ++i)
          rank_ % 2 == 0 ? library.send(in, count_, rank_ ^ 1) : library.receive(out, count_, rank_ ^ 1);
        rank_ % 2 == 0 ? library.receive(out, 1, rank_ ^ 1) : library.send(in, 1, rank_ ^ 1);
    }
  }

  template <class Library>
  void check(std::string_view side) const {
    if (streams() && rank_ % 2 == 0) return;
    const float* out = output<Library>();
    const int count = operation_ == Operation::reduce_scatter ? block_ : count_;
    for (int i = 0; i < count; ++i) {
      if (out[i] == expected(i)) continue;
      throw std::runtime_error(std::string(side) + " gave " + std::to_string(out[i]) + " for " +
                               std::to_string(expected(i)) + " in element " + std::to_string(i) + " of " +
                               std::string(operation_names[static_cast<int>(operation_)]) + " on " +
                               std::to_string(count_ * sizeof(float)) + " bytes");
    }
  }

  /// A batch of a multiple of this many calls gives every root its turn.
  [[nodiscard]] int cycle() const { return operation_ == Operation::broadcast ? ranks_ : 1; }
  /// Times are reported for one message. A window has 64, or as many as fit into 256 MiB.
  [[nodiscard]] int trips() const {
    if (streams()) return std::clamp((64 << 20) / count_, 1, 64);
    return operation_ == Operation::pingpong ? 2 : 1;
  }

 private:
  [[nodiscard]] bool streams() const { return operation_ == Operation::bandwidth; }

  [[nodiscard]] int blocks() const {
    using enum Operation;
    return operation_ == reduce_scatter || operation_ == allgather || operation_ == alltoall ? ranks_ : 1;
  }

  [[nodiscard]] float* input() const {
    return first_.data() + (in_place_ && operation_ == Operation::allgather ? rank_ * block_ : 0);
  }

  template <class Library>
  [[nodiscard]] float* output() const {
    if (!in_place_) return second_.data();
    const bool own_block = operation_ == Operation::reduce_scatter && !Library::scatters_to_front;
    return first_.data() + (own_block ? rank_ * block_ : 0);
  }

  /// Twelve bits, so that sums are exact in any order.
  [[nodiscard]] float value(std::uint32_t rank, std::uint32_t index) const {
    return static_cast<float>(
        static_cast<int>((index * 0x9e3779b1 + rank * 0x85ebca6b + round_ * 0xc2b2ae35) >> 20));
  }

  [[nodiscard]] float sum(int index) const {
    float total = 0;
    for (int rank = 0; rank < ranks_; ++rank) total += value(rank, index);
    return total;
  }

  [[nodiscard]] float expected(int index) const {
    switch (operation_) {
      case Operation::allreduce:
        return sum(index);
      case Operation::reduce_scatter:
        return sum(rank_ * block_ + index);
      case Operation::allgather:
        return value(index / block_, index % block_);
      case Operation::alltoall:
        return value(index / block_, rank_ * block_ + index % block_);
      case Operation::broadcast:
        return value(root_, index);
      case Operation::pingpong:
      case Operation::bandwidth:
        break;
    }
    return value(rank_ ^ 1, index);
  }

  Operation operation_;
  int rank_;
  int ranks_;
  bool in_place_;
  int block_;
  int count_;
  Vector first_;
  Vector second_;
  std::uint32_t round_ = 0;
  int root_ = 0;
};

}  // namespace versus
