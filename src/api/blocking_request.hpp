// A thread's blocking calls share a few requests. So they allocate nothing, and a call that repeats a recent
// one is not checked and laid out again, which would be a fifth of a tiny call's time, and most of
// that of a fused call on small buffers.
#pragma once

#include "api/user_request.hpp"

namespace tutti::core {

class BlockingRequest {
 public:
  /// A call made from a callback finds the thread's requests taken, and makes others.
  BlockingRequest() : spare_(spare()), cache_(spare_ != nullptr ? std::exchange(spare_, nullptr) : make()) {}
  BlockingRequest(const BlockingRequest&) = delete;
  BlockingRequest& operator=(const BlockingRequest&) = delete;
  ~BlockingRequest() {
    cache_->general.selector.reset();
    delete std::exchange(spare_, cache_);
  }

  UserRequest& describe(Communicator& own, const tutti_call& given) {
    const std::optional<Key> key = key_of(own, given);
    if (!key) [[unlikely]] {
      cache_->general.describe(own, given, true);
      return cache_->general;
    }
    for (Recent& recent : cache_->recent) {
      if (recent.key != *key || (key->buffers > 1 && !has_the_others(recent, given))) continue;
      recent.request.repeat(own, given);
      return recent.request;
    }
    Recent& oldest = cache_->recent[cache_->misses++ % cache_->recent.size()];
    oldest.key = {};
    oldest.request.describe(own, given, true);
    oldest.others.assign(given.buffers + 1, given.buffers + given.buffer_count);
    // Its counts may change behind the same pointers.
    if (!has_counts(oldest.request.call.shape.operation)) oldest.key = *key;
    return oldest.request;
  }

 private:
  /// All that the description of a call with equal counts and no options depends on, but for further buffers.
  struct Key {
    const void* send;
    const void* receive;
    std::uint64_t count;
    std::uint64_t buffers;
    int operation, rank, type, op, tag;
    Rank self;
    int ranks;  ///< Zero in no call's.

    bool operator==(const Key&) const = default;
  };
  struct Recent {
    Key key{};
    std::vector<tutti_buffers> others;
    UserRequest request;
  };
  struct RequestCache {
    std::array<Recent, 4> recent;
    UserRequest general;
    unsigned misses = 0;
  };

  static std::optional<Key> key_of(const Communicator& own, const tutti_call& given) {
    const int operation = enum_value(given.operation);
    if (given.options != nullptr || given.buffer_count == 0 || given.buffers == nullptr ||
        operation == TUTTI_BARRIER)
      return std::nullopt;
    const tutti_buffers& first = *given.buffers;
    if (first.send_counts != nullptr || first.receive_counts != nullptr) return std::nullopt;
    return Key{first.send, first.receive,          first.count,          given.buffer_count, operation,
               given.rank, enum_value(given.type), enum_value(given.op), given.tag,          own.rank(),
               own.size()};
  }

  static bool has_the_others(const Recent& recent, const tutti_call& given) {
    return std::memcmp(recent.others.data(), given.buffers + 1,
                       recent.others.size() * sizeof(tutti_buffers)) == 0;
  }

  /// A plain pointer, so that it is still valid when a static destructor makes a call.
  static RequestCache*& spare() {
    thread_local RequestCache* cache = nullptr;
    return cache;
  }

  static RequestCache* make() {
    struct Cleanup {
      ~Cleanup() { delete std::exchange(spare(), nullptr); }
    };
    thread_local const Cleanup at_the_threads_end;
    return new RequestCache;
  }

  RequestCache*& spare_;
  RequestCache* cache_;
};

}  // namespace tutti::core
