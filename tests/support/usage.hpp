// What this process holds of descriptors, threads and memory.
#pragma once

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iterator>

namespace tutti::testing {

inline std::ptrdiff_t entries_of(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}
inline std::ptrdiff_t open_descriptors() { return entries_of("/proc/self/fd"); }
inline std::ptrdiff_t running_threads() { return entries_of("/proc/self/task"); }

struct Usage {
  Usage() {
    std::int64_t mapped_pages = 0;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_bytes;
    resident_bytes *= sysconf(_SC_PAGESIZE);
    const struct mallinfo2 heap = mallinfo2();
    allocated_bytes = static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
  }

  std::ptrdiff_t descriptors = open_descriptors();
  std::ptrdiff_t threads = running_threads();
  std::int64_t resident_bytes = 0;
  std::int64_t allocated_bytes = 0;
};

}  // namespace tutti::testing
