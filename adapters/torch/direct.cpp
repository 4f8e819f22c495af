// A sum for serving frameworks. It skips torch.distributed's Python, and torch.compile can trace it.
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

namespace tutti::pytorch {
namespace {

void sum_in_group(const at::Tensor& tensor, const std::string& group_name) {
  const auto backend = c10d::resolve_process_group(group_name)->getBackend(tensor.device().type());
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
