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

Handle Library::predefined(const Predefined& name) const {
  if (abi != Abi::openmpi) return abi == Abi::mpich ? name.mpich : name.standard;
  const std::string full = std::string("ompi_") + name.openmpi;
  // A program may hold its own copy of the object, which the library then uses too.
  void* address = dlsym(RTLD_DEFAULT, full.c_str());
  return reinterpret_cast<Handle>(address != nullptr ? address : symbol(full.c_str()));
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
  // Any library may be asked this before it has started. One with an interface of its own gives -1.
  int major = -1;
  int minor = -1;
  if (auto* version = reinterpret_cast<int (*)(int*, int*)>(symbol("PMPI_Abi_get_version")))
    version(&major, &minor);
  const std::string_view name(file);
  if (major == 1) {
    abi = Abi::standard;
  } else if (name.find("_abi", name.rfind('/') + 1) == std::string_view::npos) {
    abi = defines("ompi_mpi_comm_world") ? Abi::openmpi : defines("MPIR_Dup_fn") ? Abi::mpich : Abi::unknown;
  }
  if (abi != Abi::unknown && !read_interface()) abi = Abi::unknown;
  return true;
}

bool Library::read_interface() {
  static_cast<Constants&>(*this) = constants_by_abi[static_cast<std::size_t>(abi)];
  world = predefined({"mpi_comm_world", 0x44000000, 0x101});
  self = predefined({"mpi_comm_self", 0x44000001, 0x102});
  no_comm = predefined({"mpi_comm_null", 0x04000000, 0x100});
  no_type = predefined({"mpi_datatype_null", 0x0c000000, 0x200});
  no_op = predefined({"mpi_op_null", 0x18000000, 0x20});
  no_request = predefined({"request_null", 0x2c000000, 0x180});
  no_info = predefined({"mpi_info_null", 0x1c000000, 0x130});
  byte = predefined({"mpi_byte", 0x4c00010d, 0x247});
  int64 = predefined({"mpi_int64_t", 0x4c00083a, 0x258});
  sum = predefined({"mpi_op_sum", 0x58000003, 0x21});
  max = predefined({"mpi_op_max", 0x58000001, 0x23});
  bitwise_or = predefined({"mpi_op_bor", 0x58000008, 0x29});
  errors_return = predefined({"mpi_errors_return", 0x54000001, 0x143});

  bool complete = true;
#define TUTTI_LOAD(name, ...) \
  complete &= ((name) = reinterpret_cast<decltype(name)>(symbol("PMPI_" #name))) != nullptr;
  TUTTI_MPI_FUNCTIONS(TUTTI_LOAD)
  if (!complete) return false;
  TUTTI_LATER_MPI_FUNCTIONS(TUTTI_LOAD)
#undef TUTTI_LOAD
  Comm_is_revoked = reinterpret_cast<decltype(Comm_is_revoked)>(symbol("PMPIX_Comm_is_revoked"));
  std::string version(abi == Abi::standard ? 8192 : 0, '\0');  // MPI_MAX_LIBRARY_VERSION_STRING
  if (int length = 0; !version.empty()) Get_library_version(version.data(), &length);
  vendor = abi == Abi::openmpi || version.starts_with("Open MPI") ? Vendor::openmpi : Vendor::mpich;
  // Intel MPI 2021.17 has two error handlers the other way round. With the wrong one, tutti would end the
  // job.
  if (!version.starts_with("Intel")) return true;
  errors_return = 0x142;
  return version.starts_with("Intel(R) MPI Library 2021.17");
}

Handle private_copy(Handle comm) {
  Handle group = 0;
  Handle copy = 0;
  if (pmpi.Comm_group(comm, &group) != 0) return 0;
  const int code = pmpi.Comm_create(comm, group, &copy);
  pmpi.Group_free(&group);
  return code == 0 && pmpi.Comm_set_errhandler(copy, pmpi.errors_return) == 0 ? copy : 0;
}

}  // namespace tutti::mpi
