// Whether a future has callbacks, which PyTorch keeps private.
#pragma once

#include <ATen/core/ivalue.h>

#include <mutex>

namespace tutti::pytorch {

inline bool has_callbacks_or_is_complete(c10::ivalue::Future& future);

template <auto mutex, auto callbacks>
struct FutureMembers {
  friend bool has_callbacks_or_is_complete(c10::ivalue::Future& future) {
    const std::scoped_lock lock(future.*mutex);
    return future.completed() || !(future.*callbacks).empty();
  }
};

// An explicit instantiation may name private members.
template struct FutureMembers<&c10::ivalue::Future::mutex_, &c10::ivalue::Future::callbacks_>;

}  // namespace tutti::pytorch
