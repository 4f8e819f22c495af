// One operation of PyTorch, as calls of tutti. Tensors that tutti cannot use where they lie are staged.
#pragma once

#include <tutti/tutti.hpp>

#include <forward_list>
#include <map>
#include <string>
#include <torch/csrc/distributed/c10d/Types.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <vector>

#include "errors.hpp"
#include "place.hpp"

namespace tutti::pytorch {

using Tensors = std::vector<at::Tensor>;

/// One side of a tutti_buffers. The arrays are set where there is a block for each rank.
struct Side {
  std::byte* data = nullptr;
  std::uint64_t count = 0;
  const std::uint64_t* counts = nullptr;
  const std::uint64_t* offsets = nullptr;
  const tutti_layout* layout = nullptr;
};

class Call {
 public:
  /// `title` is the profiler's name for it, "tutti:" and PyTorch's. `rank` is the root or the peer.
  Call(c10d::OpType kind, const char* title, tutti_operation operation, std::int64_t rank = 0, int tag = 0);

  void reduce_with(const c10d::ReduceOp& op);
  void set(const std::string& name, const std::string& value);
  /// The first device counts, and any other is refused. Each tensor of an entry does this.
  void put_on(c10::Device device);

  // Each entry begins with its element type. Its outputs come before its inputs, which must not lie on them.
  // A call that does not reduce counts in bytes, and takes any dtypes.
  void begin_entry(const at::Tensor& model);
  Side write(const at::Tensor& tensor) { return place_output(tensor, false); }
  Side update(const at::Tensor& tensor) { return place_output(tensor, true); }
  /// With `in_place`, the caller has seen that the overlap with the output is one that tutti accepts.
  Side read(const at::Tensor& tensor, bool in_place = false);
  /// Before any tensor of a call that has a list. Its tensors lie anywhere, so no layout can be told apart
  /// from them.
  void expect_lists() { has_lists_ = true; }
  Side write_blocks(at::TensorList blocks, int ranks);
  Side read_blocks(at::TensorList blocks, int ranks);
  /// Cuts a side along the tensor's first dimension; evenly if there are no `lengths`.
  Side cut(Side side, const at::Tensor& tensor, c10::IntArrayRef lengths, int ranks);
  void end_entry(Side send, Side receive, std::uint64_t count);

  [[nodiscard]] std::size_t steps() const { return steps_.size(); }
  /// Valid while `options` and this call are.
  [[nodiscard]] tutti_call describe(std::size_t step, tutti_options& options, tutti_received& received) const;
  /// Moves staged results to their tensors, and lets go of all but `results`.
  void conclude(bool succeeded);

  [[nodiscard]] const char* name() const;
  /// Whether `whole` is `times` as long as `part`: in elements if the call reduces, and otherwise in bytes.
  [[nodiscard]] bool is_multiple(const at::Tensor& whole, const at::Tensor& part, int times = 1) const;
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(name(), ": ", parts...);
  }

  c10d::OpType kind;
  const char* title;
  tutti_operation operation;
  Tensors inputs;  ///< For the profiler.
  Tensors results;
  Place place;

 private:
  struct Elements {
    at::ScalarType given{};
    at::ScalarType carried{};
    tutti_type type{};
    std::size_t size = 0;
    std::size_t per_value = 1;  ///< A complex number travels as two reals.
    tutti_type content{};       ///< What bytes that are only moved stand for.
  };
  /// Entries that tutti fuses.
  struct Step {
    Elements elements;
    c10::SmallVector<tutti_buffers, 1> buffers;
    bool is_open = false;
    const tutti_layout* send_layout = nullptr;
    const tutti_layout* receive_layout = nullptr;
  };
  struct Staged {
    at::Tensor tensor;
    at::Tensor copy;
  };

  void admit(const at::Tensor& tensor);
  [[nodiscard]] bool is_usable(const at::Tensor& tensor) const;
  [[nodiscard]] bool suits_a_layout(const at::Tensor& tensor) const;
  [[nodiscard]] bool is_written(const at::Tensor& tensor) const;
  [[nodiscard]] at::Tensor stage(const at::Tensor& tensor, bool with_values) const;
  Side side_of(const at::Tensor& tensor);
  Side place_output(const at::Tensor& tensor, bool with_values);
  Side place_blocks(at::TensorList blocks, int ranks, auto&& place_block);

  int rank_;
  int tag_;
  bool is_placed_ = false;
  bool reduces_ = false;
  bool has_lists_ = false;
  tutti_operator op_ = TUTTI_SUM;
  double scale_ = 1;
  std::string settings_;
  Elements elements_;
  c10::SmallVector<Step, 1> steps_;
  std::map<const std::byte*, const std::byte*> written_;  ///< Start to end.
  std::vector<Staged> staged_outputs_;
  Tensors staged_inputs_;
  /// Not the tensors, which `tensor.data = other` parts from their memory.
  c10::SmallVector<c10::Storage, 2> storages_;
  std::forward_list<std::vector<std::uint64_t>> arrays_;
  std::vector<tutti::BufferLayout> layouts_;
};

}  // namespace tutti::pytorch
