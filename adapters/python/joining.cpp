#include "joining.hpp"

#include <algorithm>
#include <vector>

#include "communicator.hpp"

namespace tutti::python {
namespace {

tutti_config config_with(const char* settings) {
  return {.size = sizeof(tutti_config), .settings = settings, .idle = Wait::idle};
}

/// `make` is given the config, the place for the communicator and the wait.
Object made_by(const char* settings, auto&& make) {
  const tutti_config config = config_with(settings);
  tutti_comm* made = nullptr;
  try {
    wait_for([&](Wait& wait) { return make(&config, &made, wait); });
  } catch (const Raised&) {
    // A signal handler may raise too late to stop it.
    if (made != nullptr) Communicator::adopt(made);
    throw;
  }
  return Communicator::adopt(made);
}

/// An object with the methods `set` and `get`, as tutti's store. What they raise ends the join.
struct Store {
  static int set(void* context, const char* key, const void* value, std::size_t bytes) noexcept {
    const auto& self = *static_cast<Store*>(context);
    self.wait.enter_python([&] {
      const Object data(
          PyBytes_FromStringAndSize(static_cast<const char*>(value), static_cast<Py_ssize_t>(bytes)));
      const Object ignored(PyObject_CallMethod(self.object, "set", "sO", key, data.get()));
    });
    return self.wait.has_raised() ? -1 : 0;
  }

  static int get(void* context, const char* key, void* value, std::size_t capacity,
                 std::size_t* bytes) noexcept {
    const auto& self = *static_cast<Store*>(context);
    int found = 0;
    self.wait.enter_python([&] {
      const Object stored(PyObject_CallMethod(self.object, "get", "s", key));
      if (stored.get() == Py_None) return;
      const Object data(PyBytes_FromObject(stored.get()));
      *bytes = PyBytes_Size(data.get());
      std::copy_n(PyBytes_AsString(data.get()), std::min(*bytes, capacity), static_cast<char*>(value));
      found = 1;
    });
    return self.wait.has_raised() ? -1 : found;
  }

  PyObject* object;
  Wait& wait;
};

}  // namespace

Object join(PyObject* arguments) {
  const char* settings = nullptr;
  parse(arguments, "s:join", &settings);
  return made_by(settings, [](auto* config, auto* made, Wait&) { return tutti_join(config, made); });
}

Object make_id(PyObject* arguments) {
  const char* settings = nullptr;
  parse(arguments, "s:make_id", &settings);
  const tutti_config config = config_with(settings);
  tutti_id id{};
  wait_for([&] { return tutti_make_id(&config, &id); });
  return Object(PyBytes_FromStringAndSize(id.bytes, sizeof id.bytes));
}

Object join_id(PyObject* arguments) {
  PyObject* bytes = nullptr;
  int rank = 0;
  int size = 0;
  const char* settings = nullptr;
  parse(arguments, "Siis:join_id", &bytes, &rank, &size, &settings);
  tutti_id id{};
  if (PyBytes_Size(bytes) != sizeof id.bytes) raise(TUTTI_ERROR_ARGUMENT, "the id is not one from make_id");
  std::copy_n(PyBytes_AsString(bytes), sizeof id.bytes, id.bytes);
  return made_by(settings, [&](auto* config, auto* made, Wait&) {
    return tutti_join_id(&id, rank, size, config, made);
  });
}

Object join_store(PyObject* arguments) {
  PyObject* object = nullptr;
  int rank = 0;
  int size = 0;
  const char* settings = nullptr;
  parse(arguments, "Oiis:join_store", &object, &rank, &size, &settings);
  return made_by(settings, [&](auto* config, auto* made, Wait& wait) {
    Store store{object, wait};
    const tutti_store hooks{sizeof hooks, &store, Store::set, Store::get};
    return tutti_join_store(&hooks, rank, size, config, made);
  });
}

Object join_mpi(PyObject* arguments) {
  unsigned long long handle = 0;
  const char* settings = nullptr;
  parse(arguments, "Ks:join_mpi", &handle, &settings);
  return made_by(settings,
                 [&](auto* config, auto* made, Wait&) { return tutti_join_mpi(handle, config, made); });
}

Object join_running(PyObject* arguments) {
  const char* addresses = nullptr;
  int rank = 0;
  const char* settings = nullptr;
  parse(arguments, "sis:join_running", &addresses, &rank, &settings);
  return made_by(settings, [&](auto* config, auto* made, Wait&) {
    return tutti_join_running(addresses, rank, config, made);
  });
}

Object split(PyObject* arguments) {
  PyObject* capsule = nullptr;
  int color = 0;
  int key = 0;
  const char* settings = nullptr;
  parse(arguments, "Oiis:split", &capsule, &color, &key, &settings);
  const SharedComm comm = Communicator::in(capsule);
  return made_by(settings, [&](auto* config, auto* made, Wait&) {
    return tutti_split(comm.get(), color, key, config, made);
  });
}

Object duplicate(PyObject* arguments) {
  PyObject* capsule = nullptr;
  const char* settings = nullptr;
  parse(arguments, "Os:duplicate", &capsule, &settings);
  const SharedComm comm = Communicator::in(capsule);
  return made_by(settings,
                 [&](auto* config, auto* made, Wait&) { return tutti_duplicate(comm.get(), config, made); });
}

Object shrink(PyObject* arguments) {
  PyObject* capsule = nullptr;
  PyObject* list = nullptr;
  const char* settings = nullptr;
  parse(arguments, "OO!s:shrink", &capsule, &PyList_Type, &list, &settings);
  std::vector<int> excluded;
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i)
    excluded.push_back(integer_of<int>(PyList_GetItem(list, i)));
  const SharedComm comm = Communicator::in(capsule);
  return made_by(settings, [&](auto* config, auto* made, Wait&) {
    return tutti_shrink(comm.get(), excluded.data(), static_cast<int>(excluded.size()), config, made);
  });
}

Object grow(PyObject* arguments) {
  PyObject* capsule = nullptr;
  const char* addresses = nullptr;
  int count = 0;
  double seconds = 0;
  const char* settings = nullptr;
  parse(arguments, "Osids:grow", &capsule, &addresses, &count, &seconds, &settings);
  const SharedComm comm = Communicator::in(capsule);
  return made_by(settings, [&](auto* config, auto* made, Wait&) {
    return tutti_grow(comm.get(), addresses, count, seconds, config, made);
  });
}

}  // namespace tutti::python
