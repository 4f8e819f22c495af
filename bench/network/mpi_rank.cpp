// The network benchmark's rank for Open MPI. A command's settings are MCA parameters with whole numbers.
#include <mpi.h>

#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

#include "rank.hpp"

namespace network {
namespace {

/// Returns the value that it replaces.
int set_parameter(const std::string& name, int value) {
  int index = 0;
  int count = 0;
  int old = 0;
  MPI_T_cvar_handle handle{};
  if (MPI_T_cvar_get_index(name.c_str(), &index) != MPI_SUCCESS ||
      MPI_T_cvar_handle_alloc(index, nullptr, &handle, &count) != MPI_SUCCESS ||
      MPI_T_cvar_read(handle, &old) != MPI_SUCCESS || MPI_T_cvar_write(handle, &value) != MPI_SUCCESS) {
    throw std::invalid_argument("cannot set " + name + " to " + std::to_string(value));
  }
  MPI_T_cvar_handle_free(&handle);
  return old;
}

/// MPI's default error handler ends the job, so its results need no check.
class Mpi : public FourCollectives {
 public:
  Mpi() {
    int threads = 0;
    MPI_Init(nullptr, nullptr);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &threads);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
  }

  /// An MPI may return with sends still queued, and moves them only inside another call.
  static void progress() {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  static std::string algorithm() { return "unknown"; }
  static const char* report() { throw std::invalid_argument("Open MPI gives no report"); }

  static void finish() {
    MPI_T_finalize();
    MPI_Finalize();
  }

  /// A communicator keeps the parameters that held when it was made, so one job can try them all.
  void use(const std::string& settings) {
    const auto [entry, is_new] = communicators_.try_emplace(settings);
    if (is_new) {
      std::map<std::string, int> before;
      std::istringstream words(settings);
      for (std::string word; words >> word;) {
        const std::string name = word.substr(0, word.find('='));
        before[name] = set_parameter(name, std::stoi(word.substr(name.size() + 1)));
      }
      MPI_Comm_dup(MPI_COMM_WORLD, &entry->second);
      MPI_Barrier(entry->second);
      for (const auto& [name, value] : before) set_parameter(name, value);
    }
    comm_ = entry->second;
  }

  void allreduce(const float* in, float* out, int count, bool /*in_place*/) const {
    MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, comm_);
  }
  void allgather(const float* in, float* out, int block, bool /*in_place*/) const {
    MPI_Allgather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, comm_);
  }
  void alltoall(const float* in, float* out, int block, bool /*in_place*/) const {
    MPI_Alltoall(in, block, MPI_FLOAT, out, block, MPI_FLOAT, comm_);
  }
  void broadcast(float* data, int count, int root) const { MPI_Bcast(data, count, MPI_FLOAT, root, comm_); }

 private:
  int rank_ = 0;
  int size_ = 0;
  MPI_Comm comm_ = MPI_COMM_WORLD;
  std::map<std::string, MPI_Comm> communicators_{{"", MPI_COMM_WORLD}};
};

}  // namespace
}  // namespace network

int main(int argc, char** argv) { return network::run<network::Mpi>(argc, argv); }
