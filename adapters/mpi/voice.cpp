#include "voice.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "core.hpp"

namespace tutti::mpi {
namespace {

constexpr std::array reason_texts{
    "",
    "it does not block",
    "it is among neighbours",
    "it is on an inter-communicator",
    "the communicator has processes of another MPI_COMM_WORLD",
    "the communicator has one rank",
    "the communicator is being freed",
    "the communicator has been revoked",
    "the communicator has had no call yet that waits for all ranks, in which tutti could set it up",
    "tutti could not set the communicator up",
    "MPI made such float reductions before tutti set the communicator up, and their bits must repeat",
    "between hosts, tutti's algorithms could make a rank wait that MPI lets go",
    "the algorithm that another library's setting names could make a rank wait that MPI lets go",
    "the algorithm that a setting names cannot serve it",
    "this MPI takes GPU buffers (see mpi_host_buffers)",
    "a setting forces direct",
    "it has no data",
    "some blocks are empty, and MPI does not wait for them",
    "the operator is the program's own",
    "the operator is MPI_MINLOC or MPI_MAXLOC",
    "tutti has no such arithmetic for the datatype",
    "an argument is invalid, which MPI reports",
};
static_assert(reason_texts.size() == static_cast<std::size_t>(Reason::invalid) + 1);

constinit std::array<std::array<std::atomic<std::uint64_t>, reason_texts.size()>, call_names.size()> tally{};

constinit std::atomic<bool> has_last_warning = false;
constinit const std::string* last_warning = nullptr;

/// Open MPI's limit, which is the lower.
constexpr std::size_t longest_error_string = 255;

}  // namespace

void say(const char* level, const std::string& text) {
  std::fprintf(stderr, "tutti %s [pid %d]: %s\n", level, getpid(), text.c_str());
}

int raise(Handle comm, const std::string& text) {
  static constinit std::mutex mutex;
  static constinit int own_code = 0;
  int code = beneath.error_other;
  if (const std::scoped_lock lock(mutex); own_code != 0 || beneath.Add_error_code(code, &own_code) == 0) {
    beneath.Add_error_string(own_code, ("tutti: " + text).substr(0, longest_error_string).c_str());
    code = own_code;
  }
  return raise(comm, code);
}

int raise(Handle comm, int error_class) {
  beneath.Comm_call_errhandler(comm, error_class);
  return error_class;
}

int await(Handle& request, int seconds, const char* warning) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (bool warned = false;;) {
    int done = 0;
    Status status;
    if (const int code = beneath.Test(&request, &done, &status); code != 0 || done != 0) return code;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 10ms) {
      std::this_thread::sleep_for(100us);
    } else if (waited > 30us) {
      std::this_thread::yield();
    }
    if (warning != nullptr && waited > seconds * 1s && !std::exchange(warned, true)) say("warning", warning);
  }
}

void warn_at_the_end(std::string text) {
  if (!has_last_warning.exchange(true)) last_warning = new std::string(std::move(text));
}

void finish_warnings(Handle world) {
  int rank = 0;
  beneath.Comm_rank(world, &rank);
  const std::int64_t claim = last_warning != nullptr ? INT32_MAX - rank : 0;
  std::int64_t first = 0;
  Handle request = 0;
  if (beneath.Iallreduce(&claim, &first, 1, beneath.int64, beneath.max, world, &request) == 0) await(request);
  if (last_warning != nullptr && claim == first) say("warning", *last_warning);
}

[[gnu::noinline]] int pass(const Invocation& call, Reason reason) {
  tally[static_cast<std::size_t>(call.entry.call)][static_cast<std::size_t>(reason)].fetch_add(
      1, std::memory_order_relaxed);
  return call.pass();
}

void report_passed(tutti_comm* world) {
  for (std::size_t call = 0; call < tally.size(); ++call) {
    for (std::size_t reason = 0; reason < reason_texts.size(); ++reason) {
      if (const std::uint64_t calls = tally[call][reason]; calls > 0)
        core.report_passed(world, call_names[call], reason_texts[reason], calls);
    }
  }
}

[[gnu::noinline]] void tell_witness(const char* event) {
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
