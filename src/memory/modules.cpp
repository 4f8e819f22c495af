#include "memory/modules.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/module.hpp"
#include "base/process.hpp"

namespace tutti::core {
namespace {

struct LoadedModules {
  std::array<std::atomic<DeviceModule*>, memory_names.size()> by_memory{};
};

DeviceModule& load_module(MemoryKind memory, const void* in_library) {
  const std::string path = module_path(name_of(memory), in_library);
  if (std::error_code unknown; !std::filesystem::exists(path, unknown)) {
    fail(Status::unsupported, "this tutti was built without {0} and cannot serve {0} memory: there is no {1}",
         memory == MemoryKind::cuda ? "CUDA" : "SYCL", path);
  }
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, module_entry_name);
  if (entry == nullptr)  // NOLINTNEXTLINE(concurrency-mt-unsafe)
    fail(Status::unsupported, "cannot load tutti's module for {} memory: {}", name_of(memory), dlerror());
  try {
    return *reinterpret_cast<ModuleEntry*>(entry)(TUTTI_VERSION_TEXT);
  } catch (const std::exception& error) {
    fail(Status::unsupported, "cannot serve {} memory: {}", name_of(memory), std::string(error.what()));
  }
}

}  // namespace

DeviceModule& device_module(MemoryKind memory, const void* in_library) {
  std::atomic<DeviceModule*>& known = per_process<LoadedModules>().by_memory.at(index_of(memory));
  DeviceModule* module = known.load(std::memory_order_acquire);
  if (module == nullptr) known.store(module = &load_module(memory, in_library), std::memory_order_release);
  return *module;
}

}  // namespace tutti::core
