// What libtutti.so loads this library for: tutti_join_mpi, and tutti_join with transport=mpi.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <string_view>
#include <vector>

#include "core.hpp"
#include "job.hpp"

namespace tutti::mpi {
namespace {

// NOLINTBEGIN(concurrency-mt-unsafe): the environment is only read.

/// The MPI must be the launcher's, and the mpiexec on the path is most likely that.
std::vector<std::string> likely_libraries() {
  const std::string launcher = core.launch_value("launcher");
  std::vector<std::string> folders;
  const char* path = getenv("PATH");
  for (std::string_view rest = path != nullptr ? path : ""; !rest.empty() && folders.empty();) {
    const std::string folder(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    if (folder.starts_with('/') && access((folder + "/mpiexec").c_str(), X_OK) == 0)
      folders.push_back(folder + "/../lib/");
  }
  folders.emplace_back();
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    if (launcher != "hydra") paths.push_back(folder + "libmpi.so.40");
    if (launcher != "openmpi")
      paths.insert(paths.end(), {folder + "libmpi.so.12", folder + "libmpich.so.12"});
  }
  return paths;
}

/// Why none can be loaded; empty once one is.
std::string load_an_mpi(const std::string& given) {
  std::string attempts;
  for (const std::string& path : given.empty() ? likely_libraries() : std::vector{given}) {
    // Global, since Open MPI's plug-ins look for its symbols there.
    const bool loaded = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr;
    if (loaded && pmpi.find()) return {};
    attempts += "; " + (loaded ? path + " is no MPI" : dlerror());
  }
  return "transport=mpi needs an MPI library, which mpi_library can name" + attempts;
}

// NOLINTEND(concurrency-mt-unsafe)

std::string start_mpi(const tutti_config& config) {
  // An MPI that starts alone may set a launcher's variables, so they are read first.
  const long launched = std::max(std::strtol(core.launch_value("size").c_str(), nullptr, 10),
                                 std::strtol(core.value_of(config, "size").c_str(), nullptr, 10));
  int level = 0;
  if (pmpi.Init_thread(nullptr, nullptr, pmpi.thread_multiple, &level) != 0) return "MPI_Init_thread failed";
  // After a failure MPI_Finalize would wait for the other ranks, where the launcher should end them.
  on_exit(
      [](int status, void* parent) {
        int finalized = 0;
        pmpi.Finalized(&finalized);
        if (status == 0 && finalized == 0 && reinterpret_cast<std::intptr_t>(parent) == getpid())
          pmpi.Finalize();
      },
      reinterpret_cast<void*>(static_cast<std::intptr_t>(getpid())));

  int size = 0;
  pmpi.Comm_size(pmpi.world, &size);
  if (size > 1 || launched <= 1) return {};
  return "this process is one of " + std::to_string(launched) + ", but " + pmpi.path +
         " finds no others; with transport=mpi, start the job by that MPI's launcher, or name another in "
         "mpi_library";
}

/// Why MPI cannot be used; empty if it can.
std::string prepare(const tutti_config& config, bool may_start) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (std::string why = core.load(); !why.empty()) return why;
  if (!pmpi.find()) {
    if (!may_start) return "the program has loaded no MPI as a shared library";
    if (std::string why = load_an_mpi(core.value_of(config, "mpi_library")); !why.empty()) return why;
  }
  if (pmpi.abi == Abi::unknown)
    return std::string(pmpi.path) +
           " has neither Open MPI's binary interface, nor MPICH's, nor the standard one";
  int started = 0;
  int finalized = 0;
  pmpi.Initialized(&started);
  pmpi.Finalized(&finalized);
  if (finalized != 0) return "MPI_Finalize has been called";
  return started != 0 ? "" : may_start ? start_mpi(config) : "MPI_Init has not been called";
}

Joined join_for_program(Word given, const tutti_config& config) {
  if (std::string why = prepare(config, given == 0); !why.empty()) return {nullptr, TUTTI_ERROR_SYSTEM, why};
  const Handle comm = given == 0 ? pmpi.world : pmpi.handle(given);
  int inter = 0;
  if (comm == pmpi.no_comm || pmpi.Comm_test_inter(comm, &inter) != 0 || inter != 0)
    return {nullptr, TUTTI_ERROR_ARGUMENT, "mpi_comm must be an intra-communicator"};
  int level = 0;
  pmpi.Query_thread(&level);
  return join(comm, config, level == pmpi.thread_multiple);
}

}  // namespace
}  // namespace tutti::mpi

extern "C" TUTTI_API tutti_status tutti_mpi_module_join(uintptr_t mpi_comm, const tutti_config* given,
                                                        tutti_comm** comm, const char** message) {
  tutti_config config = given != nullptr ? *given : tutti_config{};
  config.size = sizeof config;
  thread_local tutti::mpi::Joined joined;
  joined = tutti::mpi::join_for_program(mpi_comm, config);
  *comm = joined.comm;
  *message = joined.message.c_str();
  return joined.status;
}
