// Each operation on dense tensors, as a Call.
#include "backend.hpp"

namespace tutti::pytorch {
namespace {

using c10d::OpType;

template <class Item>
const Item& only(const Call& call, const std::vector<Item>& items) {
  if (items.size() != 1) call.refuse("a rank gives one tensor or list, not ", items.size());
  return items.front();
}

void check_pairs(const Call& call, std::size_t outputs, std::size_t inputs) {
  if (outputs != inputs) call.refuse("there are ", outputs, " outputs for ", inputs, " inputs");
}

/// Such as "3 x Float".
std::string amount_of(const at::Tensor& tensor) {
  return c10::str(tensor.numel(), " x ", tensor.scalar_type());
}

/// `whole` holds a block like `block` for each rank. True if `block` is this rank's own part of it.
bool check_blocks(const Call& call, const at::Tensor& whole, const at::Tensor& block, int rank, int ranks) {
  if (!call.is_multiple(whole, block, ranks)) {
    call.refuse("one tensor must hold the other's ", amount_of(block), " for each of ", ranks,
                " ranks, but holds ", amount_of(whole));
  }
  return whole.has_storage() && block.is_alias_of(whole) &&
         (block.storage_offset() - rank * block.numel()) * block.element_size() ==
             whole.storage_offset() * whole.element_size();
}

void check_own_block(const Call& call, at::TensorList blocks, const at::Tensor& own, int rank) {
  if (!call.is_multiple(blocks[rank], own)) {
    call.refuse("rank ", rank, " has a tensor of ", amount_of(own), ", but its entry in the list has ",
                amount_of(blocks[rank]));
  }
}

/// For allgather, and for gather, where only the root has `blocks`.
void collect(Call& call, std::optional<at::TensorList> blocks, const at::Tensor& own, int rank, int ranks) {
  call.begin_entry(own);
  const Side receive = blocks ? call.write_blocks(*blocks, ranks) : Side();
  if (blocks) check_own_block(call, *blocks, own, rank);
  const Side send = call.read(own, blocks && own.is_same((*blocks)[rank]));
  call.end_entry(send, receive, send.count);
}

/// For reduce_scatter, and for scatter, where only the root has `blocks`.
void spread(Call& call, const at::Tensor& own, std::optional<at::TensorList> blocks, int rank, int ranks) {
  call.begin_entry(own);
  if (blocks) call.expect_lists();
  const Side receive = call.write(own);
  const Side send = blocks ? call.read_blocks(*blocks, ranks) : Side();
  if (blocks) check_own_block(call, *blocks, own, rank);
  call.end_entry(send, receive, receive.count);
}

std::optional<at::TensorList> list_of_root(const Call& call, const Lists& lists, bool is_root) {
  return is_root ? std::optional<at::TensorList>(only(call, lists)) : std::nullopt;
}

/// For a call on one tensor, which this rank only reads or also changes.
void add_tensor(Call& call, const at::Tensor& tensor, bool changes) {
  call.begin_entry(tensor);
  const Side side = changes ? call.update(tensor) : call.read(tensor);
  if (!changes) call.results.push_back(tensor);
  call.end_entry(side, side, side.count);
}

/// Only one that the program has named, so that a job on the CPU never starts CUDA.
std::optional<c10::Device> gpu_of_barrier(const c10d::BarrierOptions& options,
                                          std::optional<c10::Device> bound) {
  if (!options.device_ids.empty() && c10::impl::hasDeviceGuardImpl(c10::kCUDA) &&
      options.device_ids.front() < c10::impl::getDeviceGuardImpl(c10::kCUDA)->deviceCount())
    return c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(options.device_ids.front()));
  return bound && bound->is_cuda() ? bound : std::nullopt;
}

}  // namespace

WorkPtr Backend::submit(Call& call, const auto& options) {
  if constexpr (requires { options.config; }) {
    if (options.config) {
      for (const auto& entry : *options.config) {
        const c10::IValue& value = entry.value();
        call.set(entry.key(), value.isString() ? value.toStringRef() : c10::str(value));
      }
    }
  }
  return submit(call, options.timeout, !options.asyncOp);
}

