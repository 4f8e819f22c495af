// The structs through which NumPy and DLPack hand over an array. Their layouts are fixed by those projects.
#pragma once

#include <Python.h>

#include <cstdint>

namespace tutti::python {

/// The start of a numpy.ndarray, which NumPy 1 and 2 compile into every extension module. Reading it takes a
/// tenth of the time of any protocol, and serves every dtype.
struct NumpyArray {
  static constexpr int writeable = 0x400;

  PyObject object;
  void* data;
  int dimensions;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In bytes.
  PyObject* base;
  PyObject* dtype;
  int flags;
};

struct DlpackTensor {
  enum Device : std::int32_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

  void* data;
  Device device;
  std::int32_t device_id;
  std::int32_t dimensions;
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In elements. Null means C's order.
  std::uint64_t byte_offset;
};

/// What a capsule "dltensor_versioned" holds. One named "dltensor" starts with the tensor.
struct DlpackVersioned {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t is_copied = 2;

  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(DlpackVersioned*);
  std::uint64_t flags;
  DlpackTensor tensor;
};

}  // namespace tutti::python
