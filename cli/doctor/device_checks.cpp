#include "doctor/device_checks.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <tutti/tutti.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "base/error.hpp"
#include "memory/modules.hpp"

namespace tutti::cli {
namespace {

constexpr unsigned driver_seconds = 30;

std::string device_result(core::MemoryKind memory) {
  try {
    return "serves " + core::device_module(memory, tutti_version()).open_any({})->name();
  } catch (const std::exception& error) {
    return fmt::format("not available: {}", error.what());
  }
}

/// In a child, since a driver starts threads, and a broken one may crash or hang.
Finding check_device(core::MemoryKind memory) {
  const std::string topic = fmt::format("{} memory", name_of(memory));
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return {Grade::note, topic, "cannot make a pipe: " + core::system_message(errno)};
  const pid_t child = fork();
  if (child == 0) {
    alarm(driver_seconds);
    const std::string result = device_result(memory);
    _exit(write(ends[1], result.data(), result.size()) < 0 ? 1 : 0);
  }
  const int refusal = errno;
  while (child > 0 && waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  std::array<char, PIPE_BUF> result{};
  const ssize_t length = read(ends[0], result.data(), result.size());
  for (const int end : ends) close(end);
  if (child < 0) return {Grade::note, topic, "cannot start a process: " + core::system_message(refusal)};
  if (length > 0) return {Grade::ok, topic, std::string(result.data(), length)};
  return {
      Grade::note, topic, fmt::format("the driver crashed, or took over {} s to start", driver_seconds),
      memory == core::MemoryKind::cuda ? "see whether `nvidia-smi` works" : "see whether `sycl-ls` works"};
}

}  // namespace

Findings check_devices() {
  return {check_device(core::MemoryKind::cuda), check_device(core::MemoryKind::sycl)};
}

}  // namespace tutti::cli
