// tutti as a c10d backend. backend.cpp and reconfiguring.cpp have the group's life, and operations.cpp what
// it communicates.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <unordered_set>

#include "group.hpp"

namespace tutti::pytorch {

using Lists = std::vector<Tensors>;
using WorkPtr = c10::intrusive_ptr<c10d::Work>;

class Backend final : public c10d::Backend {
 public:
  struct Origin {
    c10::intrusive_ptr<c10d::Store> store;
    int rank;
    int size;
    /// It is none of torch.distributed's groups, so it has no global ranks.
    bool stands_alone = false;
    /// It meets nobody before the first `reconfigure`.
    bool is_reconfigurable = false;
    Backend* replaced = nullptr;
  };

  /// `options` gives the timeout, and the group's name and global ranks for errors.
  Backend(const Origin& origin, const Options& options, std::string settings);
  Backend(std::shared_ptr<Group> group, int size, const Options& options, std::string settings);

  const std::string getBackendName() const override { return "tutti"; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override { options_->timeout = timeout; }
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return group_->collectives(); }
  c10d::ErrorType getError() override;
  void abort() override { current_group()->communicator.abort("the process group was aborted"); }
  void shutdown() override { group_->shut_down(); }

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store>& store,
                                          const std::vector<int>& ranks,
                                          const c10::intrusive_ptr<Options>& options) override;
  c10::intrusive_ptr<c10d::Backend> merge(const c10::intrusive_ptr<c10d::Store>& store,
                                          const c10::intrusive_ptr<Options>& options, const int& rank,
                                          const int& size) override;

  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                           const c10::intrusive_ptr<Options>& options) override;

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return is_reconfigurable(); }
  c10d::ReconfigureHandle get_reconfigure_handle() const override;
  WorkPtr reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  bool supportsTensorAlloc(c10::DeviceIndex /*index*/) override { return true; }
  at::Tensor allocateTensor(long size, at::TensorOptions options) override;
  std::shared_ptr<c10::Allocator> getMemAllocator() override;

  /// For direct.cpp. False, with nothing done, unless the tensor and the group are as plain as a server's.
  bool try_sum(const at::Tensor& tensor);

  void startCoalescing() override;
  WorkPtr endCoalescing() override;

  // Where an operation has two names, the older one is the one that every supported version calls.
  WorkPtr allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) override;
  WorkPtr allreduce_coalesced(Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) override;
  WorkPtr reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  WorkPtr broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) override;
  WorkPtr allgather(Lists& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_coalesced(Lists& outputs, Tensors& inputs,
                              const c10d::AllgatherOptions& options) override;
  WorkPtr _allgather_base(at::Tensor& output, at::Tensor& input,
                          const c10d::AllgatherOptions& options) override;
  WorkPtr allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::AllgatherOptions& options) override;
  WorkPtr reduce_scatter(Tensors& outputs, Lists& inputs, const c10d::ReduceScatterOptions& options) override;
  WorkPtr _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                               const c10d::ReduceScatterOptions& options) override;
  WorkPtr reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                          const c10d::ReduceScatterOptions& options) override;
  WorkPtr gather(Lists& outputs, Tensors& inputs, const c10d::GatherOptions& options) override;
  // NOLINTNEXTLINE(*-override): older versions lack it.
  WorkPtr gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& options);
  WorkPtr scatter(Tensors& outputs, Lists& inputs, const c10d::ScatterOptions& options) override;
  WorkPtr alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) override;
  WorkPtr alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& output_lengths,
                        std::vector<std::int64_t>& input_lengths,
                        const c10d::AllToAllOptions& options) override;
  WorkPtr barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options, bool wait_all_ranks) override;
  WorkPtr send(Tensors& tensors, int destination, int tag) override;
  WorkPtr recv(Tensors& tensors, int source, int tag) override;
  WorkPtr recvAnysource(Tensors& tensors, int tag) override;

 private:
  struct Made {
    c10::weak_intrusive_ptr<c10d::Store> store;
    c10::weak_intrusive_ptr<c10d::Backend> backend;
  };

  static std::string timeout_text(std::chrono::milliseconds timeout);
  [[nodiscard]] std::string settings_with_timeout(const Options& options) const;
  [[nodiscard]] bool is_reconfigurable() const { return !handle_.empty(); }
  /// For what other threads may do during a `reconfigure`.
  std::shared_ptr<Group> current_group() {
    const std::scoped_lock lock(replacing_);
    return group_;
  }

  /// `options` is any of c10d's structs for one operation.
  WorkPtr submit(Call& call, const auto& options);
  WorkPtr submit(Call& call, std::chrono::milliseconds timeout, bool blocking);
  WorkPtr allreduce_each(Call call, at::TensorList tensors, const c10d::AllreduceOptions& options);
  WorkPtr allgather_each(Call call, at::TensorList outputs, at::TensorList inputs,
                         const c10d::AllgatherOptions& options);
  WorkPtr reduce_scatter_each(Call call, at::TensorList outputs, at::TensorList inputs,
                              const c10d::ReduceScatterOptions& options);
  WorkPtr receive(Call call, const Tensors& tensors);

  const std::string settings_;
  const std::string label_;
  std::chrono::milliseconds first_timeout_;  ///< The communicator's own.
  const c10::intrusive_ptr<Options> options_;
  std::shared_ptr<Group> group_;
  std::optional<std::vector<WorkPtr>> coalesced_;
  std::optional<Made> latest_made_;  ///< By a split or a merge.

  // Only for a group that can be reconfigured.
  const c10::intrusive_ptr<c10d::Store> store_;
  const std::string handle_;
  std::unordered_set<std::int64_t> used_uuids_;
  bool is_configured_ = true;
  std::mutex replacing_;
};

}  // namespace tutti::pytorch
