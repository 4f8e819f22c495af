#include "array.hpp"

#include <bit>

namespace tutti::python {
namespace {

/// `kind` is NumPy's letter, or 'B' for bfloat16. What has no arithmetic in tutti can still be moved.
Elements elements_of(char kind, std::size_t size, std::int64_t identity) {
  const std::size_t per_value = kind == 'c' ? 2 : 1;
  const std::size_t width = size / per_value;
  const Elements opaque{TUTTI_OPAQUE, size, 1, identity};
  if (!std::has_single_bit(width) || width > 8) return opaque;
  constexpr std::array signed_types{TUTTI_INT8, TUTTI_INT16, TUTTI_INT32, TUTTI_INT64};
  constexpr std::array unsigned_types{TUTTI_UINT8, TUTTI_UINT16, TUTTI_UINT32, TUTTI_UINT64};
  constexpr std::array float_types{TUTTI_OPAQUE, TUTTI_FLOAT16, TUTTI_FLOAT32, TUTTI_FLOAT64};
  const int index = std::countr_zero(width);
  switch (kind) {
    case 'i':
      return {signed_types[index], size};
    case 'u':
      return {unsigned_types[index], size};
    case 'f':
    case 'c':
      return index == 0 ? opaque : Elements{float_types[index], size, per_value};
    case 'b':
      return {TUTTI_BOOL, size};
    case 'B':
      return {TUTTI_BFLOAT16, size};
    default:
      return opaque;
  }
}

Elements elements_of(PyObject* dtype) {
  // The GIL guards these. Each holds its dtype, so no other can get that address.
  static std::array<std::pair<PyObject*, Elements>, 8> known{};
  static std::size_t next = 0;
  for (const auto& [other, elements] : known) {
    if (other == dtype) return elements;
  }
  static constinit Import describe("tutti._arrays", "describe");
  Object held = Object::of(dtype);
  int kind = 0;
  Py_ssize_t size = 0;
  Py_ssize_t identity = 0;
  parse(Object(PyObject_CallFunctionObjArgs(describe.get(), dtype, nullptr)).get(), "Cnn", &kind, &size,
        &identity);
  const Elements elements = elements_of(static_cast<char>(kind), size, identity);
  Py_XDECREF(std::exchange(known[next++ % known.size()], {held.release(), elements}).first);
  return elements;
}

/// NumPy's letters for DLPack's codes.
constexpr std::string_view dlpack_kinds = "iufVBcb";

bool is_plain_numpy(PyObject* object) {
  static constinit Import ndarray("numpy", "ndarray");
  return reinterpret_cast<PyObject*>(Py_TYPE(object)) == ndarray.get();
}

}  // namespace

Array::Array(PyObject* object, bool is_written, const char* call) : call_(call) {
  Object exported;
  if (!is_plain_numpy(object)) {
    static constinit Import export_array("tutti._arrays", "export");
    exported = Object(PyObject_CallFunction(export_array.get(), "Oi", object, static_cast<int>(is_written)));
    object = exported.get();
  }
  const Geometry geometry = PyCapsule_CheckExact(object) ? read_dlpack(object) : read_numpy(object);
  if (is_written && !geometry.is_writable)
    refuse("the array for the result is read-only. Pass a copy of it, or another array in out=");

  values_ = 1;
  rows_ = geometry.shape.empty() ? 1 : geometry.shape.front();
  bool is_contiguous = true;
  for (std::size_t i = geometry.shape.size(); i-- > 0;) {
    is_contiguous &= geometry.strides == nullptr || geometry.shape[i] == 1 ||
                     std::cmp_equal(geometry.strides[i] * geometry.stride_bytes, values_ * elements_.size);
    row_values_ = values_;
    values_ *= geometry.shape[i];
  }
  if (!is_contiguous && values_ > 0) stage(geometry, is_written);
}

Array::Geometry Array::read_numpy(PyObject* array) {
  // NumPy refuses to resize an array that has another reference.
  owner_ = Object::of(array);
  const auto& view = *reinterpret_cast<const NumpyArray*>(array);
  elements_ = elements_of(view.dtype);
  data_ = view.data;
  const bool is_writable = (view.flags & NumpyArray::writeable) != 0;
  return {{view.shape, static_cast<std::size_t>(view.dimensions)}, view.strides, 1, is_writable};
}

Array::Geometry Array::read_dlpack(PyObject* capsule) {
  // It is never marked as used, so its own destructor releases the array.
  owner_ = Object::of(capsule);
  const DlpackTensor* tensor = nullptr;
  bool is_writable = true;
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") != 0) {
    const auto& managed = *static_cast<DlpackVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (managed.major != 1) refuse("the array has DLPack " + std::to_string(managed.major) + ", not 1");
    is_writable = (managed.flags & (DlpackVersioned::read_only | DlpackVersioned::is_copied)) == 0;
    tensor = &managed.tensor;
  } else {
    tensor = static_cast<DlpackTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
    if (tensor == nullptr) throw Raised{};
  }
  if (tensor->device == DlpackTensor::cuda || tensor->device == DlpackTensor::cuda_managed) {
    memory_ = TUTTI_CUDA;
  } else if (tensor->device != DlpackTensor::cpu && tensor->device != DlpackTensor::cuda_host) {
    refuse("an array is on DLPack's device " + std::to_string(tensor->device) + ", not on the CPU or CUDA");
  }
  const int bits = tensor->bits * tensor->lanes;
  if (bits % 8 != 0) refuse("an array's elements are not whole bytes");
  const bool is_known = tensor->code < dlpack_kinds.size() && tensor->lanes == 1;
  data_ = static_cast<std::byte*>(tensor->data) + tensor->byte_offset;
  elements_ = elements_of(is_known ? dlpack_kinds[tensor->code] : 'V', bits / 8, tensor->code);
  return {
      {tensor->shape, static_cast<std::size_t>(tensor->dimensions)}, tensor->strides, bits / 8, is_writable};
}

void Array::stage(const Geometry& geometry, bool is_written) {
  if (memory_ != TUTTI_HOST) refuse("an array on a GPU must be contiguous");
  // A value's bytes are the last dimension, since NumPy's strides need not be whole values.
  std::vector<std::int64_t> shape(geometry.shape.begin(), geometry.shape.end());
  std::vector<std::int64_t> strides;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    strides.push_back(geometry.strides[i] * geometry.stride_bytes);
    if (is_written && shape[i] > 1 && std::cmp_less(std::abs(strides[i]), elements_.size))
      refuse("several elements of the array for the result share their memory. Pass a copy of it");
  }
  shape.push_back(static_cast<std::int64_t>(elements_.size));
  strides.push_back(1);
  layout_ = BufferLayout::of_array(1, shape, strides);
  staging_ = std::make_unique_for_overwrite<std::byte[]>(values_ * elements_.size);
}

void Array::pack() {
  if (layout_) tutti_layout_copy(staging_.get(), nullptr, data_, layout_->handle(), values_ * elements_.size);
}

void Array::unpack() {
  if (layout_) tutti_layout_copy(data_, layout_->handle(), staging_.get(), nullptr, values_ * elements_.size);
}

void Array::refuse(const std::string& reason) const { raise(TUTTI_ERROR_ARGUMENT, call_ + (": " + reason)); }

}  // namespace tutti::python
