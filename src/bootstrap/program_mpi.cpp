#include "bootstrap/program_mpi.hpp"

#include <dlfcn.h>

#include <initializer_list>

namespace tutti::core {

void* program_mpi_symbol(const char* name) {
  void* symbol = dlsym(RTLD_DEFAULT, name);
  // Python keeps the symbols of its modules' libraries out of that scope.
  for (const char* file : {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"}) {
    if (void* library = symbol == nullptr ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : nullptr) {
      symbol = dlsym(library, name);
      dlclose(library);
    }
  }
  return symbol;
}

MpiState program_mpi_state() {
  // A preload defines the MPI_ names without being an MPI.
  void* symbol = program_mpi_symbol("PMPI_Initialized");
  if (symbol == nullptr) return MpiState::absent;
  int started = 0;
  reinterpret_cast<int (*)(int*)>(symbol)(&started);
  return started == 0 ? MpiState::loaded : MpiState::started;
}

}  // namespace tutti::core
