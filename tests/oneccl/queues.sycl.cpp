// oneCCL's interface on SYCL queues. test_devices.py runs it as a job; a wrong result ends its rank.
#include <algorithm>
#include <cstdio>
#include <future>
#include <numeric>
#include <source_location>

#include "oneapi/ccl.hpp"

#ifndef CCL_ENABLE_SYCL
#error "-fsycl must turn on the SYCL forms"
#endif

namespace {

using Numbers = std::vector<int>;
using Events = std::vector<ccl::event>;
constexpr auto sum = ccl::reduction::sum;
/// Too many for a send to end before it is received.
constexpr std::size_t count = 100'000;

void expect(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "the expectation in line %u is not met\n", place.line());
  std::_Exit(1);
}

template <class Exception>
bool refuses(const char* cause, auto&& work) {
  try {
    work();
  } catch (const Exception& error) {
    if (std::strstr(error.what(), cause) != nullptr) return true;
    throw;
  }
  return false;
}

/// Work on a queue that ends only when the host says so. A call that waited for it would hang.
class Delay {
 public:
  explicit Delay(sycl::queue& queue)
      : event(queue.submit([&](sycl::handler& group) {
          group.host_task([ended = ending_.get_future().share()] { ended.wait(); });
        })) {}
  void end() { ending_.set_value(); }

 private:
  std::promise<void> ending_;

 public:
  const sycl::event event;
};

class Cases {
 public:
  Cases(const ccl::communicator& comm, const sycl::queue& queue, sycl::usm::alloc kind)
      : comm_(comm),
        queue_(queue),
        other_(queue.get_context(), queue.get_device()),
        in_(sycl::malloc<int>(ranks_ * count, queue, kind)),
        out_(sycl::malloc<int>(ranks_ * count, queue, kind)) {}
  Cases(const Cases&) = delete;
  ~Cases() {
    sycl::free(in_, queue_);
    sycl::free(out_, queue_);
  }

  void run(void (Cases::*one)()) {
    queue_.fill(in_, -1, ranks_ * count);
    queue_.fill(out_, -1, ranks_ * count);
    queue_.wait();
    (this->*one)();
    queue_.wait_and_throw();
  }

  void dropped_event() {
    Delay delay(queue_);
    queue_.fill(in_, rank_ + 1, count, delay.event);
    ccl::allreduce(in_, out_, count, sum, comm_, stream_);
    ccl::allreduce(out_, in_, count, sum, comm_, stream_);
    queue_.parallel_for(count, [values = in_](sycl::id<1> i) { values[i] += 1; });
    delay.end();
    queue_.wait();
    expect(read(in_) == Numbers(count, total_ * ranks_ + 1));
  }

  void native_dependency() {
    Delay delay(other_);
    Events deps;
    deps.push_back(ccl::create_event(other_.fill(in_, rank_ + 1, count, delay.event)));
    ccl::event done =
        ccl::allreduce(in_, out_, count, sum, comm_, stream_, ccl::default_allreduce_attr, deps);
    expect(!deps[0].test() && !done.test());
    delay.end();
    done.wait();
    expect(deps[0].test() && done.test() && read(out_) == Numbers(count, total_));
  }

  void native_result() {
    Delay delay(queue_);
    queue_.fill(in_, rank_ + 1, count, delay.event);
    Events first;
    first.push_back(ccl::allreduce(in_, out_, count, sum, comm_, stream_));
    Numbers seen(count);
    sycl::event copied = other_.copy(out_, seen.data(), count, first[0].get_native());
    const ccl::event second = ccl::allreduce(out_, in_, count, sum, comm_, ccl::create_stream(other_),
                                             ccl::default_allreduce_attr, first);
    delay.end();
    copied.wait();
    ccl::event::create_from_native(second.get_native()).wait();
    expect(seen == Numbers(count, total_) && read(in_) == Numbers(count, total_ * ranks_));
  }

