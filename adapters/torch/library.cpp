// What the Python package calls, as operators of PyTorch. So one build serves every version of Python.
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "backend.hpp"

namespace tutti::pytorch {
namespace {

/// `holder` brings the store, rank and size, and takes the backend back. Only torch.distributed's own groups
/// have a `name`.
void join_group(const c10::intrusive_ptr<c10d::ProcessGroup>& holder, std::int64_t timeout_ms,
                const std::string& settings, const std::optional<std::string>& name,
                c10::IntArrayRef global_ranks, bool is_reconfigurable,
                const std::optional<c10::intrusive_ptr<c10d::ProcessGroup>>& replaced) {
  c10d::Backend::Options options("tutti", std::chrono::milliseconds(timeout_ms));
  options.group_name = name.value_or("from a store");
  options.global_ranks_in_group.assign(global_ranks.begin(), global_ranks.end());
  Backend::Origin origin{holder->getStore(), holder->getRank(), holder->getSize(), !name, is_reconfigurable};
  if (replaced) {
    origin.replaced = dynamic_cast<Backend*>((*replaced)->getBackend(c10::kCPU).get());
    if (origin.replaced == nullptr) fail("the group to replace is not one of tutti's");
  }
  holder->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM,
                     c10::make_intrusive<Backend>(origin, options, settings));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tutti, library) {
  library.def(
      "join(__torch__.torch.classes.c10d.ProcessGroup holder, int timeout_ms, str settings, str? name, "
      "int[] global_ranks, bool is_reconfigurable, __torch__.torch.classes.c10d.ProcessGroup? replaced) -> "
      "()",
      join_group);
  library.def("prepare_exit() -> ()", Group::prepare_exit);
  library.def("interrupt_futures() -> ()", Group::interrupt_futures);
  library.def("run_signal_handlers() -> ()");
}

}  // namespace tutti::pytorch
