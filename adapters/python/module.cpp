// The module tutti._native. python/tutti/_native.pyi describes its functions.
#include "joining.hpp"
#include "request.hpp"

namespace tutti::python {
namespace {

using Arguments = std::span<PyObject* const>;

Object run(const Caller& caller, Arguments arguments) {
  Call call(caller, arguments);
  wait_for([&] { return call.run(); });
  return call.result();
}

Object start(const Caller& caller, Arguments arguments) {
  return wrap(std::make_unique<Request>(caller, arguments));
}

Object is_finished(PyObject* request) {
  return Object(PyBool_FromLong(unwrap<Request>(request).is_finished()));
}
Object test(PyObject* request) { return Object(PyBool_FromLong(unwrap<Request>(request).test())); }
Object wait(PyObject* request) { return unwrap<Request>(request).wait(); }
Object cancel(PyObject* request) { return Object(PyBool_FromLong(unwrap<Request>(request).cancel())); }

Object notify(PyObject* arguments) {
  PyObject* request = nullptr;
  int descriptor = 0;
  parse(arguments, "Oi", &request, &descriptor);
  unwrap<Request>(request).notify(descriptor);
  return Object::none();
}

Object describe(PyObject* capsule) {
  tutti_comm* const comm = Communicator::in(capsule).get();
  return Object(
      Py_BuildValue("iiiN", tutti_rank(comm), tutti_size(comm), tutti_hosts(comm), PyLong_FromVoidPtr(comm)));
}

Object abort(PyObject* arguments) {
  PyObject* capsule = nullptr;
  const char* reason = nullptr;
  parse(arguments, "Os:abort", &capsule, &reason);
  const SharedComm comm = Communicator::in(capsule);
  wait_for([&] { return tutti_abort(comm.get(), reason); });
  return Object::none();
}

Object close(PyObject* capsule) {
  // Other threads run while it is destroyed, and must find it gone.
  std::exchange(unwrap<Communicator>(capsule).comm, nullptr).reset();
  return Object::none();
}

Object last_choice(PyObject* capsule) {
  const SharedComm comm = Communicator::in(capsule);
  const char* algorithm = nullptr;
  const char* reason = nullptr;
  wait_for([&] { return tutti_last_choice(comm.get(), &algorithm, &reason); });
  return Object(PyTuple_Pack(2, text_of(algorithm).get(), text_of(reason).get()));
}

Object report(PyObject* arguments) {
  PyObject* capsule = nullptr;
  int is_json = 0;
  parse(arguments, "Op", &capsule, &is_json);
  const SharedComm comm = Communicator::in(capsule);
  const char* text = nullptr;
  wait_for(
      [&] { return tutti_report(comm.get(), is_json != 0 ? TUTTI_REPORT_JSON : TUTTI_REPORT_TEXT, &text); });
  return text_of(text);
}

Object setting(PyObject* arguments) {
  const char* name = nullptr;
  parse(arguments, "s:setting", &name);
  const char* value = nullptr;
  check(tutti_setting(nullptr, name, &value));
  return text_of(value);
}

struct SharedMemory {
  static constexpr const char* capsule_name = "tutti.SharedMemory";
  std::unique_ptr<void, decltype(&tutti_free)> memory{nullptr, tutti_free};
};

Object allocate(PyObject* bytes) {
  const auto size = integer_of<std::size_t>(bytes);
  auto owner = std::make_unique<SharedMemory>();
  void* memory = nullptr;
  if (tutti_allocate(size, &memory) != TUTTI_SUCCESS) {
    PyErr_SetObject(PyExc_MemoryError, text_of(tutti_last_error()).get());
    throw Raised{};
  }
  owner->memory.reset(memory);
  return Object(Py_BuildValue("ON", wrap(std::move(owner)).get(), PyLong_FromVoidPtr(memory)));
}

PyObject* guarded(auto&& function) noexcept {
  try {
    return function().release();
  } catch (const Raised&) {
    return nullptr;
  } catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
}

/// `flags` is METH_O for one argument, or METH_VARARGS for a tuple.
template <Object (*function)(PyObject*)>
PyMethodDef method(const char* name, int flags) {
  return {name, [](PyObject*, PyObject* given) { return guarded([&] { return function(given); }); }, flags,
          nullptr};
}

/// A function of Python's that holds `caller`. It takes its arguments without a tuple, which is faster.
template <Object (*function)(const Caller&, Arguments)>
Object bound_to(const Object& caller) {
  const auto entry = +[](PyObject* self, PyObject* const* given, Py_ssize_t count) {
    return guarded([&] { return function(unwrap<Caller>(self), {given, static_cast<std::size_t>(count)}); });
  };
  static PyMethodDef definition{"call", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                                METH_FASTCALL, nullptr};
  return Object(PyCFunction_NewEx(&definition, caller.get(), nullptr));
}

Object bind(PyObject* arguments) {
  PyObject* capsule = nullptr;
  const char* settings = nullptr;
  parse(arguments, "Os", &capsule, &settings);
  const Object caller =
      wrap(std::make_unique<Caller>(Caller{Object::of(capsule), unwrap<Communicator>(capsule), settings}));
  return Object(PyTuple_Pack(2, bound_to<run>(caller).get(), bound_to<start>(caller).get()));
}

}  // namespace
}  // namespace tutti::python

extern "C" __attribute__((visibility("default"))) PyObject* PyInit__native() {
  namespace own = tutti::python;
  using own::method;
  static std::array methods{
      method<own::bind>("bind", METH_VARARGS),
      method<own::is_finished>("is_finished", METH_O),
      method<own::test>("test", METH_O),
      method<own::wait>("wait", METH_O),
      method<own::cancel>("cancel", METH_O),
      method<own::notify>("notify", METH_VARARGS),
      method<own::join>("join", METH_VARARGS),
      method<own::make_id>("make_id", METH_VARARGS),
      method<own::join_id>("join_id", METH_VARARGS),
      method<own::join_store>("join_store", METH_VARARGS),
      method<own::join_mpi>("join_mpi", METH_VARARGS),
      method<own::join_running>("join_running", METH_VARARGS),
      method<own::split>("split", METH_VARARGS),
      method<own::duplicate>("duplicate", METH_VARARGS),
      method<own::shrink>("shrink", METH_VARARGS),
      method<own::grow>("grow", METH_VARARGS),
      method<own::describe>("describe", METH_O),
      method<own::abort>("abort", METH_VARARGS),
      method<own::close>("close", METH_O),
      method<own::last_choice>("last_choice", METH_O),
      method<own::report>("report", METH_VARARGS),
      method<own::setting>("setting", METH_VARARGS),
      method<own::allocate>("allocate", METH_O),
      PyMethodDef{},
  };
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "tutti._native", nullptr, -1, methods.data()};
  return PyModule_Create(&module);
}
