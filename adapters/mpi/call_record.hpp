// Tells whether a call is the same as the last one that was translated. Translating takes as long as a small
// call.
#pragma once

#include <cstring>
#include <vector>

#include "invocation.hpp"

namespace tutti::mpi {

/// Grows whenever a communicator, datatype or operator is freed, since its handle may come to mean another.
inline constinit std::atomic<std::uint64_t> freed_objects = 0;

class CallRecord {
 public:
  /// Before the call is read.
  void clear() {
    entry_ = nullptr;
    freed_ = freed_objects.load(std::memory_order_acquire);
    arrays_.clear();
    contents_.clear();
  }
  /// An array among its arguments, whose contents may change behind the same address.
  void add_array(Word address, std::size_t bytes) {
    const auto* data = reinterpret_cast<const std::byte*>(address);
    arrays_.emplace_back(data, bytes);
    contents_.insert(contents_.end(), data, data + bytes);
  }
  /// Once it is ready to run.
  void finish(const Invocation& call) {
    entry_ = &call.entry;
    words_ = call.words;
  }
  void forget() { entry_ = nullptr; }

  [[nodiscard]] bool matches(const Invocation& call) const {
    if (entry_ != &call.entry || freed_ != freed_objects.load(std::memory_order_acquire)) return false;
    for (std::size_t i = 0; i < call.entry.counts.size(); ++i) {
      if (words_[i] != call.words[i]) return false;
    }
    const std::byte* known = contents_.data();
    for (const auto& [data, bytes] : arrays_) {
      if (bytes > 0 && std::memcmp(data, known, bytes) != 0) return false;
      known += bytes;
    }
    return true;
  }

 private:
  const Entry* entry_ = nullptr;
  std::uint64_t freed_ = 0;
  decltype(Invocation::words) words_{};
  std::vector<std::pair<const std::byte*, std::size_t>> arrays_;
  std::vector<std::byte> contents_;
};

}  // namespace tutti::mpi