  void group() {
    const int previous = (rank_ + ranks_ - 1) % ranks_;
    Delay delay(queue_);
    queue_.fill(in_, rank_, count, delay.event);
    ccl::group_start();
    ccl::recv(out_, count, previous, comm_, stream_);
    const ccl::event sent = ccl::send(in_, count, (rank_ + 1) % ranks_, comm_, stream_);
    expect(refuses<ccl::invalid_argument>("before group_end", [&] { sent.get_native(); }));
    ccl::group_end();
    Numbers seen(count);
    // Not the queue's own copy, which DPC++ lets pass barriers while a host task is unfinished.
    sycl::event copied = queue_.submit([&](sycl::handler& group) { group.copy(out_, seen.data(), count); });
    delay.end();
    copied.wait();
    sent.get_native().wait();
    expect(seen == Numbers(count, previous));
  }

  /// The result belongs at the front of the buffer, however the program waits for it.
  void reduce_scatter_in_place() {
    const auto check = [&](bool synchronous, auto&& complete) {
      for (int block = 0; block < ranks_; ++block) queue_.fill(in_ + block * count, rank_ + 1 + block, count);
      const auto attr = ccl::create_operation_attr<ccl::reduce_scatter_attr>(
          ccl::attr_val<ccl::operation_attr_id::synchronous>(synchronous));
      complete([&] { return ccl::reduce_scatter(in_, in_, count, sum, comm_, stream_, attr); });
      expect(read(in_) == Numbers(count, total_ + ranks_ * rank_));
    };
    check(true, [](auto start) { start(); });
    check(false, [](auto start) { start().wait(); });
    check(false, [](auto start) {
      for (const ccl::event done = start(); !done.test();) std::this_thread::yield();
    });
    check(false, [&](auto start) {
      ccl::group_start();
      start();
      ccl::group_end();
      queue_.wait();
    });
  }

  void other_collectives() {
    Numbers ascending(ranks_);
    std::iota(ascending.begin(), ascending.end(), 0);
    queue_.fill(in_, rank_, count);
    ccl::allgather(in_, out_, 1, comm_, stream_).wait();
    expect(read(out_, ranks_) == ascending);

    const std::vector<std::size_t> ones(ranks_, 1);
    ccl::alltoallv(out_, ones, in_ + 1, ones, comm_, stream_).wait();
    expect(read(in_ + 1, ranks_) == Numbers(ranks_, rank_));

    std::vector<int*> backwards;
    for (int rank = ranks_; rank > 0; --rank) backwards.push_back(out_ + rank - 1);
    ccl::allgatherv(in_, 1, backwards, ones, comm_, stream_).wait();
    expect(read(out_, ranks_) == Numbers(ascending.rbegin(), ascending.rend()));

    queue_.fill(in_, rank_ + 1, count);
    ccl::reduce(in_, out_, count, ccl::datatype::int32, sum, 1, comm_, stream_);
    ccl::broadcast(out_, count, 1, comm_, stream_);
    ccl::barrier(comm_, stream_);
    expect(read(out_) == Numbers(count, total_));
  }

  void host_calls() {
    int value = 0;
    Events deps;
    deps.push_back(ccl::create_event(queue_.copy(in_, &value, 1)));
    ccl::allreduce(&value, &value, 1, sum, comm_, ccl::default_allreduce_attr, deps).get_native().wait();
    expect(value == -ranks_);
  }

