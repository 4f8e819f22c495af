// The operations, in all their forms, and the events that they return.
#pragma once

#include "oneapi/ccl/communicator.hpp"
#include "oneapi/ccl/type_traits.hpp"

namespace ccl {
namespace detail {

class request;

/// What an event stands for. In a file without SYCL, this is the native event.
class CCL_API event_state {
 public:
  using native_t = event_state;

  native_t& get_native() { return *this; }
  const native_t& get_native() const { return *this; }

 protected:
  std::shared_ptr<request> request_;
  mutable std::shared_ptr<native_event> native_;
};

}  // namespace detail

/// Destroying one whose operation still runs waits for it, unless that is on a SYCL queue.
class CCL_API event : public detail::event_state {
 public:
  event() = default;
  explicit event(std::shared_ptr<detail::request> started) { request_ = std::move(started); }
  explicit event(std::shared_ptr<detail::native_event> given) { native_ = std::move(given); }
  event(event&&) = default;
  event& operator=(event&&) = default;

  void wait() const;
  bool test() const;
  /// No operation can be cancelled.
  bool cancel() const { return false; }
  explicit operator bool() const { return test(); }

  bool operator==(const event& other) const {
    if (request_ || other.request_) return request_ == other.request_;
    return this == &other || (native_ && native_ == other.native_);
  }
  bool operator!=(const event& other) const { return !(*this == other); }

  /// A second event for the same operation.
  static event create_from_native(const event_state& given) {
    event second;
    static_cast<event_state&>(second) = given;
    return second;
  }

  /// Null for an operation on the host, or in an open group.
  detail::native_event* native() const;
#ifdef CCL_ENABLE_SYCL
  using native_t = sycl::event;
  /// For an operation on the host, it waits.
  inline native_t& get_native() const;
  static inline event create_from_native(const native_t& given);
#endif

 private:
  /// Refuses an operation on a queue.
  void wait_on_host() const;
};

inline event create_event(const detail::event_state& native) { return event::create_from_native(native); }

template <class Native>
constexpr bool is_event_supported() {
  return detail::is_native_of<Native, event>::value;
}

/// Between these, nothing waits. The end waits for the operations that are synchronous, or are on the host
/// and have lost their event. Only from then on does a queue's later work wait for the group's operations.
CCL_API void group_start();
CCL_API void group_end();

namespace detail {

enum class operation : int {
  allgather,
  allgatherv,
  allreduce,
  alltoall,
  alltoallv,
  barrier,
  broadcast,
  recv,
  reduce,
  reduce_scatter,
  send
};

/// What a call sends or receives: one buffer, or one for each rank.
struct side {
  side(const void* buffer = nullptr, const vector_class<size_t>* sizes = nullptr)
      : data(buffer), block_counts(sizes) {}
  template <class T>
  side(const vector_class<T*>& buffers, const vector_class<size_t>* sizes = nullptr)
      : data(buffers.data()), block_counts(sizes), listed(true), buffer_count(buffers.size()) {}

  const void* data;
  const vector_class<size_t>* block_counts;
  bool listed = false;
  size_t buffer_count = 0;
};

struct call {
  call(datatype type, side from = {}, side to = {}, size_t length = 0, int other = 0,
       reduction how = reduction::sum)
      : dtype(type), send(from), receive(to), count(length), rank(other), op(how) {}