WorkPtr Backend::allreduce_each(Call call, at::TensorList tensors, const c10d::AllreduceOptions& options) {
  call.reduce_with(options.reduceOp);
  for (const at::Tensor& tensor : tensors) add_tensor(call, tensor, true);
  return submit(call, options);
}

WorkPtr Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  Call call(OpType::ALLREDUCE, "tutti:all_reduce", TUTTI_ALLREDUCE);
  if (only(call, tensors).is_sparse()) return allreduce_sparse(tensors, options);
  return allreduce_each(std::move(call), tensors, options);
}

WorkPtr Backend::allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  return allreduce_each({OpType::ALLREDUCE_COALESCED, "tutti:all_reduce", TUTTI_ALLREDUCE}, tensors, options);
}

WorkPtr Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  Call call(OpType::REDUCE, "tutti:reduce", TUTTI_REDUCE, options.rootRank);
  call.reduce_with(options.reduceOp);
  add_tensor(call, only(call, tensors), options.rootRank == getRank());
  return submit(call, options);
}

WorkPtr Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  Call call(OpType::BROADCAST, "tutti:broadcast", TUTTI_BROADCAST, options.rootRank);
  add_tensor(call, only(call, tensors), options.rootRank != getRank());
  return submit(call, options);
}

WorkPtr Backend::allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  Call call(OpType::ALLGATHER, "tutti:all_gather", TUTTI_ALLGATHERV);
  collect(call, only(call, outputs), only(call, inputs), getRank(), getSize());
  return submit(call, options);
}

WorkPtr Backend::allgather_coalesced(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  Call call(OpType::ALLGATHER_COALESCED, "tutti:all_gather", TUTTI_ALLGATHERV);
  for (const Tensors& of_rank : outputs) check_pairs(call, of_rank.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensors blocks;
    for (const Tensors& of_rank : outputs) blocks.push_back(of_rank[i]);
    collect(call, blocks, inputs[i], getRank(), getSize());
  }
  return submit(call, options);
}

WorkPtr Backend::allgather_each(Call call, at::TensorList outputs, at::TensorList inputs,
                                const c10d::AllgatherOptions& options) {
  check_pairs(call, outputs.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool in_place = check_blocks(call, outputs[i], inputs[i], getRank(), getSize());
    call.begin_entry(inputs[i]);
    const Side receive = call.write(outputs[i]);
    const Side send = call.read(inputs[i], in_place);
    call.end_entry(send, receive, send.count);
  }
  return submit(call, options);
}

WorkPtr Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                 const c10d::AllgatherOptions& options) {
  return allgather_each({OpType::_ALLGATHER_BASE, "tutti:all_gather", TUTTI_ALLGATHER}, output, input,
                        options);
}

WorkPtr Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::AllgatherOptions& options) {
  return allgather_each({OpType::COALESCED, "tutti:all_gather", TUTTI_ALLGATHER}, outputs, inputs, options);
}

WorkPtr Backend::reduce_scatter(Tensors& outputs, Lists& inputs, const c10d::ReduceScatterOptions& options) {
  Call call(OpType::REDUCE_SCATTER, "tutti:reduce_scatter", TUTTI_REDUCE_SCATTERV);
  call.reduce_with(options.reduceOp);
  spread(call, only(call, outputs), only(call, inputs), getRank(), getSize());
  return submit(call, options);
}

WorkPtr Backend::reduce_scatter_each(Call call, at::TensorList outputs, at::TensorList inputs,
                                     const c10d::ReduceScatterOptions& options) {
  call.reduce_with(options.reduceOp);
  check_pairs(call, outputs.size(), inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool in_place = check_blocks(call, inputs[i], outputs[i], getRank(), getSize());
    call.begin_entry(outputs[i]);
    const Side receive = call.write(outputs[i]);
    call.end_entry(call.read(inputs[i], in_place), receive, receive.count);
  }
  return submit(call, options);
}

WorkPtr Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                      const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each({OpType::_REDUCE_SCATTER_BASE, "tutti:reduce_scatter", TUTTI_REDUCE_SCATTER},
                             output, input, options);
}

WorkPtr Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::ReduceScatterOptions& options) {
  return reduce_scatter_each({OpType::COALESCED, "tutti:reduce_scatter", TUTTI_REDUCE_SCATTER}, outputs,
                             inputs, options);
}

