#include "translation.hpp"

#include <algorithm>
#include <numeric>

#include "datatypes.hpp"
#include "errors.hpp"

namespace ccl::detail {
namespace {

static_assert(std::is_same_v<size_t, uint64_t>, "the program's counts are passed on as they are");

/// In the order of `operation`.
constexpr auto operations = std::to_array<std::pair<const char*, tutti_operation>>({
    {"allgather", TUTTI_ALLGATHER},
    {"allgatherv", TUTTI_ALLGATHERV},
    {"allreduce", TUTTI_ALLREDUCE},
    {"alltoall", TUTTI_ALLTOALL},
    {"alltoallv", TUTTI_ALLTOALLV},
    {"barrier", TUTTI_BARRIER},
    {"broadcast", TUTTI_BROADCAST},
    {"recv", TUTTI_RECEIVE},
    {"reduce", TUTTI_REDUCE},
    {"reduce_scatter", TUTTI_REDUCE_SCATTER},
    {"send", TUTTI_SEND},
});
/// In the order of `reduction`.
constexpr std::array operators{TUTTI_SUM, TUTTI_PRODUCT, TUTTI_MIN, TUTTI_MAX, TUTTI_USER, TUTTI_MEAN};

void require_one_per_rank(const char* name, const char* what, size_t entries, int ranks) {
  if (std::cmp_equal(entries, ranks)) return;
  refuse(std::string(name) + ": the vector of " + what + " has " + std::to_string(entries) +
         " entries, but there are " + std::to_string(ranks) + " ranks");
}

const uint64_t* counts_of(const side& given, const char* name, const char* what, int ranks) {
  if (given.block_counts == nullptr) return nullptr;
  require_one_per_rank(name, what, given.block_counts->size(), ranks);
  return given.block_counts->data();
}

size_t bytes_in(size_t count, size_t element_size) {
  size_t bytes = 0;
  // tutti refuses the largest number.
  return __builtin_mul_overflow(count, element_size, &bytes) ? SIZE_MAX : bytes;
}

/// Describes separate buffers as blocks of one that starts with the lowest, and returns that.
void* join_buffers(const char* name, const side& given, size_t count, size_t element_size,
                   std::vector<uint64_t>& blocks) {
  const size_t ranks = given.buffer_count;
  blocks.resize(2 * ranks);
  std::memcpy(&blocks[ranks], given.data, ranks * sizeof(void*));
  uint64_t lowest = UINT64_MAX;
  for (size_t rank = 0; rank < ranks; ++rank) {
    blocks[rank] =
        bytes_in(given.block_counts != nullptr ? (*given.block_counts)[rank] : count, element_size);
    if (blocks[rank] == 0) continue;
    if (blocks[ranks + rank] == 0)
      refuse(std::string(name) + ": the buffer for rank " + std::to_string(rank) + " is null");
    lowest = std::min(lowest, blocks[ranks + rank]);
  }
  for (size_t rank = 0; rank < ranks; ++rank)
    blocks[ranks + rank] = blocks[rank] == 0 ? 0 : blocks[ranks + rank] - lowest;
  return lowest == UINT64_MAX ? nullptr : reinterpret_cast<void*>(lowest);
}

}  // namespace

Translation::Translation(operation what, const call& given, const communicator& comm, const stream& queue,
                         const operation_attr& attr)
    : name_(operations.at(static_cast<size_t>(what)).first),
      queue_(queue.native()),
      buffers_{given.send.data, const_cast<void*>(given.receive.data), given.count} {
  if (comm.handle() == nullptr) refuse(std::string(name_) + ": the communicator has been moved away");
  const Element element = element_of(given.dtype);
  call_.operation = operations[static_cast<size_t>(what)].second;
  call_.type = element.type;
  call_.rank = given.rank;
  call_.buffers = &buffers_;
  call_.buffer_count = 1;
  options_.element_size = element.size;
  if (queue_) {
    options_.memory = TUTTI_SYCL;
    options_.stream = queue_->handle();
    options_.detached = 1;
  }
  // To tutti, -1 would mean any source.
  if (what == operation::recv && given.rank < 0)
    refuse("recv: the peer is " + std::to_string(given.rank) + ", which is no rank");

  choose_operator(given.op, attr);
  if (given.receive.block_counts != nullptr || given.receive.listed)
    lay_out_blocks(given, comm.size(), element.size);
  if (!queue_) require_host_buffers(comm.get_context());
  if (call_.op == TUTTI_USER && given.count != 0) {
    custom_ = std::make_unique<CustomReduction>(name_, given, comm, attr, call_, buffers_, options_);
  } else if (buffers_.send == nullptr || buffers_.send == buffers_.receive) {
    find_in_place(comm.rank(), given.receive.listed ? 1 : element.size);
  }
  if (moves_result() && !queue_) move_result_on_completion();
  // A plain call goes without options, which is faster.
  if (call_.type == TUTTI_OPAQUE || call_.op == TUTTI_USER || front_ != nullptr || options_.stream != nullptr)
    call_.options = &options_;
}

void Translation::choose_operator(reduction op, const operation_attr& attr) {
  if (static_cast<size_t>(op) >= operators.size())
    refuse(std::string(name_) + ": there is no reduction " + std::to_string(static_cast<int>(op)));
  call_.op = operators[static_cast<size_t>(op)];
  if (op != reduction::custom) return;
  if (attr.get<allreduce_attr_id::reduction_fn>() == nullptr)
    refuse(std::string(name_) + ": a custom reduction needs the attribute reduction_fn");
  if (queue_)
    refuse<unsupported>(std::string(name_) + ": a custom reduction needs host buffers, and no SYCL stream");
  options_.commutative = 1;
  // tutti wants a function even for a call with no elements.
  options_.function = [](const void*, void*, uint64_t, void*) {};
}

void Translation::lay_out_blocks(const call& given, int ranks, size_t element_size) {
  buffers_.send_counts = counts_of(given.send, name_, "send counts", ranks);
  buffers_.receive_counts = counts_of(given.receive, name_, "receive counts", ranks);
  if (!given.receive.listed) return;

  // In bytes, since separate buffers need not be a whole number of elements apart.
  call_.type = TUTTI_UINT8;
  call_.operation = given.send.listed ? TUTTI_ALLTOALLV : TUTTI_ALLGATHERV;
  buffers_.count = bytes_in(given.count, element_size);
  require_one_per_rank(name_, "receive buffers", given.receive.buffer_count, ranks);
  buffers_.receive = join_buffers(name_, given.receive, given.count, element_size, receive_blocks_);
  buffers_.receive_counts = receive_blocks_.data();
  buffers_.receive_offsets = &receive_blocks_[ranks];
  if (!given.send.listed) return;
  require_one_per_rank(name_, "send buffers", given.send.buffer_count, ranks);
  buffers_.send = join_buffers(name_, given.send, given.count, element_size, send_blocks_);
  buffers_.send_counts = send_blocks_.data();
  buffers_.send_offsets = &send_blocks_[ranks];
}

/// oneCCL has had several ways to say "in place". tutti wants a pointer to this rank's own block.
void Translation::find_in_place(int rank, size_t element_size) {
  if (buffers_.receive == nullptr) return;
  const auto block_at = [&](uint64_t offset) {
    return static_cast<std::byte*>(buffers_.receive) + offset * element_size;
  };
  if (call_.operation == TUTTI_ALLGATHER) {
    buffers_.send = block_at(rank * buffers_.count);
  } else if (call_.operation == TUTTI_ALLGATHERV && buffers_.receive_offsets == nullptr) {
    buffers_.send = block_at(std::reduce(buffers_.receive_counts, buffers_.receive_counts + rank));
  } else if (call_.operation == TUTTI_ALLGATHERV && buffers_.send == nullptr) {
    buffers_.send = block_at(buffers_.receive_offsets[rank]);
  } else if (call_.operation == TUTTI_REDUCE_SCATTER && buffers_.send != nullptr && rank != 0) {
    front_ = std::exchange(buffers_.receive, block_at(rank * buffers_.count));
  }
}

void Translation::move_result_on_completion() {
  options_.completion_context = this;
  options_.completion = [](tutti_status status, const char* /*message*/, void* own) {
    if (status == TUTTI_SUCCESS) static_cast<const Translation*>(own)->move_result();
  };
}

void Translation::require_host_buffers(const context& scope) const {
  if (!scope.native()) return;
  for (const void* buffer : {buffers_.send, static_cast<const void*>(buffers_.receive)}) {
    if (buffer != nullptr && scope.native()->is_on_device(buffer))
      refuse(std::string(name_) + ": a buffer is on a device, so the call needs create_stream(queue)");
  }
}

void Translation::move_result() const {
  if (custom_) return custom_->unpack();
  if (front_ == nullptr) return;
  const size_t bytes = buffers_.count * options_.element_size;
  if (queue_) return queue_->copy(front_, buffers_.receive, bytes);
  std::memmove(front_, buffers_.receive, bytes);
}

}  // namespace ccl::detail
