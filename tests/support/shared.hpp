// State that ranks share behind tutti's back. Make it before the ranks start, be they threads or processes.
#pragma once

#include <tutti/tutti.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <type_traits>
#include <vector>

namespace tutti::testing {

/// Zeroed memory that survives a fork as one copy.
std::shared_ptr<void> map_shared(std::size_t bytes);

template <class T>
  requires std::is_trivially_destructible_v<T>
class Shared {
 public:
  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  std::shared_ptr<void> memory_ = map_shared(sizeof(T));
  T* value_ = new (memory_.get()) T;
};

/// Orders events on different ranks, so that no test depends on timing.
class Counter {
 public:
  void add() const { ++*value_; }
  [[nodiscard]] int value() const { return *value_; }
  void await(int at_least) const;

 private:
  Shared<std::atomic<int>> value_;
};

/// A key-value store in which the latest `set` of a key wins.
class Store {
 public:
  [[nodiscard]] tutti_store describe() const;
  /// All that has ever been set.
  [[nodiscard]] std::vector<std::string> values() const;

 private:
  struct Log;
  static int set(void* context, const char* key, const void* value, std::size_t bytes);
  static int get(void* context, const char* key, void* value, std::size_t capacity, std::size_t* bytes);
  static std::shared_ptr<void> make_log();

  std::shared_ptr<void> log_ = make_log();
};

}  // namespace tutti::testing
