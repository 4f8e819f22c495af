// One call of a benchmark, which is made again and again on the same buffers.
#pragma once

#include <tutti/tutti.hpp>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/checker.hpp"
#include "bench/shape.hpp"
#include "bench/workload.hpp"

namespace tutti::cli {

/// Room for an input and an output of each of the workload's buffers. In place they are the same.
/// With a device, these are the host's copies, which the checker writes and reads.
class Storage {
 public:
  Storage(const Workload& workload, std::uint64_t length, int ranks);

  [[nodiscard]] std::byte* input(int buffer) const { return memory_.get() + buffer * stride_; }
  [[nodiscard]] std::byte* output(int buffer) const { return input(buffer) + output_start_; }
  [[nodiscard]] bool in_place() const { return output_start_ == 0; }

  /// The same place, in the memory that calls use.
  [[nodiscard]] std::byte* for_call(std::byte* place) const {
    return device_ ? on_device_.get() + (place - memory_.get()) : place;
  }
  // Both wait, and do nothing without a device.
  void upload(std::byte* place, std::size_t bytes) const { copy(for_call(place), place, bytes); }
  void download(std::byte* place, std::size_t bytes) const { copy(place, for_call(place), bytes); }

 private:
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const;

  std::size_t stride_;
  std::size_t output_start_;
  std::shared_ptr<std::byte> memory_;
  std::shared_ptr<core::Device> device_;
  std::shared_ptr<std::byte> on_device_;
};

class Call {
 public:
  /// `length` is that of each buffer's whole vector; `root` is also the peer of a send or receive.
  Call(Communicator& world, const Workload& workload, core::Operation operation, std::uint64_t length,
       core::Rank root, Storage storage);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  /// The sender and the receiver of a message must give the same `round`.
  void rewrite(Checker& checker, std::uint64_t round);
  std::optional<std::string> find_wrong(Checker& checker, std::uint64_t round) const;
  /// So that the same result cannot pass twice.
  void poison_output();

  /// A blocking call is over when `start` returns.
  void start();
  void finish();

 private:
  [[nodiscard]] std::byte* input(int buffer) const;
  [[nodiscard]] std::byte* output(int buffer) const;

  tutti_comm* comm_;
  core::Rank rank_;
  CallMode mode_;
  std::size_t element_size_;
  Shape shape_;
  Storage storage_;
  std::string settings_;
  std::vector<tutti_buffers> buffers_;
  tutti_options options_{};
  tutti_call call_{};
  Request request_;
};

}  // namespace tutti::cli
