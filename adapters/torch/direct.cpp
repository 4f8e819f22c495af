// A sum for serving frameworks. It skips torch.distributed's Python, and torch.compile can trace it.
#include <ATen/record_function.h>
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "backend.hpp"

namespace tutti::pytorch {

// Without a work, a token's sum takes a fifth less time.
bool Backend::try_sum(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  const bool is_plain = (type == at::kBFloat16 || type == at::kHalf || type == at::kFloat) &&
                        tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
                        tensor.is_contiguous() && !tensor.is_neg() && !tensor._is_zerotensor();
  const bool needs_settings =
      options_->timeout != first_timeout_ || at::globalContext().deterministicAlgorithms();
  if (!is_plain || needs_settings || !is_configured_ || coalesced_ || at::hasCallbacks()) return false;
  // Another thread may part the tensor from its memory meanwhile.
  const c10::Storage held = tensor.storage();  // NOLINT(performance-unnecessary-copy-initialization)
  return group_->try_sum(tensor.data_ptr(), tensor.numel(),
                         type == at::kFloat  ? TUTTI_FLOAT32
                         : type == at::kHalf ? TUTTI_FLOAT16
                                             : TUTTI_BFLOAT16);
}

namespace {

void sum_in_group(const at::Tensor& tensor, const std::string& group_name) {
  const auto backend = c10d::resolve_process_group(group_name)->getBackend(tensor.device().type());
  if (auto* own = dynamic_cast<Backend*>(backend.get()); own != nullptr && own->try_sum(tensor)) return;
  std::vector<at::Tensor> tensors{tensor};
  c10d::AllreduceOptions options;
  options.asyncOp = false;
  // Other backends may return no work for a blocking call.
  if (const auto work = backend->allreduce(tensors, options)) work->wait();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tutti, library) {
  const char* const name = "all_reduce_";
  library.def("all_reduce_(Tensor(a!) tensor, str group_name) -> ()");
  library.impl(name, torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, sum_in_group));
  library.impl(name, torch::dispatch(c10::DispatchKey::Meta, [](const at::Tensor&, const std::string&) {}));
  library.impl(name, torch::dispatch(c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough()));
}

}  // namespace tutti::pytorch
