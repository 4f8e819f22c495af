// Devices, contexts and streams: the host's, or SYCL's.
#pragma once

#include <type_traits>

#include "oneapi/ccl/types.hpp"

#ifdef CCL_ENABLE_SYCL
#include <sycl/sycl.hpp>
#endif

namespace ccl {

enum class device_attr_id : int { version, cl_backend, native_handle };
enum class context_attr_id : int { version, cl_backend, native_handle };
enum class stream_attr_id : int { version, native_handle };

namespace detail {

// libccl.so links no SYCL. It reaches the program's objects through these, which sycl.hpp implements.

class native_object {
 public:
  virtual ~native_object() = default;
};

class native_context : public native_object {
 public:
  virtual bool is_on_device(const void* address) const = 0;
};

class native_event : public native_object {
 public:
  virtual void wait() = 0;
  virtual bool test() const = 0;
};

/// None of this waits.
class native_queue : public native_object {
 public:
  /// As tutti_options takes it.
  virtual void* handle() = 0;
  /// Later work waits for `earlier`.
  virtual void follow(const native_event& earlier) = 0;
  /// An event between the earlier work and the later.
  virtual std::shared_ptr<native_event> mark() = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
};

/// With SYCL, `Self` hides `native_t` and `get_native`. So the two forms have different symbols, and one
/// program may use both.
template <class Self, class Id, class Native>
class place {
 public:
  using native_t = std::shared_ptr<Native>;

  place() = default;
  explicit place(std::shared_ptr<Native> object) : native_(std::move(object)) {}
  /// Null for the host.
  const std::shared_ptr<Native>& native() const { return native_; }
  native_t& get_native() { return native_; }
  const native_t& get_native() const { return native_; }

  template <Id id>
  typename std::enable_if<id == Id::version, const library_version&>::type get() const {
    return version();
  }
  template <Id id>
  typename std::enable_if<id != Id::version && id != Id::native_handle, cl_backend_type>::type get() const {
    return native_ ? cl_backend_type::dpcpp_sycl_l0 : cl_backend_type::empty_backend;
  }
  template <Id id, class Whole = Self, class Result = typename Whole::native_t>
  typename std::enable_if<id == Id::native_handle, const Result&>::type get() const {
    return static_cast<const Whole&>(*this).get_native();
  }

  /// Copies are equal, and so are all of the host's.
  bool operator==(const place& other) const { return native_ == other.native_; }
  bool operator!=(const place& other) const { return native_ != other.native_; }
  bool operator<(const place& other) const { return native_ < other.native_; }

 private:
  std::shared_ptr<Native> native_;
};

template <class Given, class Wrapper>
using is_native_of = std::is_same<typename std::decay<Given>::type, typename Wrapper::native_t>;

[[noreturn]] CCL_API void refuse_native(const char* function, const char* type);

}  // namespace detail

// Their layout must not depend on CCL_ENABLE_SYCL: files with and without SYCL pass them to each other.

class device : public detail::place<device, device_attr_id, detail::native_object> {
 public:
  using place::place;
#ifdef CCL_ENABLE_SYCL
  using native_t = sycl::device;
  inline native_t& get_native() const;
#endif
};

class context : public detail::place<context, context_attr_id, detail::native_context> {
 public:
  using place::place;
#ifdef CCL_ENABLE_SYCL
  using native_t = sycl::context;
  inline native_t& get_native() const;
#endif
};

class stream : public detail::place<stream, stream_attr_id, detail::native_queue> {
 public:
  using place::place;
#ifdef CCL_ENABLE_SYCL
  using native_t = sycl::queue;
  inline native_t& get_native() const;
#endif
};

const stream default_stream{};

inline device create_device() { return {}; }
inline context create_context() { return {}; }
inline stream create_stream() { return {}; }

// These take what get_native gives in a file without SYCL.
inline device create_device(const std::shared_ptr<detail::native_object>& native) { return device(native); }
inline context create_context(const std::shared_ptr<detail::native_context>& native) {
  return context(native);
}
inline stream create_stream(const std::shared_ptr<detail::native_queue>& native) { return stream(native); }

template <class Native>
device create_device(const Native& /*native*/) {
  detail::refuse_native("create_device", "sycl::device");
}
template <class Native>
context create_context(const Native& /*native*/) {
  detail::refuse_native("create_context", "sycl::context");
}
template <class Native>
stream create_stream(const Native& /*native*/) {
  detail::refuse_native("create_stream", "sycl::queue");
}

template <class Native>
constexpr bool is_device_supported() {
  return detail::is_native_of<Native, device>::value;
}
template <class Native>
constexpr bool is_context_supported() {
  return detail::is_native_of<Native, context>::value;
}
template <class Native>
constexpr bool is_stream_supported() {
  return detail::is_native_of<Native, stream>::value;
}

template <class Device>
using rank_device_pair_t = pair_class<size_t, typename std::decay<Device>::type>;
template <class Device>
rank_device_pair_t<Device> attr_val(int rank, Device&& place) {
  return {static_cast<size_t>(rank), std::forward<Device>(place)};
}

}  // namespace ccl
