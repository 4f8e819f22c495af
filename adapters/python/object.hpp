// Python's objects and errors in C++. Only the stable ABI of Python 3.10 is used, so one build serves all.
#pragma once

#include <Python.h>
#include <tutti/tutti.h>

#include <memory>
#include <string>
#include <utility>

namespace tutti::python {

/// Python's error indicator is set.
struct Raised {};

/// A strong reference. It must be released with the GIL held.
class Object {
 public:
  Object() = default;
  /// Takes what a function of Python's returns, which is null if it has raised.
  explicit Object(PyObject* owned) : object_(owned) {
    if (owned == nullptr) throw Raised{};
  }
  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() {
    if (object_ != nullptr) Py_DECREF(object_);
  }

  static Object of(PyObject* borrowed) {
    Py_INCREF(borrowed);
    return Object(borrowed);
  }
  static Object none() { return of(Py_None); }

  [[nodiscard]] PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  PyObject* object_ = nullptr;
};

/// A module's attribute, imported on first use and kept. An initialiser of a static variable could not do
/// that: a second thread would wait for it with the GIL held.
class Import {
 public:
  constexpr Import(const char* module, const char* name) : module_(module), name_(name) {}

  PyObject* get() {
    if (object_ == nullptr)
      object_ = Object(PyObject_GetAttrString(Object(PyImport_ImportModule(module_)).get(), name_)).release();
    return object_;
  }

 private:
  const char* module_;
  const char* name_;
  PyObject* object_ = nullptr;
};

inline Object text_of(const std::string& text) {
  return Object(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

[[noreturn, gnu::cold]] inline void raise(tutti_status status, const std::string& message) {
  const Object module(PyImport_ImportModule("tutti._errors"));
  const Object error(PyObject_CallMethod(module.get(), "error_for", "iO", status, text_of(message).get()));
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  throw Raised{};
}

inline void check(tutti_status status) {
  if (status != TUTTI_SUCCESS) raise(status, tutti_last_error());
}

inline void parse(PyObject* arguments, const char* format, auto*... targets) {
  if (PyArg_ParseTuple(arguments, format, targets...) == 0) throw Raised{};
}

template <class Integer>
Integer integer_of(PyObject* number) {
  const long value = PyLong_AsLong(number);
  if (value == -1 && PyErr_Occurred() != nullptr) throw Raised{};
  if (!std::in_range<Integer>(value)) raise(TUTTI_ERROR_ARGUMENT, std::to_string(value) + " is out of range");
  return static_cast<Integer>(value);
}

/// Gives `value` to Python, which deletes it with the capsule. `Type::capsule_name` tells types apart.
template <class Type>
Object wrap(std::unique_ptr<Type> value) {
  Object capsule(PyCapsule_New(value.get(), Type::capsule_name, [](PyObject* ending) {
    delete static_cast<Type*>(PyCapsule_GetPointer(ending, Type::capsule_name));
  }));
  static_cast<void>(value.release());
  return capsule;
}

template <class Type>
Type& unwrap(PyObject* capsule) {
  void* const value = PyCapsule_GetPointer(capsule, Type::capsule_name);
  if (value == nullptr) throw Raised{};
  return *static_cast<Type*>(value);
}

}  // namespace tutti::python
