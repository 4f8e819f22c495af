// libtutti_sycl.so: tutti's queue beside one of the program's.
#include <future>
#include <mutex>
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>
#include <thread>

#include "memory/arithmetic.hpp"
#include "memory/module_entry.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t items_per_group = 256;

/// Throws "SYCL cannot <action>: <cause>".
auto attempt(const char* action, auto&& work) {
  try {
    return work();
  } catch (const sycl::exception& error) {
    throw DeviceFault(std::string("SYCL cannot ") + action + ": " + error.what());
  }
}

sycl::queue& queue_at(void* stream) {
  if (stream == nullptr) throw DeviceFault("stream is NULL, but must point at a sycl::queue");
  return *static_cast<sycl::queue*>(stream);
}

class SyclEvent final : public Event {
 public:
  SyclEvent(sycl::queue& queue, bool is_own)
      : queue_(queue), event_(queue.ext_oneapi_submit_barrier()), is_own_(is_own) {}

  bool has_passed() override {
    return attempt("finish the work on a queue", [&] {
      using Status = sycl::info::event_command_status;
      const bool passed = event_.get_info<sycl::info::event::command_execution_status>() == Status::complete;
      // The errors of the program's queue are for its own handler.
      if (is_own_) queue_.throw_asynchronous();
      return passed;
    });
  }

 private:
  sycl::queue queue_;
  sycl::event event_;
  bool is_own_;
};

/// The queue waits for an event that the host sets.
class OpenClHold final : public StreamHold {
 public:
  explicit OpenClHold(sycl::queue& queue) {
    constexpr sycl::backend backend = sycl::backend::opencl;
    cl_context context = sycl::get_native<backend>(queue.get_context());
    event_.reset(clCreateUserEvent(context, nullptr));
    clReleaseContext(context);
    if (!event_) throw DeviceFault("OpenCL cannot make an event");
    queue.ext_oneapi_submit_barrier(
        {sycl::make_event<backend>(std::vector{event_.get()}, queue.get_context())});
  }

 private:
  struct Open {
    void operator()(cl_event event) const {
      clSetUserEventStatus(event, CL_COMPLETE);
      clReleaseEvent(event);
    }
  };
  std::unique_ptr<std::remove_pointer_t<cl_event>, Open> event_;
};

/// For other backends, and in-order queues only: on others, DPC++ 2025.3 lets a copy pass a barrier that
/// waits for a host task.
class HostTaskHold final : public StreamHold {
 public:
  explicit HostTaskHold(sycl::queue& queue) {
    queue.submit([&](sycl::handler& handler) {
      handler.host_task([opened = opening_.get_future().share()] { opened.wait(); });
    });
  }
  ~HostTaskHold() override { opening_.set_value(); }

 private:
  std::promise<void> opening_;
};

template <class In, class Out>
struct Kernel {
  void operator()(sycl::nd_item<1> item) const {
    arithmetic::reduce_item<In, Out>(work, item.get_global_id(0));
  }
  Reduction work;
};

class SyclDevice final : public Device {
 public:
  SyclDevice(const sycl::context& context, const sycl::device& device, bool in_order)
      : queue_(context, device, rethrow,
               in_order ? sycl::property_list{sycl::property::queue::in_order()} : sycl::property_list{}),
        group_(std::min(items_per_group, device.get_info<sycl::info::device::max_work_group_size>())) {}

  [[nodiscard]] std::string name() const override {
    return queue_.get_device().get_info<sycl::info::device::name>();
  }
  void* stream() override { return &queue_; }

  std::byte* allocate(std::size_t bytes, Side side) override {
    using Kind = sycl::usm::alloc;
    const Kind kind = side == Side::device ? Kind::device : side == Side::pinned ? Kind::host : Kind::shared;
    void* memory = attempt("allocate", [&] { return sycl::aligned_alloc(cache_line, bytes, queue_, kind); });
    if (memory == nullptr) throw DeviceFault("SYCL cannot allocate " + std::to_string(bytes) + " bytes");
    return static_cast<std::byte*>(memory);
  }

  void free(std::byte* memory, Side /*side*/) noexcept override {
    try {
      sycl::free(memory, queue_);
    } catch (const sycl::exception&) {  // The device is lost, and its memory with it.
    }
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    attempt("copy", [&] {
      sycl::event done = queue_.memcpy(to, from, bytes);
      if (is_ordinary(to) || is_ordinary(from)) done.wait();
    });
  }

  void zero(std::byte* to, std::size_t bytes) override {
    attempt("clear memory", [&] { queue_.memset(to, 0, bytes); });
  }

