// What the Python package calls, as operators of PyTorch. So one build serves every version of Python.
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include "backend.hpp"

namespace tutti::pytorch {
namespace {

/// `holder` brings the store, rank and size, and takes the backend back.
void join_group(const c10::intrusive_ptr<c10d::ProcessGroup>& holder, std::int64_t timeout_ms,
                const std::string& settings, std::string name, c10::IntArrayRef global_ranks) {
  c10d::Backend::Options options("tutti", std::chrono::milliseconds(timeout_ms));
  options.group_name = std::move(name);
  options.global_ranks_in_group.assign(global_ranks.begin(), global_ranks.end());
  holder->setBackend(c10::kCPU, c10d::ProcessGroup::CUSTOM,
                     c10::make_intrusive<Backend>(*holder->getStore(), holder->getRank(), holder->getSize(),
                                                  options, settings));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(tutti, library) {
  library.def(
      "join(__torch__.torch.classes.c10d.ProcessGroup holder, int timeout_ms, str settings, str name, "
      "int[] global_ranks) -> ()",
      join_group);
  library.def("prepare_exit() -> ()", Group::prepare_exit);
  library.def("interrupt_futures() -> ()", Group::interrupt_futures);
  library.def("run_signal_handlers() -> ()");
}

}  // namespace tutti::pytorch
