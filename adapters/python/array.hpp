// An array of Python's as one contiguous buffer. One with gaps, or in another order than C's, is staged.
#pragma once

#include <optional>
#include <span>
#include <tutti/tutti.hpp>

#include "object.hpp"
#include "protocols.hpp"

namespace tutti::python {

struct Elements {
  tutti_type type = TUTTI_UINT8;
  std::size_t size = 1;       ///< Of one of the array's values.
  std::size_t per_value = 1;  ///< A complex number travels as two reals.
  std::int64_t identity = 0;  ///< Tells opaque types of one size apart.

  bool operator==(const Elements&) const = default;
};

class Array {
 public:
  /// Stands for a buffer that this rank does not have.
  Array() = default;
  /// `call` names the operation in errors.
  Array(PyObject* object, bool is_written, const char* call);

  /// Neither needs the GIL.
  void pack();
  void unpack();

  [[nodiscard]] bool exists() const { return owner_.get() != nullptr; }
  [[nodiscard]] void* data() const { return layout_ ? staging_.get() : data_; }
  [[nodiscard]] const Elements& elements() const { return elements_; }
  [[nodiscard]] std::uint64_t values() const { return values_; }
  /// The length of the first dimension.
  [[nodiscard]] std::uint64_t rows() const { return rows_; }
  [[nodiscard]] std::uint64_t row_values() const { return row_values_; }
  [[nodiscard]] tutti_memory memory() const { return memory_; }

 private:
  struct Geometry {
    std::span<const std::int64_t> shape;
    const std::int64_t* strides;
    std::int64_t stride_bytes;  ///< The unit of `strides`.
    bool is_writable;
  };

  Geometry read_numpy(PyObject* array);
  Geometry read_dlpack(PyObject* capsule);
  void stage(const Geometry& geometry, bool is_written);
  [[noreturn]] void refuse(const std::string& reason) const;

  const char* call_ = "";
  Object owner_;
  void* data_ = nullptr;
  Elements elements_;
  std::uint64_t values_ = 0;
  std::uint64_t rows_ = 0;
  std::uint64_t row_values_ = 1;
  tutti_memory memory_ = TUTTI_HOST;
  std::optional<BufferLayout> layout_;
  std::unique_ptr<std::byte[]> staging_;
};

}  // namespace tutti::python
