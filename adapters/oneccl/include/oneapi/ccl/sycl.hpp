// The forms that take or give SYCL's objects, for programs that are compiled with -fsycl.
#pragma once

#include "oneapi/ccl/operations.hpp"

#ifdef CCL_ENABLE_SYCL

namespace ccl {
namespace detail {

struct sycl_device final : native_object {
  explicit sycl_device(sycl::device given) : object(std::move(given)) {}

  sycl::device object;
};

struct sycl_context final : native_context {
  explicit sycl_context(sycl::context given) : object(std::move(given)) {}
  bool is_on_device(const void* address) const override {
    return sycl::get_pointer_type(address, object) == sycl::usm::alloc::device;
  }

  sycl::context object;
};

struct sycl_event final : native_event {
  explicit sycl_event(sycl::event given) : object(std::move(given)) {}
  void wait() override { object.wait_and_throw(); }
  bool test() const override {
    return object.get_info<sycl::info::event::command_execution_status>() ==
           sycl::info::event_command_status::complete;
  }

  sycl::event object;
};

struct sycl_queue final : native_queue {
  explicit sycl_queue(sycl::queue given) : object(std::move(given)) {}
  void* handle() override { return &object; }
  void follow(const native_event& earlier) override {
    object.submit([&](sycl::handler& group) {
      group.depends_on(static_cast<const sycl_event&>(earlier).object);
      group.ext_oneapi_barrier();
    });
  }
  std::shared_ptr<native_event> mark() override {
    return std::make_shared<sycl_event>(object.ext_oneapi_submit_barrier());
  }
  /// The queue's own memcpy may pass a barrier that waits for a host task.
  void copy(void* to, const void* from, size_t bytes) override {
    object.submit([&](sycl::handler& group) { group.memcpy(to, from, bytes); });
  }

  sycl::queue object;
};

template <class Holder, class Place>
auto& object_in(const Place& given, const char* name) {
  if (!given.native())
    throw invalid_argument(string("tutti: get_native: this ") + name + " is the host's, and not SYCL's");
  return static_cast<Holder&>(*given.native()).object;
}

}  // namespace detail

inline device create_device(const sycl::device& native) {
  return device(std::make_shared<detail::sycl_device>(native));
}
inline context create_context(const sycl::context& native) {
  return context(std::make_shared<detail::sycl_context>(native));
}
inline stream create_stream(const sycl::queue& native) {
  return stream(std::make_shared<detail::sycl_queue>(native));
}
inline event create_event(const sycl::event& native) {
  return event(std::make_shared<detail::sycl_event>(native));
}
event event::create_from_native(const sycl::event& given) { return create_event(given); }

sycl::device& device::get_native() const { return detail::object_in<detail::sycl_device>(*this, "device"); }
sycl::context& context::get_native() const {
  return detail::object_in<detail::sycl_context>(*this, "context");
}
sycl::queue& stream::get_native() const { return detail::object_in<detail::sycl_queue>(*this, "stream"); }

sycl::event& event::get_native() const {
  if (native() == nullptr) {
    wait_on_host();
    native_ = std::make_shared<detail::sycl_event>(sycl::event());
  }
  return static_cast<detail::sycl_event*>(native())->object;
}

// Refused at run time, so that programs which offer both kinds of memory still compile.
#define TUTTI_CCL_REFUSE_BUFFERS(name)                                                                  \
  template <class T, int dimensions, class Allocator, class... Rest>                                    \
  event name(const sycl::buffer<T, dimensions, Allocator>&, const Rest&...) {                           \
    throw unsupported("tutti: " #name ": a sycl::buffer is not served; use memory from malloc_device"); \
  }
TUTTI_CCL_REFUSE_BUFFERS(allgather)
TUTTI_CCL_REFUSE_BUFFERS(allgatherv)
TUTTI_CCL_REFUSE_BUFFERS(allreduce)
TUTTI_CCL_REFUSE_BUFFERS(alltoall)
TUTTI_CCL_REFUSE_BUFFERS(alltoallv)
TUTTI_CCL_REFUSE_BUFFERS(broadcast)
TUTTI_CCL_REFUSE_BUFFERS(recv)
TUTTI_CCL_REFUSE_BUFFERS(reduce)
TUTTI_CCL_REFUSE_BUFFERS(reduce_scatter)
TUTTI_CCL_REFUSE_BUFFERS(send)
#undef TUTTI_CCL_REFUSE_BUFFERS

}  // namespace ccl

#endif
