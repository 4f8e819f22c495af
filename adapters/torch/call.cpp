#include "call.hpp"

#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace tutti::pytorch {
namespace {

/// Fusing copies through scratch, which for a larger entry costs more than a call of its own.
constexpr std::uint64_t most_fused_bytes = 128 << 10;

tutti_type type_for(at::ScalarType type) {
  switch (type) {
    case at::kChar:
      return TUTTI_INT8;
    case at::kByte:
      return TUTTI_UINT8;
    case at::kShort:
      return TUTTI_INT16;
    case at::kUInt16:
      return TUTTI_UINT16;
    case at::kInt:
      return TUTTI_INT32;
    case at::kUInt32:
      return TUTTI_UINT32;
    case at::kLong:
      return TUTTI_INT64;
    case at::kUInt64:
      return TUTTI_UINT64;
    case at::kHalf:
      return TUTTI_FLOAT16;
    case at::kBFloat16:
      return TUTTI_BFLOAT16;
    case at::kFloat:
      return TUTTI_FLOAT32;
    case at::kDouble:
      return TUTTI_FLOAT64;
    case at::kBool:
      return TUTTI_BOOL;
    default:
      return TUTTI_OPAQUE;
  }
}

tutti_type real_type_for(at::ScalarType type) { return type_for(c10::toRealValueType(type)); }

bool is_wide(tutti_type type) { return type > TUTTI_UINT8 && type < TUTTI_BOOL; }

std::byte* start_of(const at::Tensor& tensor) { return static_cast<std::byte*>(tensor.data_ptr()); }

std::byte* end_of(const at::Tensor& tensor) {
  std::int64_t last = 0;
  for (std::int64_t i = 0; i < tensor.dim(); ++i) last += (tensor.size(i) - 1) * tensor.stride(i);
  return start_of(tensor) + (last + 1) * tensor.element_size();
}

}  // namespace

Call::Call(c10d::OpType kind, const char* title, tutti_operation operation, std::int64_t rank, int tag)
    : kind(kind),
      title(title),
      operation(operation),
      rank_(static_cast<int>(std::clamp<std::int64_t>(rank, INT_MIN, INT_MAX))),
      tag_(tag) {
  // tutti would take -1 for any tag.
  if (tag < 0) refuse("the tag is ", tag, ", but must be at least 0");
  if (operation == TUTTI_BARRIER) steps_.emplace_back();
}

const char* Call::name() const { return std::strchr(title, ':') + 1; }

void Call::set(const std::string& name, const std::string& value) { settings_ += name + "=" + value + "\n"; }

void Call::put_on(c10::Device device) {
  if (!device.is_cpu() && !device.is_cuda())
    refuse("a tensor is on ", device, ", but tutti serves only CPU and CUDA tensors");
  if (!std::exchange(is_placed_, true)) {
    place = Place(device);
  } else if (device != place.device()) {
    refuse("the tensors must be on one device, not on ", place.device(), " and ", device);
  }
}

void Call::reduce_with(const c10d::ReduceOp& op) {
  reduces_ = true;
  if (at::globalContext().deterministicAlgorithms()) set("deterministic", "true");
  switch (op.op_) {
    case c10d::ReduceOp::SUM:
      op_ = TUTTI_SUM;
      return;
    case c10d::ReduceOp::AVG:
      op_ = TUTTI_MEAN;
      return;
    case c10d::ReduceOp::PRODUCT:
      op_ = TUTTI_PRODUCT;
      return;
    case c10d::ReduceOp::MIN:
      op_ = TUTTI_MIN;
      return;
    case c10d::ReduceOp::MAX:
      op_ = TUTTI_MAX;
      return;
    case c10d::ReduceOp::BAND:
      op_ = TUTTI_BITWISE_AND;
      return;
    case c10d::ReduceOp::BOR:
      op_ = TUTTI_BITWISE_OR;
      return;
    case c10d::ReduceOp::BXOR:
      op_ = TUTTI_BITWISE_XOR;
      return;
    case c10d::ReduceOp::PREMUL_SUM:
      break;
    default:
      refuse("ReduceOp ", static_cast<int>(op.op_), " is no operator");
  }
  const auto* factor = static_cast<const c10d::NCCLPreMulSumSupplement*>(op.supplement_.get());
  if (factor == nullptr) refuse("PREMUL_SUM has no factor");
  op_ = TUTTI_SCALED_SUM;
  scale_ = factor->tensor_factor.defined() ? factor->tensor_factor.item<double>() : factor->double_factor;
}

