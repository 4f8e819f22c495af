#include "api/mpi_module.hpp"

#include <dlfcn.h>

#include <filesystem>

#include "base/error.hpp"

namespace tutti::core {

tutti_comm* join_mpi(uintptr_t mpi_comm, const tutti_config* config) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&join_mpi), &own);
  std::error_code unknown;
  const auto path =
      std::filesystem::weakly_canonical(own.dli_fname, unknown).replace_filename("libtutti_mpi.so");
  // Local, so that it takes over none of the program's calls.
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "tutti_mpi_module_join");
  if (entry == nullptr)
    fail(Status::system, "cannot load tutti's MPI module: {}", dlerror());  // NOLINT(concurrency-mt-unsafe)

  using Join = tutti_status(uintptr_t, const tutti_config*, tutti_comm**, const char** message);
  tutti_comm* comm = nullptr;
  const char* message = "";
  const tutti_status status = reinterpret_cast<Join*>(entry)(mpi_comm, config, &comm, &message);
  if (status != TUTTI_SUCCESS) throw Error(static_cast<Status>(status), message);
  return comm;
}

}  // namespace tutti::core
