#include "bench/call.hpp"

#include <cstdlib>
#include <cstring>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

using core::Operation;

constexpr std::size_t page = 4 * core::KiB;

std::size_t rounded_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

std::shared_ptr<std::byte> allocate(std::size_t bytes, bool shared) {
  if (shared) return {SharedAllocator<std::byte>().allocate(bytes), tutti_free};
  auto* memory = static_cast<std::byte*>(std::aligned_alloc(page, bytes));
  if (memory == nullptr) core::fail_system("allocate " + core::size_text(bytes));
  return {memory, std::free};
}

/// Never a multiple of the period from one round to the next, and different for each buffer.
std::uint64_t shift_of(std::uint64_t round, int buffer) {
  return round * 101 + static_cast<std::uint64_t>(buffer) * 37;
}

const std::uint64_t* counts_for(Operation operation, const std::vector<std::uint64_t>& counts) {
  return core::has_counts(operation) && !counts.empty() ? counts.data() : nullptr;
}

}  // namespace

Storage::Storage(const Workload& workload, std::uint64_t length, int ranks)
    // Padding adds less than an element for each rank.
    : stride_(rounded_up((length + ranks) * core::size_of(workload.type), core::cache_line)),
      device_(workload.placement.device) {
  const std::size_t side = rounded_up(stride_ * workload.buffers, page);
  // Messages use one side only.
  output_start_ = workload.in_place || workload.pattern != Pattern::collective ? 0 : side;
  memory_ = allocate(output_start_ + side, workload.shared);
  std::memset(memory_.get(), 0, output_start_ + side);
  if (!device_) return;
  const core::Device::Side kind = workload.placement.side;
  on_device_ = {device_->allocate(output_start_ + side, kind),
                [device = device_, kind](std::byte* memory) { device->free(memory, kind); }};
  upload(memory_.get(), output_start_ + side);
}

void Storage::copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
  if (!device_ || bytes == 0) return;
  device_->copy(to, from, bytes);
  device_->finish();
}

Call::Call(Communicator& world, const Workload& workload, Operation operation, std::uint64_t length,
           core::Rank root, Storage storage)
    : comm_(world.handle()),
      rank_(world.rank()),
      mode_(workload.mode),
      element_size_(core::size_of(workload.type)),
      shape_(shape_of(operation, length, world.rank(), world.size(), root, workload.even_counts)),
      storage_(std::move(storage)) {
  for (int buffer = 0; operation != Operation::barrier && buffer < workload.buffers; ++buffer) {
    buffers_.push_back({.send = shape_.input != 0 ? storage_.for_call(input(buffer)) : nullptr,
                        .receive = shape_.output() != 0 || operation == Operation::exscan
                                       ? storage_.for_call(output(buffer))
                                       : nullptr,
                        .count = shape_.count,
                        .send_counts = counts_for(operation, shape_.send_counts),
                        .receive_counts = counts_for(operation, shape_.receive_counts)});
  }
  call_ = {.size = sizeof call_,
           .operation = static_cast<tutti_operation>(operation),
           .type = static_cast<tutti_type>(workload.type),
           .op = static_cast<tutti_operator>(workload.op),
           .rank = root,
           .buffers = buffers_.data(),
           .buffer_count = buffers_.size()};

  // A plain call goes without options, as a program's would.
  const auto options = [&]() -> tutti_options& {
    options_.size = sizeof options_;
    call_.options = &options_;
    return options_;
  };
  if (!workload.algorithm.empty()) {
    settings_ = fmt::format("{}={}", core::name_of(operation), workload.algorithm);
    options().settings = settings_.c_str();
  }
  if (workload.placement.device) {
    options().memory = static_cast<tutti_memory>(workload.placement.memory);
    options().stream = workload.placement.device->stream();
    // Otherwise each message of a window would wait on the stream for the one before.
    options().detached = workload.pattern != Pattern::collective ? 1 : 0;
  }
  if (workload.op == core::Operator::scaled_sum) options().scale = bench_scale;
  if (workload.op == core::Operator::user) {
    options().function = xor_bytes;
    options().function_context = &element_size_;
    options().commutative = 1;
  }

  if (mode_ == CallMode::persistent) {
    tutti_request* request = nullptr;
    check(tutti_prepare(comm_, &call_, &request));
    request_ = Request(request);
  }
}

std::byte* Call::input(int buffer) const {
  return storage_.input(buffer) + (storage_.in_place() ? shape_.input_offset * element_size_ : 0);
}

std::byte* Call::output(int buffer) const {
  return storage_.output(buffer) + (storage_.in_place() ? shape_.output_offset * element_size_ : 0);
}

void Call::rewrite(Checker& checker, std::uint64_t round) {
  for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
    checker.write_input(input(buffer), shape_.input, rank_, shift_of(round, buffer));
    storage_.upload(input(buffer), shape_.input * element_size_);
  }
}

std::optional<std::string> Call::find_wrong(Checker& checker, std::uint64_t round) const {
  for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
    storage_.download(output(buffer), shape_.output() * element_size_);
    if (const auto wrong = checker.find_wrong(output(buffer), shape_, shift_of(round, buffer))) {
      return buffers_.size() == 1 ? *wrong : fmt::format("in buffer {}, {}", buffer, *wrong);
    }
  }
  return std::nullopt;
}

void Call::poison_output() {
  for (int buffer = 0; buffer < std::ssize(buffers_); ++buffer) {
    std::memset(output(buffer), 0xff, shape_.output() * element_size_);
    storage_.upload(output(buffer), shape_.output() * element_size_);
  }
}

void Call::start() {
  if (mode_ == CallMode::blocking) {
    check(tutti_run(comm_, &call_));
  } else if (mode_ == CallMode::persistent) {
    request_.start();
  } else {
    tutti_request* request = nullptr;
    check(tutti_start(comm_, &call_, &request));
    request_ = Request(request);
  }
}

void Call::finish() {
  if (mode_ != CallMode::blocking) request_.wait();
  if (mode_ == CallMode::nonblocking) request_ = {};
}

}  // namespace tutti::cli
