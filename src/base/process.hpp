// What belongs to this process and not to a child that it forks: descriptors, threads and singletons.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace tutti::core {

namespace detail {
extern std::atomic<unsigned> forks;
}

/// Changes in the child at each fork. An object stamped with another value is the parent's.
inline unsigned generation() { return detail::forks.load(std::memory_order_relaxed); }

/// Starts counting forks. Opening a descriptor does so too.
void watch_forks();

/// This process's only T. It is never destroyed, since other threads may run during exit.
template <class T>
T& per_process() {
  struct Holder {
    unsigned generation;
    Holder* inherited;  // Its locks may be held by threads that the fork did not copy.
    T value{};
  };
  static std::atomic<Holder*> current{nullptr};
  Holder* seen = current.load(std::memory_order_acquire);
  if (seen != nullptr && seen->generation == generation()) [[likely]]
    return seen->value;
  watch_forks();
  std::unique_ptr<Holder> fresh(new Holder{generation(), seen});
  return current.compare_exchange_strong(seen, fresh.get()) ? fresh.release()->value : seen->value;
}

/// An owned descriptor. A forked child closes its copy, or a dead rank would look alive to its peers.
class Fd {
 public:
  Fd() = default;
  Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)), generation_(other.generation_) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(generation_, other.generation_);
    return *this;
  }
  ~Fd();

  /// Owns what `open` returns, with no fork in between. If that is negative: empty, with errno kept.
  static Fd try_open(const std::function<int()>& open);
  /// The same, but a failure is reported as "cannot <action>".
  static Fd open(std::string_view action, const std::function<int()>& open);

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
  unsigned generation_ = 0;
};

/// A named thread that takes no signals, so that they reach the program's own threads.
std::thread start_thread(const char* name, std::function<void()> body);

/// From the environment; empty if it is not set.
std::string variable(const char* name);

/// The user's id as it is outside this user namespace; empty if that cannot be told.
std::string user_identity();

/// Unpredictable hexadecimal digits.
std::string random_text(std::size_t digits);

/// Compares secrets in a time that does not show where they differ.
bool same_secret(std::string_view a, std::string_view b);

}  // namespace tutti::core