  void refusals() {
    Numbers ordinary(1);
    expect(refuses<ccl::exception>("unified shared memory", [&] {
      ccl::allreduce(ordinary.data(), ordinary.data(), 1, sum, comm_, stream_);
    }));
    if (sycl::get_pointer_type(in_, queue_.get_context()) == sycl::usm::alloc::device)
      expect(
          refuses<ccl::invalid_argument>("create_stream", [&] { ccl::allreduce(in_, out_, 1, sum, comm_); }));
    sycl::buffer<int> buffer(1);
    expect(refuses<ccl::unsupported>("sycl::buffer",
                                     [&] { ccl::allreduce(buffer, buffer, 1, sum, comm_, stream_); }));
    const auto attr =
        ccl::create_operation_attr<ccl::allreduce_attr>(ccl::attr_val<ccl::allreduce_attr_id::reduction_fn>(
            [](const void*, size_t, void*, size_t*, ccl::datatype, const ccl::fn_context*) {}));
    expect(refuses<ccl::unsupported>("custom reduction", [&] {
      ccl::allreduce(in_, out_, 1, ccl::reduction::custom, comm_, stream_, attr);
    }));
    expect(refuses<ccl::invalid_argument>("the host's", [] { ccl::create_stream().get_native(); }));
    ccl::allreduce(in_, out_, 1, sum, comm_, stream_).wait();
    expect(read(out_, 1) == Numbers{-ranks_});
  }

 private:
  /// On another queue, so that it waits for nothing.
  Numbers read(const int* values, std::size_t length = count) {
    Numbers seen(length);
    other_.copy(values, seen.data(), length).wait();
    return seen;
  }

  const ccl::communicator& comm_;
  const int rank_ = comm_.rank();
  const int ranks_ = comm_.size();
  const int total_ = ranks_ * (ranks_ + 1) / 2;
  sycl::queue queue_;
  sycl::queue other_;
  const ccl::stream stream_ = ccl::create_stream(queue_);
  int* in_;
  int* out_;
};

ccl::communicator join(const sycl::queue& queue) {
  const ccl::communicator job = ccl::preview::create_communicator();
  const auto main = job.rank() == 0 ? ccl::create_main_kvs() : nullptr;
  ccl::kvs::address_type address = main ? main->get_address() : ccl::kvs::address_type();
  ccl::broadcast(address.data(), address.size(), ccl::datatype::int8, 0, job).wait();
  return ccl::create_communicator(job.size(), job.rank(), ccl::create_device(queue.get_device()),
                                  ccl::create_context(queue.get_context()),
                                  main ? main : ccl::create_kvs(address));
}

}  // namespace

int main() {
  ccl::init();
  const sycl::queue in_order{sycl::property::queue::in_order()};
  const sycl::queue out_of_order(in_order.get_context(), in_order.get_device());
  const ccl::communicator comm = join(in_order);
  const ccl::communicator part = comm.split(0, 0);
  expect(part.get_device().get_native() == in_order.get_device());
  expect(part.get_context().get_native() == in_order.get_context());
  expect(ccl::create_stream(in_order).get_native() == in_order);
  expect(ccl::create_stream(in_order).get<ccl::stream_attr_id::native_handle>() == in_order);
  expect(part.get_device() == comm.get_device() && part.get_device() != ccl::create_device());
  expect(part.get_context().get<ccl::context_attr_id::cl_backend>() == ccl::cl_backend_type::dpcpp_sycl_l0);

  for (const sycl::queue& queue : {in_order, out_of_order}) {
    for (const auto kind : {sycl::usm::alloc::device, sycl::usm::alloc::shared}) {
      Cases cases(comm, queue, kind);
      for (const auto& [name, one] : {std::pair{"dropped_event", &Cases::dropped_event},
                                      {"native_dependency", &Cases::native_dependency},
                                      {"native_result", &Cases::native_result},
                                      {"group", &Cases::group},
                                      {"reduce_scatter_in_place", &Cases::reduce_scatter_in_place},
                                      {"other_collectives", &Cases::other_collectives},
                                      {"host_calls", &Cases::host_calls},
                                      {"refusals", &Cases::refusals}}) {
        cases.run(one);
        if (comm.rank() != 0) continue;
        std::printf("passed: %s, %s, %s\n", name, queue.is_in_order() ? "in order" : "out of order",
                    kind == sycl::usm::alloc::device ? "device" : "shared");
        std::fflush(stdout);
      }
    }
  }
}
