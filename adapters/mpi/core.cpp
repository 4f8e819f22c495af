#include "core.hpp"

#include <dlfcn.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <mutex>

namespace tutti::mpi {
namespace {

/// Found at load time, since LD_PRELOAD may hold a relative path and the program may change folder.
constinit std::array<char, PATH_MAX> own_path{};

[[gnu::constructor]] void find_own_path() {
  Dl_info own{};
  if (dladdr(own_path.data(), &own) == 0 || realpath(own.dli_fname, own_path.data()) == nullptr)
    own_path = {};
}

}  // namespace

std::string Core::load() {
  static constinit std::mutex mutex;
  static constinit bool loaded = false;
  const std::scoped_lock lock(mutex);
  if (loaded) return {};
  const std::string name = "libtutti.so." + std::to_string(TUTTI_VERSION_MAJOR);
  std::string path = own_path.data();
  path.replace(path.rfind('/') + 1, std::string::npos, name);
  void* object = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD);
  if (object == nullptr) object = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (object == nullptr) return dlerror();  // NOLINT(concurrency-mt-unsafe)

#define TUTTI_LOAD(function)                                                                             \
  if (((function) = reinterpret_cast<decltype(function)>(dlsym(object, "tutti_" #function))) == nullptr) \
    return "the program's " + name + " is too old to have tutti_" #function;
  TUTTI_CORE_FUNCTIONS(TUTTI_LOAD)
#undef TUTTI_LOAD
  loaded = true;
  return {};
}

std::string Core::value_of(const tutti_config& config, const char* name) const {
  const char* value = "";
  setting(&config, name, &value);
  return value;
}

std::string Core::launch_value(const char* name) const {
  const char* value = "";
  launch_property(name, &value);
  return value;
}

}  // namespace tutti::mpi
