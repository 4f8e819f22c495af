// Memory that all ranks share, since the test network's hosts are one machine. Barriers, commands and times
// pass through it, so that only the timed calls use the network or reach a tuner.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <ctime>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace network {

/// Ends with a zero.
using Text = std::array<char, 1024>;

inline void write(Text& text, std::string_view value) {
  text.at(value.copy(text.data(), text.size() - 1)) = 0;
}

/// What one rank saw of one call.
struct Outcome {
  double seconds;
  Text algorithm;
  Text refusal;
};

/// Each field is written before a barrier and read after it.
class SharedState {
 public:
  /// All ranks name the same file, which starts empty.
  SharedState(const char* path, int ranks) : ranks_(ranks) {
    if (ranks > most_ranks) throw std::invalid_argument("more than " + std::to_string(most_ranks) + " ranks");
    const int file = open(path, O_RDWR | O_CLOEXEC);
    void* memory = file < 0 || ftruncate(file, sizeof(Shared)) != 0
                       ? MAP_FAILED
                       : mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path);
    close(file);
    shared_ = static_cast<Shared*>(memory);
  }
  SharedState(const SharedState&) = delete;
  SharedState& operator=(const SharedState&) = delete;
  ~SharedState() { munmap(shared_, sizeof(Shared)); }

  [[nodiscard]] Text& command() const { return shared_->command; }
  [[nodiscard]] Outcome& outcome(int rank) const { return shared_->outcomes.at(rank); }

  /// It sleeps, to leave the cores to ranks that are still being timed. `meanwhile` runs each millisecond.
  void barrier(void (*meanwhile)() = nullptr) {
    const std::uint32_t before = passed_++;
    if (shared_->arrivals.fetch_add(1) + 1 == passed_ * ranks_) {
      shared_->passed = passed_;
      syscall(SYS_futex, &shared_->passed, FUTEX_WAKE, INT_MAX);
    }
    const timespec millisecond{0, 1'000'000};
    while (shared_->passed == before) {
      if (meanwhile != nullptr) meanwhile();
      syscall(SYS_futex, &shared_->passed, FUTEX_WAIT, before, meanwhile != nullptr ? &millisecond : nullptr);
    }
  }

 private:
  static constexpr int most_ranks = 256;

  struct Shared {
    std::atomic<std::uint32_t> arrivals;  // every rank adds one for each barrier
    std::atomic<std::uint32_t> passed;    // the last rank to arrive writes it
    Text command;                         // rank 0 writes it
    std::array<Outcome, most_ranks> outcomes;
  };

  std::uint32_t ranks_;
  std::uint32_t passed_ = 0;
  Shared* shared_;
};

}  // namespace network