void Call::begin_entry(const at::Tensor& model) {
  const at::ScalarType given = model.scalar_type();
  if (!reduces_) {
    elements_ = {given, at::kByte, TUTTI_UINT8, 1, 1, real_type_for(given)};
    return;
  }
  const bool is_complex = c10::isComplexType(given);
  // tutti has no arithmetic on 8-bit floats, so they travel as fp32 and are rounded once.
  const at::ScalarType carried = c10::isFloat8Type(given) ? at::kFloat : given;
  const at::ScalarType real = is_complex ? c10::toRealValueType(carried) : carried;
  elements_ = {given, carried, type_for(real), c10::elementSize(real), is_complex ? 2U : 1U};
  if (elements_.type == TUTTI_OPAQUE) refuse("tensors of ", given, " can be moved, but not reduced");
  if (is_complex && op_ != TUTTI_SUM && op_ != TUTTI_MEAN && op_ != TUTTI_SCALED_SUM)
    refuse("complex tensors take only SUM, AVG and PREMUL_SUM");
}

void Call::admit(const at::Tensor& tensor) {
  put_on(tensor.is_cpu() ? c10::Device(c10::kCPU) : tensor.device());
  if (tensor.layout() != at::kStrided || tensor.is_nested())
    refuse("a tensor is sparse or nested, but must be dense; only all_reduce takes sparse COO tensors");
  if (tensor.has_storage()) storages_.push_back(tensor.storage());
  if (tensor.scalar_type() == elements_.given) return;
  if (reduces_)
    refuse("the tensors must have one dtype, not ", elements_.given, " and ", tensor.scalar_type());
  const tutti_type content = real_type_for(tensor.scalar_type());
  if (!is_wide(elements_.content)) {
    elements_.given = tensor.scalar_type();
    elements_.content = content;
  } else if (is_wide(content) && content != elements_.content) {
    TORCH_WARN_ONCE("tutti: ", name(), ": this rank gives both ", elements_.given, " and ",
                    tensor.scalar_type(), ". The bytes are moved as they are, and no value is converted");
  }
}

bool Call::is_multiple(const at::Tensor& whole, const at::Tensor& part, int times) const {
  return reduces_ ? whole.numel() == part.numel() * times
                  : whole.numel() * whole.element_size() == part.numel() * part.element_size() * times;
}

bool Call::is_usable(const at::Tensor& tensor) const {
  // Blocks are addressed in whole elements, so they must be aligned alike.
  return (tensor.is_contiguous() || suits_a_layout(tensor)) && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && (!reduces_ || elements_.carried == elements_.given) &&
         reinterpret_cast<std::uintptr_t>(tensor.data_ptr()) % elements_.size == 0;
}

/// Such as some columns of a matrix. PyTorch is better at transposing, and ranks must agree on what is fused.
bool Call::suits_a_layout(const at::Tensor& tensor) const {
  if (!tensor.is_cpu() || has_lists_ || operation >= TUTTI_SEND || tensor.nbytes() <= most_fused_bytes)
    return false;
  std::int64_t span = 1;
  for (std::int64_t i = tensor.dim() - 1; i >= 0; --i) {
    if (tensor.size(i) > 1 && tensor.stride(i) < span) return false;
    span += (tensor.size(i) - 1) * tensor.stride(i);
  }
  return true;
}

bool Call::is_written(const at::Tensor& tensor) const {
  if (tensor.numel() == 0 || written_.empty()) return false;
  const auto after = written_.lower_bound(end_of(tensor));
  return after != written_.begin() && std::prev(after)->second > start_of(tensor);
}

at::Tensor Call::stage(const at::Tensor& tensor, bool with_values) const {
  const c10::InferenceMode without_autograd;
  const at::ScalarType type = reduces_ ? elements_.carried : tensor.scalar_type();
  at::Tensor copy = at::empty_like(tensor, tensor.options().dtype(type), at::MemoryFormat::Contiguous);
  if (with_values) copy.copy_(tensor);
  return copy;
}

Side Call::side_of(const at::Tensor& tensor) {
  Side side{start_of(tensor), reduces_ ? tensor.numel() * elements_.per_value : tensor.nbytes()};
  if (!tensor.is_contiguous()) {
    side.layout = layouts_
                      .emplace_back(tutti::BufferLayout::of_array(tensor.element_size(), tensor.sizes(),
                                                                  tensor.strides()))
                      .handle();
  }
  return side;
}

Side Call::place_output(const at::Tensor& tensor, bool with_values) {
  admit(tensor);
  results.push_back(tensor);
  if (is_usable(tensor) && !is_written(tensor)) {
    if (tensor.numel() > 0) written_.emplace(start_of(tensor), end_of(tensor));
    return side_of(tensor);
  }
  staged_outputs_.push_back({tensor.detach(), stage(tensor, with_values)});
  return side_of(staged_outputs_.back().copy);
}

Side Call::read(const at::Tensor& tensor, bool in_place) {
  admit(tensor);
  inputs.push_back(tensor);
  // The caller has seen only where a contiguous tensor would lie.
  in_place &= tensor.is_contiguous() && layouts_.empty();
  if (is_usable(tensor) && (in_place || !is_written(tensor))) return side_of(tensor);
  return side_of(staged_inputs_.emplace_back(stage(tensor, true)));
}

