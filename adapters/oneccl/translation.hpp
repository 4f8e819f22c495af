// One of oneCCL's calls, as tutti's.
#pragma once

#include <tutti/tutti.h>

#include "custom_reduction.hpp"
#include "oneapi/ccl/operations.hpp"

namespace ccl::detail {

/// It must live until the call has finished.
class Translation {
 public:
  Translation(operation what, const call& given, const communicator& comm, const stream& queue,
              const operation_attr& attr);
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;

  [[nodiscard]] const tutti_call& result() const { return call_; }
  /// Null on the host.
  [[nodiscard]] native_queue* queue() const { return queue_.get(); }

  [[nodiscard]] bool moves_result() const { return front_ != nullptr || custom_; }
  /// A request on the host does this by itself. On a queue it is later work, which is not waited for.
  void move_result() const;
  /// Once the call has succeeded: null, or a disagreement that tutti could not see. That fails the
  /// communicator.
  [[nodiscard]] const char* abort_if_mismatched() const {
    return custom_ ? custom_->abort_if_mismatched() : nullptr;
  }

 private:
  void choose_operator(reduction op, const operation_attr& attr);
  void lay_out_blocks(const call& given, int ranks, size_t element_size);
  void find_in_place(int rank, size_t element_size);
  void move_result_on_completion();
  void require_host_buffers(const context& scope) const;

  const char* name_;
  std::shared_ptr<native_queue> queue_;
  tutti_buffers buffers_;
  tutti_options options_{.size = sizeof options_};
  tutti_call call_{.size = sizeof call_};
  /// For buffers that are given one by one: counts, then offsets.
  std::vector<uint64_t> send_blocks_;
  std::vector<uint64_t> receive_blocks_;

  std::unique_ptr<CustomReduction> custom_;

  /// Where the result of a reduce_scatter must move to, if anywhere.
  void* front_ = nullptr;
};

}  // namespace ccl::detail
