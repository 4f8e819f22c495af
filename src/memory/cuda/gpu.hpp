// What all of a process's streams on one GPU share. It is thread-safe, and never destroyed.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "memory/cuda/driver.hpp"

namespace tutti::core::cuda {

class Gpu {
 public:
  /// Takes the device's primary context, which is the one that CUDA's run-time library uses.
  explicit Gpu(int ordinal);

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] CUfunction kernel(Type in, Type out) const { return kernels_.at({in, out}); }

  // The context must be current for these.
  std::unique_ptr<Event> record(CUstream stream);
  std::unique_ptr<StreamHold> hold(CUstream stream);

 private:
  class PooledEvent;
  class WordHold;

  /// In pinned memory. A stream waits until it has reached a number, and it only grows, so it can serve the
  /// next hold before the stream has passed the last.
  using Word = std::atomic<std::uint32_t>;

  Word& take_word();

  CUcontext context_ = nullptr;
  std::string name_;
  std::map<std::pair<Type, Type>, CUfunction> kernels_;
  std::mutex mutex_;
  std::vector<CUevent> spare_events_;
  std::vector<Word*> spare_words_;
};

}  // namespace tutti::core::cuda
