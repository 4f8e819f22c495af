// One operation on Python's arrays, as a call of tutti.
#pragma once

#include <vector>

#include "array.hpp"
#include "communicator.hpp"

namespace tutti::python {

/// What the functions from `bind` have in common for all their calls.
struct Caller {
  static constexpr const char* capsule_name = "tutti.Caller";

  Object capsule;  ///< It keeps the next alive.
  Communicator& communicator;
  std::string settings;
};

class Call {
 public:
  /// Checks the arguments that _native.pyi lists. `caller` must live until the call has started.
  Call(const Caller& caller, std::span<PyObject* const> arguments);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // These need no GIL.
  tutti_status run();
  tutti_status start(tutti_completion_callback completion, void* context, tutti_request** request);
  /// Once it has succeeded.
  void unpack() { output_.unpack(); }

  /// The array that was written, or what a receive has received.
  [[nodiscard]] Object result() const;

 private:
  [[nodiscard]] bool needs_input() const;
  void check_elements(bool reduces) const;
  /// Returns the call's count, in values.
  [[nodiscard]] std::uint64_t check_lengths() const;
  void check_output(std::uint64_t values) const;
  /// From rows of the input to elements. Returns their sum, in values.
  std::uint64_t read_counts(PyObject* rows, std::vector<std::uint64_t>& counts) const;
  void pack();
  [[noreturn]] void refuse(const std::string& reason) const;

  [[nodiscard]] const Array& input() const { return is_in_place_ ? output_ : input_; }
  [[nodiscard]] const Array& model() const { return output_.exists() ? output_ : input_; }

  SharedComm comm_;
  Object result_;
  bool is_in_place_ = false;
  Array input_;
  Array output_;
  std::vector<std::uint64_t> input_counts_;
  std::vector<std::uint64_t> output_counts_;
  tutti_buffers buffers_{};
  tutti_received received_{};
  tutti_options options_{.size = sizeof(tutti_options)};
  tutti_call call_{
      .size = sizeof(tutti_call), .buffers = &buffers_, .buffer_count = 1, .received = &received_};
};

}  // namespace tutti::python
