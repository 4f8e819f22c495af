#include "library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::mpi {
namespace {

const char* file_of(const void* address) {
  Dl_info found{};
  return address != nullptr && dladdr(address, &found) != 0 ? found.dli_fname : nullptr;
}

/// Python loads an MPI as a dependency of a module, where no global search sees it.
void* find_anywhere(const char* name) {
  void* address = dlsym(RTLD_DEFAULT, name);
  if (address != nullptr) return address;
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  for (auto file = files.begin(); file != files.end() && address == nullptr; ++file) {
    if (void* object = dlopen(file->c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      address = dlsym(object, name);
      dlclose(object);
    }
  }
  return address;
}

}  // namespace

void* Library::symbol(const char* name) const { return dlsym(object, name); }

Handle Library::predefined(const char* openmpi, std::uint32_t mpich) const {
  if (abi == Abi::mpich) return mpich;
  // A program may hold its own copy of the object, which the library then uses too.
  void* address = dlsym(RTLD_DEFAULT, openmpi);
  return reinterpret_cast<Handle>(address != nullptr ? address : symbol(openmpi));
}

bool Library::find() {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (object != nullptr) return true;
  const char* file = file_of(find_anywhere("PMPI_Comm_rank"));
  object = file == nullptr ? nullptr : dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (object == nullptr) return false;
  path = file;
  // A library that translates another interface has the marks only in the MPI that it needs.
  const auto defines = [&](const char* name) { return file_of(symbol(name)) == file; };
  const std::string_view name(file);
  if (name.find("_abi", name.rfind('/') + 1) == std::string_view::npos)
    abi = defines("ompi_mpi_comm_world") ? Abi::openmpi : defines("MPIR_Dup_fn") ? Abi::mpich : Abi::unknown;
  if (abi != Abi::unknown && !read_interface()) abi = Abi::unknown;
  return true;
}

bool Library::read_interface() {
  const bool open = abi == Abi::openmpi;
  handle_bits = open ? UINTPTR_MAX : UINT32_MAX;
  in_place = open ? 1 : UINTPTR_MAX;
  any_source = open ? -1 : -2;
  root = open ? -4 : -3;
  error_truncate = open ? 15 : 14;
  error_other = open ? 16 : 15;
  world = predefined("ompi_mpi_comm_world", 0x44000000);
  self = predefined("ompi_mpi_comm_self", 0x44000001);
  no_comm = predefined("ompi_mpi_comm_null", 0x04000000);
  no_type = predefined("ompi_mpi_datatype_null", 0x0c000000);
  byte = predefined("ompi_mpi_byte", 0x4c00010d);
  int64 = predefined("ompi_mpi_int64_t", 0x4c00083a);
  sum = predefined("ompi_mpi_op_sum", 0x58000003);
  max = predefined("ompi_mpi_op_max", 0x58000001);
  bitwise_or = predefined("ompi_mpi_op_bor", 0x58000008);
  errors_return = predefined("ompi_mpi_errors_return", 0x54000001);

  bool complete = true;
#define TUTTI_LOAD(name, ...) \
  complete &= ((name) = reinterpret_cast<decltype(name)>(symbol("PMPI_" #name))) != nullptr;
  TUTTI_MPI_FUNCTIONS(TUTTI_LOAD)
#undef TUTTI_LOAD
  Comm_is_revoked = reinterpret_cast<decltype(Comm_is_revoked)>(symbol("PMPIX_Comm_is_revoked"));
  return complete;
}

Handle private_copy(Handle comm) {
  Handle group = 0;
  Handle copy = 0;
  if (pmpi.Comm_group(comm, &group) != 0) return 0;
  const int code = pmpi.Comm_create(comm, group, &copy);
  pmpi.Group_free(&group);
  return code == 0 && pmpi.Comm_set_errhandler(copy, pmpi.errors_return) == 0 ? copy : 0;
}

void at_finalize(void (*work)(void*), void* context) {
  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the newest first.
  const auto run = [](Handle, int, void* value, void* function) {
    reinterpret_cast<void (*)(void*)>(function)(value);
    return 0;
  };
  int key = 0;
  pmpi.Comm_create_keyval(never_copy, run, &key, reinterpret_cast<void*>(work));
  pmpi.Comm_set_attr(pmpi.self, key, context);
}

}  // namespace tutti::mpi
