// A barrier that belongs to neither library, so that both start each call from the same state.
#pragma once

#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

namespace versus {

class Barrier {
 public:
  Barrier(int rank, int ranks, bool oversubscribed) : ranks_(ranks), oversubscribed_(oversubscribed) {
    // Not an MPI window: an MPI that is forced onto TCP refuses to share memory.
    int file = rank == 0 ? memfd_create("versus", MFD_CLOEXEC) : -1;
    if (rank == 0) require(file >= 0 && ftruncate(file, sizeof *arrivals_) == 0);
    std::array<int, 2> owner{getpid(), file};
    MPI_Bcast(owner.data(), 2, MPI_INT, 0, MPI_COMM_WORLD);
    const std::string path = "/proc/" + std::to_string(owner[0]) + "/fd/" + std::to_string(owner[1]);
    if (rank != 0) file = open(path.c_str(), O_RDWR | O_CLOEXEC);
    require(file >= 0);
    void* memory = mmap(nullptr, sizeof *arrivals_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(memory != MAP_FAILED);
    arrivals_ = static_cast<std::atomic<std::uint64_t>*>(memory);
    MPI_Barrier(MPI_COMM_WORLD);
    close(file);
  }
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() { munmap(arrivals_, sizeof *arrivals_); }

  /// Returns when all ranks have come, and calls `meanwhile` until then.
  void wait(auto meanwhile) {
    due_ += ranks_;
    arrivals_->fetch_add(1);
    while (arrivals_->load() < due_) {
      meanwhile();
      if (oversubscribed_) sched_yield();
    }
  }

 private:
  static void require(bool done) {
    if (!done)
      throw std::system_error(errno, std::generic_category(), "cannot share memory between the ranks");
  }

  int ranks_;
  bool oversubscribed_;
  std::uint64_t due_ = 0;
  std::atomic<std::uint64_t>* arrivals_;  // every rank adds one for each wait
};

}  // namespace versus
