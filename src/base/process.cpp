#include "base/process.hpp"

#include <pthread.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/error.hpp"

namespace tutti::core {

std::atomic<unsigned> detail::forks{0};

namespace {

struct OpenDescriptors {
  std::mutex mutex;
  std::vector<bool> is_open;
};

OpenDescriptors& descriptors() {
  static auto* const all = new OpenDescriptors;
  return *all;
}

void close_in_child() {
  auto& is_open = descriptors().is_open;
  for (std::size_t number = 0; number < is_open.size(); ++number) {
    if (is_open[number]) close(static_cast<int>(number));
    is_open[number] = false;
  }
  detail::forks.fetch_add(1, std::memory_order_relaxed);
  descriptors().mutex.unlock();
}

}  // namespace

void watch_forks() {
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { descriptors().mutex.lock(); }, [] { descriptors().mutex.unlock(); }, close_in_child);
}

Fd::~Fd() {
  if (number_ < 0 || generation_ != generation()) return;
  const int error = errno;
  const std::scoped_lock lock(descriptors().mutex);
  descriptors().is_open[static_cast<std::size_t>(number_)] = false;
  close(number_);
  errno = error;
}

Fd Fd::try_open(const std::function<int()>& open) {
  watch_forks();
  OpenDescriptors& all = descriptors();
  const std::scoped_lock lock(all.mutex);
  Fd fd;
  const int number = open();
  if (number < 0) return fd;
  const auto index = static_cast<std::size_t>(number);
  if (all.is_open.size() <= index) all.is_open.resize(index + 1024);
  all.is_open[index] = true;
  fd.number_ = number;
  fd.generation_ = generation();
  return fd;
}

Fd Fd::open(std::string_view action, const std::function<int()>& open) {
  Fd fd = try_open(open);
  if (!fd) fail_system(action);
  return fd;
}

std::thread start_thread(const char* name, std::function<void()> body) {
  struct SignalsBlocked {
    sigset_t before{};
    SignalsBlocked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  } const inherited_by_the_thread;
  try {
    return std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      body();
    });
  } catch (const std::system_error& error) {
    fail(Status::system, "cannot start a thread: {} (see `ulimit -u` and `ulimit -v`)", error.what());
  }
}

std::string variable(const char* name) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return text == nullptr ? "" : text;
}

std::string user_identity() {
  const std::uint64_t own = geteuid();
  std::ifstream map("/proc/self/uid_map");
  for (std::uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
    if (own - inside < count) return std::to_string(outside + own - inside);
  }
  return "";
}

std::string random_text(std::size_t digits) {
  std::string text(digits, '0');
  if (getentropy(text.data(), text.size()) != 0) fail_system("get random bytes");
  for (char& c : text) c = "0123456789abcdef"[c & 15];
  return text;
}

bool same_secret(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < a.size(); ++i) difference |= a[i] ^ b[i];
  return difference == 0;
}

}  // namespace tutti::core