Side Call::place_blocks(at::TensorList blocks, int ranks, auto&& place_block) {
  if (std::ssize(blocks) != ranks)
    refuse("the list has ", blocks.size(), " tensors, but the group has ", ranks, " ranks");
  expect_lists();
  std::vector<std::uint64_t>& counts = arrays_.emplace_front();
  std::vector<std::uint64_t>& offsets = arrays_.emplace_front();
  std::uintptr_t lowest = UINTPTR_MAX;
  std::uint64_t total = 0;
  for (const at::Tensor& block : blocks) {
    const Side side = place_block(block);
    counts.push_back(side.count);
    offsets.push_back(reinterpret_cast<std::uintptr_t>(side.data));
    if (side.count > 0) lowest = std::min<std::uintptr_t>(lowest, offsets.back());
    total += side.count;
  }
  // Offsets from the lowest block reach every tensor where it lies, so a list needs no flat copy.
  for (int rank = 0; rank < ranks; ++rank)
    offsets[rank] = counts[rank] > 0 ? (offsets[rank] - lowest) / elements_.size : 0;
  return {total > 0 ? reinterpret_cast<std::byte*>(lowest) : nullptr, total, counts.data(), offsets.data()};
}

Side Call::write_blocks(at::TensorList blocks, int ranks) {
  return place_blocks(blocks, ranks, [&](const at::Tensor& block) { return write(block); });
}

Side Call::read_blocks(at::TensorList blocks, int ranks) {
  return place_blocks(blocks, ranks, [&](const at::Tensor& block) { return read(block); });
}

Side Call::cut(Side side, const at::Tensor& tensor, c10::IntArrayRef lengths, int ranks) {
  const std::int64_t rows = tensor.dim() == 0 ? 1 : tensor.size(0);
  if (lengths.empty() && rows % ranks != 0)
    refuse("a tensor's first dimension is ", rows, ", which ", ranks, " ranks cannot share equally");
  if (!lengths.empty() && std::ssize(lengths) != ranks)
    refuse("there are ", lengths.size(), " split sizes, but the group has ", ranks, " ranks");
  std::vector<std::uint64_t>& counts = arrays_.emplace_front();
  std::int64_t left = rows;
  for (int rank = 0; rank < ranks; ++rank) {
    const std::int64_t length = lengths.empty() ? rows / ranks : lengths[rank];
    if (length < 0 || length > left || (rank == ranks - 1 && length != left))
      refuse("the split sizes ", lengths, " do not divide a first dimension of ", rows);
    left -= length;
    counts.push_back(rows == 0 ? 0 : side.count / rows * length);
  }
  side.counts = counts.data();
  return side;
}

void Call::end_entry(Side send, Side receive, std::uint64_t count) {
  const bool is_small = std::max(send.count, receive.count) * elements_.size <= most_fused_bytes;
  auto* step = std::ranges::find_if(steps_, [&](const Step& other) {
    return is_small && other.is_open && other.elements.carried == elements_.carried;
  });
  if (step == steps_.end()) step = &steps_.emplace_back(Step{elements_, {}, is_small});
  step->send_layout = send.layout;
  step->receive_layout = receive.layout;
  step->buffers.push_back(
      {send.data, receive.data, count, send.counts, send.offsets, receive.counts, receive.offsets});
}

tutti_call Call::describe(std::size_t step, tutti_options& options, tutti_received& received) const {
  const Step& own = steps_[step];
  options.size = sizeof options;
  options.settings = settings_.empty() ? nullptr : settings_.c_str();
  options.scale = scale_;
  options.content = own.elements.content;
  // As with Gloo, the timeout of a send runs while someone waits for it.
  options.stands_by = 1;
  options.send_layouts = own.send_layout != nullptr ? &own.send_layout : nullptr;
  options.receive_layouts = own.receive_layout != nullptr ? &own.receive_layout : nullptr;
  place.describe(options);
  return {sizeof(tutti_call), operation,          own.elements.type, op_,     rank_, tag_,
          own.buffers.data(), own.buffers.size(), &received,         &options};
}

void Call::conclude(bool succeeded) {
  const std::vector<Staged> staged = std::exchange(staged_outputs_, {});
  staged_inputs_.clear();
  storages_.clear();
  inputs.clear();
  if (!succeeded || staged.empty()) return;
  // This mode may write to any tensor, whichever mode made it and whether or not it needs a gradient.
  const c10::InferenceMode without_autograd;
  const c10::OptionalStreamGuard aside = place.step_aside();
  for (const Staged& output : staged) output.tensor.copy_(output.copy);
  // Before the copies go back to the allocator, which knows nothing of this stream.
  place.finish();
}

}  // namespace tutti::pytorch