  void reduce(const Reduction& work) override {
    const sycl::nd_range<1> range((arithmetic::items_of(work) + group_ - 1) / group_ * group_, group_);
    attempt("start a reduction", [&] {
#define TUTTI_LAUNCH(name, in, out, In, Out)                  \
  if (work.in_type == Type::in && work.out_type == Type::out) \
    queue_.parallel_for(range, Kernel<In, Out>{work});
      TUTTI_EACH_KERNEL(TUTTI_LAUNCH)
    });
  }

  /// By polling: Intel's CPU run-time can hang while several threads wait for out-of-order queues.
  void finish() override {
    for (const auto end = record(&queue_); !end->has_passed();) std::this_thread::yield();
  }

  std::unique_ptr<Event> record(void* stream) override {
    return attempt("use the queue",
                   [&] { return std::make_unique<SyclEvent>(queue_at(stream), stream == &queue_); });
  }

  std::unique_ptr<StreamHold> hold(void* stream) override {
    return attempt("make the queue wait", [&]() -> std::unique_ptr<StreamHold> {
      sycl::queue& queue = queue_at(stream);
      if (queue.get_backend() == sycl::backend::opencl) return std::make_unique<OpenClHold>(queue);
      return queue.is_in_order() ? std::make_unique<HostTaskHold>(queue) : nullptr;
    });
  }

 private:
  /// Without it, an error would end the process.
  static void rethrow(const sycl::exception_list& errors) {
    if (errors.size() > 0) std::rethrow_exception(*errors.begin());
  }

  bool is_ordinary(const std::byte* pointer) const {
    return sycl::get_pointer_type(pointer, queue_.get_context()) == sycl::usm::alloc::unknown;
  }

  sycl::queue queue_;
  std::size_t group_;
};

class SyclModule final : public DeviceModule {
 public:
  int locate(void* stream, std::span<const Bytes> buffers) override {
    const Place place{queue_at(stream).get_context(), queue_at(stream).get_device()};
    for (const Bytes buffer : buffers) {
      const std::byte* address = buffer.data();
      const sycl::usm::alloc kind = sycl::get_pointer_type(address, place.context);
      if (kind == sycl::usm::alloc::unknown ||
          sycl::get_pointer_type(&buffer.back(), place.context) != kind) {
        throw DeviceFault(
            "a buffer is not unified shared memory of the queue's context, or is longer than its allocation");
      }
      if (kind == sycl::usm::alloc::device &&
          sycl::get_pointer_device(address, place.context) != place.device)
        throw DeviceFault("a buffer is on another device than the queue");
    }
    const std::scoped_lock lock(mutex_);
    const auto number = static_cast<std::size_t>(std::ranges::find(places_, place) - places_.begin());
    if (number == places_.size()) places_.push_back(place);
    return static_cast<int>(number);
  }

  std::unique_ptr<Device> open(int number) override {
    const std::scoped_lock lock(mutex_);
    const Place& place = places_.at(number);
    return attempt("make a queue",
                   [&] { return std::make_unique<SyclDevice>(place.context, place.device, true); });
  }

  std::unique_ptr<Device> open_any(const DeviceFilter& filter) override {
    using Kind = DeviceFilter::Kind;
    return attempt("open a device", [&] {
      std::vector<sycl::device> devices;
      if (filter.kind != Kind::cpu) devices = devices_of(sycl::info::device_type::gpu);
      if (filter.kind != Kind::gpu && devices.empty()) devices = devices_of(sycl::info::device_type::cpu);
      if (devices.empty())
        throw DeviceFault(filter.kind == Kind::gpu ? "SYCL finds no GPU"
                          : filter.kind == Kind::cpu
                              ? "SYCL finds no CPU device"
                              : "SYCL finds no device; are its drivers on LD_LIBRARY_PATH?");
      const sycl::device& device = devices[filter.index % devices.size()];
      return std::make_unique<SyclDevice>(sycl::queue(device).get_context(), device, filter.in_order);
    });
  }

 private:
  struct Place {
    sycl::context context;
    sycl::device device;
    bool operator==(const Place&) const = default;
  };

  /// Of one platform, since several may show the same hardware.
  static std::vector<sycl::device> devices_of(sycl::info::device_type type) {
    for (const sycl::platform& platform : sycl::platform::get_platforms()) {
      if (std::vector<sycl::device> devices = platform.get_devices(type); !devices.empty()) return devices;
    }
    return {};
  }

  std::mutex mutex_;
  std::vector<Place> places_;
};

}  // namespace
}  // namespace tutti::core

tutti::core::DeviceModule* tutti_device_module(const char* version) {
  return tutti::core::the_module<tutti::core::SyclModule>(version);
}
