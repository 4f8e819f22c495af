#include "diagnostics.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

namespace tutti::mpi {
namespace {

constinit std::atomic<bool> has_last_warning = false;
constinit const std::string* last_warning = nullptr;

/// Open MPI's limit, which is the lower.
constexpr std::size_t longest_error_string = 255;

}  // namespace

void print_log(const char* level, const std::string& text) {
  std::fprintf(stderr, "tutti %s [pid %d]: %s\n", level, getpid(), text.c_str());
}

int raise(Handle comm, const std::string& text) {
  static constinit std::mutex mutex;
  static constinit int own_code = 0;
  int code = pmpi.error_other;
  if (const std::scoped_lock lock(mutex); own_code != 0 || pmpi.Add_error_code(code, &own_code) == 0) {
    pmpi.Add_error_string(own_code, ("tutti: " + text).substr(0, longest_error_string).c_str());
    code = own_code;
  }
  return raise(comm, code);
}

int raise(Handle comm, int error_class) {
  pmpi.Comm_call_errhandler(comm, error_class);
  return error_class;
}

int await(Handle& request, int seconds, const char* warning) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (bool warned = false;;) {
    int done = 0;
    Status status;
    if (const int code = pmpi.Test(&request, &done, &status); code != 0 || done != 0) return code;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 10ms) {
      std::this_thread::sleep_for(100us);
    } else if (waited > 30us) {
      std::this_thread::yield();
    }
    if (warning != nullptr && waited > seconds * 1s && !std::exchange(warned, true))
      print_log("warning", warning);
  }
}

void warn_at_the_end(std::string text) {
  if (!has_last_warning.exchange(true)) last_warning = new std::string(std::move(text));
}

void finish_warnings(Handle world) {
  int rank = 0;
  pmpi.Comm_rank(world, &rank);
  const std::int64_t claim = last_warning != nullptr ? INT32_MAX - rank : 0;
  std::int64_t first = 0;
  Handle request = 0;
  if (pmpi.Iallreduce(&claim, &first, 1, pmpi.int64, pmpi.max, world, &request) == 0) await(request);
  if (last_warning != nullptr && claim == first) print_log("warning", *last_warning);
}

[[gnu::noinline]] void notify_monitor(const char* event) {
  const char* name = getenv("LIBTUTTI_MPI_WITNESS");  // NOLINT(concurrency-mt-unsafe)
  sockaddr_un address{AF_UNIX};
  if (name == nullptr || std::strlen(name) >= sizeof address.sun_path) return;
  std::memcpy(address.sun_path + 1, name, std::strlen(name));
  const int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return;
  sendto(descriptor, event, std::strlen(event), MSG_DONTWAIT | MSG_NOSIGNAL,
         reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + std::strlen(name));
  close(descriptor);
}

}  // namespace tutti::mpi