  datatype dtype;
  side send;
  side receive;
  size_t count;
  int rank;  ///< The root or the peer.
  reduction op;
};

CCL_API event start(operation what, const call& given, const communicator& comm, const stream& queue,
                    const operation_attr& attr, const vector_class<event>& deps);

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define TUTTI_CCL_BARE(...) __VA_ARGS__
// With and without a stream.
#define TUTTI_CCL_FORMS(head, name, attr_type, parameters, ...)                                           \
  TUTTI_CCL_BARE head event name(TUTTI_CCL_BARE parameters const communicator& comm, const stream& queue, \
                                 const attr_type& attr = {}, const vector_class<event>& deps = {}) {      \
    return detail::start(detail::operation::name, {__VA_ARGS__}, comm, queue, attr, deps);                \
  }                                                                                                       \
  TUTTI_CCL_BARE head event name(TUTTI_CCL_BARE parameters const communicator& comm,                      \
                                 const attr_type& attr = {}, const vector_class<event>& deps = {}) {      \
    return detail::start(detail::operation::name, {__VA_ARGS__}, comm, {}, attr, deps);                   \
  }
// On buffers of T, which gives the datatype; and on buffers of void, with the datatype after `before`.
#define TUTTI_CCL_OPERATION(name, attr_type, before, after, ...)                                            \
  TUTTI_CCL_FORMS((template <class T, datatype dtype = native_type_info<T>::dtype>), name, attr_type,       \
                  (TUTTI_CCL_BARE before, TUTTI_CCL_BARE after), dtype, __VA_ARGS__)                        \
  namespace detail {                                                                                        \
  namespace untyped {                                                                                       \
  TUTTI_CCL_FORMS((inline), name, attr_type, (TUTTI_CCL_BARE before, datatype dtype, TUTTI_CCL_BARE after), \
                  dtype, __VA_ARGS__)                                                                       \
  }                                                                                                         \
  }                                                                                                         \
  using detail::untyped::name;
// NOLINTEND(bugprone-macro-parentheses)

namespace detail {
namespace untyped {
using T = void;
}
}  // namespace detail

// clang-format off
TUTTI_CCL_OPERATION(allreduce, allreduce_attr,
                    (const T* in, T* out, size_t count), (reduction op,), in, out, count, 0, op)
TUTTI_CCL_OPERATION(reduce, reduce_attr,
                    (const T* in, T* out, size_t count), (reduction op, int root,), in, out, count, root, op)
TUTTI_CCL_OPERATION(reduce_scatter, reduce_scatter_attr,
                    (const T* in, T* out, size_t count), (reduction op,), in, out, count, 0, op)

TUTTI_CCL_OPERATION(broadcast, broadcast_attr,
                    (T* data, size_t count), (int root,), data, data, count, root)
TUTTI_CCL_OPERATION(broadcast, broadcast_attr,
                    (const T* in, T* out, size_t count), (int root,), in, out, count, root)

TUTTI_CCL_OPERATION(allgather, allgather_attr,
                    (const T* in, T* out, size_t count), (), in, out, count)
TUTTI_CCL_OPERATION(allgather, allgather_attr,
                    (const T* in, const vector_class<T*>& out, size_t count), (), in, out, count)
TUTTI_CCL_OPERATION(allgatherv, allgatherv_attr,
                    (const T* in, size_t count, T* out, const vector_class<size_t>& out_counts), (),
                    in, {out, &out_counts}, count)
TUTTI_CCL_OPERATION(allgatherv, allgatherv_attr,
                    (const T* in, size_t count, const vector_class<T*>& out, const vector_class<size_t>& out_counts), (),
                    in, {out, &out_counts}, count)

TUTTI_CCL_OPERATION(alltoall, alltoall_attr,
                    (const T* in, T* out, size_t count), (), in, out, count)
TUTTI_CCL_OPERATION(alltoall, alltoall_attr,
                    (const vector_class<T*>& in, const vector_class<T*>& out, size_t count), (), in, out, count)
TUTTI_CCL_OPERATION(alltoallv, alltoallv_attr,
                    (const T* in, const vector_class<size_t>& in_counts, T* out, const vector_class<size_t>& out_counts), (),
                    {in, &in_counts}, {out, &out_counts})
TUTTI_CCL_OPERATION(alltoallv, alltoallv_attr,
                    (const vector_class<T*>& in, const vector_class<size_t>& in_counts,
                     const vector_class<T*>& out, const vector_class<size_t>& out_counts), (),
                    {in, &in_counts}, {out, &out_counts})

TUTTI_CCL_OPERATION(send, pt2pt_attr, (const T* data, size_t count), (int peer,), data, {}, count, peer)
TUTTI_CCL_OPERATION(recv, pt2pt_attr, (T* data, size_t count), (int peer,), {}, data, count, peer)

TUTTI_CCL_FORMS((inline), barrier, barrier_attr, (), datatype::int8)
// clang-format on

#undef TUTTI_CCL_OPERATION
#undef TUTTI_CCL_FORMS
#undef TUTTI_CCL_BARE

}  // namespace ccl