WorkPtr Backend::gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  Call call(OpType::GATHER, "tutti:gather", TUTTI_GATHERV, options.rootRank);
  collect(call, list_of_root(call, outputs, options.rootRank == getRank()), only(call, inputs), getRank(),
          getSize());
  return submit(call, options);
}

WorkPtr Backend::gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& options) {
  Call call(OpType::GATHER, "tutti:gather", TUTTI_GATHER, options.rootRank);
  const bool is_root = options.rootRank == getRank();
  const bool in_place = is_root && check_blocks(call, output, input, getRank(), getSize());
  call.begin_entry(input);
  const Side receive = is_root ? call.write(output) : Side();
  const Side send = call.read(input, in_place);
  call.end_entry(send, receive, send.count);
  return submit(call, options);
}

WorkPtr Backend::scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) {
  Call call(OpType::SCATTER, "tutti:scatter", TUTTI_SCATTERV, options.rootRank);
  spread(call, only(call, outputs), list_of_root(call, inputs, options.rootRank == getRank()), getRank(),
         getSize());
  return submit(call, options);
}

WorkPtr Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  Call call(OpType::ALLTOALL, "tutti:all_to_all", TUTTI_ALLTOALLV);
  if (inputs.empty()) call.refuse("the list of inputs is empty");
  call.begin_entry(inputs.front());
  const Side receive = call.write_blocks(outputs, getSize());
  call.end_entry(call.read_blocks(inputs, getSize()), receive, 0);
  return submit(call, options);
}

WorkPtr Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                               std::vector<std::int64_t>& output_lengths,
                               std::vector<std::int64_t>& input_lengths,
                               const c10d::AllToAllOptions& options) {
  const bool is_even = output_lengths.empty() && input_lengths.empty();
  Call call(OpType::ALLTOALL_BASE, "tutti:all_to_all", is_even ? TUTTI_ALLTOALL : TUTTI_ALLTOALLV);
  if (is_even && !call.is_multiple(output, input))
    call.refuse("the input has ", amount_of(input), ", but the output ", amount_of(output));
  call.begin_entry(input);
  const Side receive = call.cut(call.write(output), output, output_lengths, getSize());
  const Side send =
      call.cut(call.read(input, is_even && input.is_same(output)), input, input_lengths, getSize());
  call.end_entry(send, receive, send.count / getSize());
  return submit(call, options);
}

WorkPtr Backend::barrier(const c10d::BarrierOptions& options) {
  Call call(OpType::BARRIER, "tutti:barrier", TUTTI_BARRIER);
  // Like NCCL's, it comes after the current stream's work.
  if (const auto gpu = gpu_of_barrier(options, getBoundDeviceId())) call.put_on(*gpu);
  return submit(call, options);
}

// Any call of tutti that times out names all the ranks that are late.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool /*wait_all_ranks*/) {
  Call call(OpType::BARRIER, "tutti:monitored_barrier", TUTTI_BARRIER);
  // To tutti, zero means no limit.
  const auto timeout = options.timeout.count() == 0 ? std::chrono::milliseconds(1) : options.timeout;
  submit(call, timeout, true);
}

WorkPtr Backend::send(Tensors& tensors, int destination, int tag) {
  Call call(OpType::SEND, "tutti:send", TUTTI_SEND, destination, tag);
  add_tensor(call, only(call, tensors), false);
  return submit(call, c10d::kUnsetTimeout, false);
}

WorkPtr Backend::receive(Call call, const Tensors& tensors) {
  add_tensor(call, only(call, tensors), true);
  return submit(call, c10d::kUnsetTimeout, false);
}

WorkPtr Backend::recv(Tensors& tensors, int source, int tag) {
  if (source < 0) fail("recv: the source is ", source, ", but must be a rank");
  return receive({OpType::RECV, "tutti:recv", TUTTI_RECEIVE, source, tag}, tensors);
}

WorkPtr Backend::recvAnysource(Tensors& tensors, int tag) {
  return receive({OpType::RECVANYSOURCE, "tutti:recvAnySource", TUTTI_RECEIVE, TUTTI_ANY_SOURCE, tag},
                 tensors);
}

}  // namespace tutti::pytorch
