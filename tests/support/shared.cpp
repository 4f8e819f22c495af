#include "support/shared.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <thread>

namespace tutti::testing {

std::shared_ptr<void> map_shared(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

void Counter::await(int at_least) const {
  while (value() < at_least) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

/// Append-only and lock-free, so that a killed rank cannot block the others.
struct Store::Log {
  struct Entry {
    std::atomic<bool> ready;  // Its writer sets it last.
    std::size_t bytes;
    std::array<char, 256> key;
    std::array<char, 65536> value;
  };
  std::atomic<std::size_t> used;
  std::array<Entry, 512> entries;
};

std::shared_ptr<void> Store::make_log() { return map_shared(sizeof(Log)); }

tutti_store Store::describe() const { return {sizeof(tutti_store), log_.get(), set, get}; }

std::vector<std::string> Store::values() const {
  std::vector<std::string> all;
  for (const Log::Entry& entry : static_cast<Log*>(log_.get())->entries) {
    if (entry.ready) all.emplace_back(entry.value.data(), entry.bytes);
  }
  return all;
}

int Store::set(void* context, const char* key, const void* value, std::size_t bytes) {
  Log& log = *static_cast<Log*>(context);
  const std::size_t index = log.used++;
  if (index >= log.entries.size()) return -1;
  Log::Entry& entry = log.entries[index];
  if (std::strlen(key) >= entry.key.size() || bytes > entry.value.size()) return -1;
  std::copy_n(key, std::strlen(key), entry.key.data());
  std::copy_n(static_cast<const char*>(value), bytes, entry.value.data());
  entry.bytes = bytes;
  entry.ready = true;
  return 0;
}

int Store::get(void* context, const char* key, void* value, std::size_t capacity, std::size_t* bytes) {
  const Log& log = *static_cast<Log*>(context);
  for (std::size_t index = std::min(log.used.load(), log.entries.size()); index-- > 0;) {
    const Log::Entry& entry = log.entries[index];
    if (!entry.ready || std::strcmp(entry.key.data(), key) != 0) continue;
    *bytes = entry.bytes;
    std::copy_n(entry.value.data(), std::min(capacity, entry.bytes), static_cast<char*>(value));
    return 1;
  }
  return 0;
}

}  // namespace tutti::testing
