// The structs through which NumPy and DLPack hand over an array. Their layouts are fixed by those projects.
#pragma once

#include <cstdint>

namespace tutti::python {

/// What `ndarray.__array_struct__` holds. Unlike the buffer protocol, it takes every dtype, and is in reach
/// of Python 3.10's stable ABI.
struct NumpyArray {
  static constexpr int native_order = 0x200;
  static constexpr int writeable = 0x400;

  int two;
  int dimensions;
  char kind;
  int item_size;
  int flags;
  const std::int64_t* shape;
  const std::int64_t* strides;  ///< In bytes.
  void* data;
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
