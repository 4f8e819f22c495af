// A thread keeps the last few requests that have ended. So its calls allocate nothing, and a call that
// repeats a recent one is not checked and laid out again, which would be a fifth of a tiny call's time, and
// most of that of a fused call on small buffers.
#pragma once

#include "api/user_request.hpp"

namespace tutti::core {

/// All that the description of a call depends on, if it has equal counts, host memory and no settings.
class CallKey {
 public:
  [[nodiscard]] bool matches(const Communicator& own, const tutti_call& given, bool blocking) const {
    return is_known() && given.buffer_count == buffer_count_ && given.buffers != nullptr &&
           given.buffers->count == count_ && given.buffers->send == send_ &&
           given.buffers->receive == receive_ && scalars_of(own, given, blocking) == scalars_ &&
           (given.options == nullptr ? options_.size == 0 : has_options(*given.options)) &&
           (others_.empty() ||
            std::memcmp(others_.data(), given.buffers + 1, others_.size() * sizeof(tutti_buffers)) == 0);
  }

  [[nodiscard]] bool is_known() const { return buffer_count_ != 0; }
  void forget() { buffer_count_ = 0; }
  /// For a call that has just been described, as `call`.
  void remember(const Communicator& own, const tutti_call& given, bool blocking, const Call& call) {
    const tutti_options* options = given.options;
    // Counts may change behind the same pointers, and so may settings and layouts.
    if (has_counts(call.shape.operation) || call.shape.operation == Operation::barrier ||
        call.device != nullptr ||
        (options != nullptr && (options->size != sizeof *options || options->settings != nullptr ||
                                options->send_layouts != nullptr || options->receive_layouts != nullptr)))
      return;
    others_.assign(given.buffers + 1, given.buffers + given.buffer_count);
    send_ = given.buffers->send;
    receive_ = given.buffers->receive;
    count_ = given.buffers->count;
    scalars_ = scalars_of(own, given, blocking);
    options_.size = 0;
    if (options != nullptr) std::memcpy(&options_, options, sizeof options_);
    buffer_count_ = given.buffer_count;
  }

 private:
  struct Scalars {
    int operation, rank, type, op, tag;
    Rank self;
    int ranks;
    bool blocking;

    bool operator==(const Scalars&) const = default;
  };

  static Scalars scalars_of(const Communicator& own, const tutti_call& given, bool blocking) {
    return {enum_value(given.operation),
            given.rank,
            enum_value(given.type),
            enum_value(given.op),
            given.tag,
            own.rank(),
            own.size(),
            blocking};
  }

  /// But for the callback, which a request takes anew each time.
  [[nodiscard]] bool has_options(const tutti_options& given) const {
    const auto agree = [&](std::size_t begin, std::size_t end) {
      return std::memcmp(reinterpret_cast<const char*>(&given) + begin,
                         reinterpret_cast<const char*>(&options_) + begin, end - begin) == 0;
    };
    return options_.size != 0 && given.size == options_.size &&
           agree(0, offsetof(tutti_options, completion)) &&
           agree(offsetof(tutti_options, memory), sizeof given);
  }

  std::size_t buffer_count_ = 0;  ///< Zero matches no call.
  std::uint64_t count_ = 0;
  const void* send_ = nullptr;
  const void* receive_ = nullptr;
  Scalars scalars_{};
  std::vector<tutti_buffers> others_;
  tutti_options options_{};  ///< Of no size if the call had none.
};

}  // namespace tutti::core

struct tutti_request final : tutti::core::UserRequest {
  tutti::core::CallKey key;
};

namespace tutti::core {

class RequestCache {
 public:
  static void give_back(tutti_request* request) noexcept {
    std::unique_ptr<tutti_request> owned(request);
    request->let_go();
    RequestCache* cache = of_this_thread();
    if (cache == nullptr) return;
    Slot* const hole = cache->find_hole();
    (hole != nullptr ? *hole : cache->oldest()) = std::move(owned);
  }

  struct GiveBack {
    void operator()(tutti_request* request) const { give_back(request); }
  };
  using Borrowed = std::unique_ptr<tutti_request, GiveBack>;

  /// Checks the call, unless it is known.
  static Borrowed take(Communicator& own, const tutti_call& given, bool blocking) {
    RequestCache* cache = of_this_thread();
    if (cache == nullptr) [[unlikely]]
      return describe(make(), own, given, blocking);
    for (Slot& request : cache->requests_) {
      if (!request || !request->key.matches(own, given, blocking)) continue;
      request->repeat(own, given, blocking);
      return Borrowed(request.release());
    }
    return describe(*cache, own, given, blocking);
  }

 private:
  using Slot = std::unique_ptr<tutti_request>;

  [[gnu::noinline]] static Borrowed describe(RequestCache& cache, Communicator& own, const tutti_call& given,
                                             bool blocking) {
    // One that no call can match is used first, so that barriers, say, do not push the others out.
    auto* const unknown = std::ranges::find_if(
        cache.requests_, [](const auto& request) { return request && !request->key.is_known(); });
    Borrowed request(unknown != cache.requests_.end() ? unknown->release()
                     : cache.find_hole() != nullptr   ? new tutti_request
                                                      : cache.oldest().release());
    request->key.forget();
    request->describe(own, given, blocking);
    request->key.remember(own, given, blocking, request->call);
    return request;
  }

  Slot* find_hole() {
    Slot* const found = std::ranges::find_if(requests_, std::logical_not());
    return found != requests_.end() ? found : nullptr;
  }
  Slot& oldest() { return requests_[replaced_++ % requests_.size()]; }

  /// A plain pointer, so that it is still valid when a static destructor makes a call.
  static RequestCache*& of_this_thread() {
    thread_local RequestCache* cache = nullptr;
    return cache;
  }

  static RequestCache& make() {
    struct Cleanup {
      ~Cleanup() { delete std::exchange(of_this_thread(), nullptr); }
    };
    thread_local const Cleanup at_the_threads_end;
    return *(of_this_thread() = new RequestCache);
  }

  std::array<Slot, 6> requests_;
  unsigned replaced_ = 0;
};

}  // namespace tutti::core
