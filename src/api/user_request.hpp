// A request as the C interface holds it: with its arguments, its stream and its callback.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "api/arguments.hpp"
#include "api/boundary.hpp"
#include "base/log.hpp"
#include "memory/modules.hpp"
#include "runtime/communicator.hpp"

namespace tutti::core {

/// A device's run-time library is torn down as the process exits, so tutti must stop using it first. For each
/// call on a device, after that has been opened.
inline void end_device_calls_at_exit() {
  static constexpr auto end_calls = [] {
    guarded([] { BackgroundThread::visit_all_at_exit(&BackgroundThread::Client::end_device_calls_at_exit); });
  };
  // The main thread's objects go before any exit handler runs, also one that a device registers later.
  struct MainThreadWatch {
    ~MainThreadWatch() {
      // The glibc of the wheel has no gettid.
      if (syscall(SYS_gettid) == getpid()) end_calls();
    }
  };
  [[maybe_unused]] static const int registered = std::atexit(end_calls);
  thread_local const MainThreadWatch watch;
}

struct UserRequest : Request {
  /// Checks the call and makes it this request's.
  void describe(Communicator& own, const tutti_call& given, bool blocking) {
    const Versioned given_options(or_zeros(given.options), "options");
    const tutti_options& options = *given_options;
    arguments.translate(given, options, own.rank(), own.size(), call);
    call.device = nullptr;
    if (arguments.memory() != MemoryKind::host) [[unlikely]]
      find_device(own, options);
    // The program's candidate serves neither.
    call.shape.blocking = blocking && call.device == nullptr;
    if (options.settings != nullptr) [[unlikely]]
      selector = own.selector(options.settings);
    read_rest(own, given, options, blocking);
  }

  /// For a call that differs from the last one described at most in what `read_rest` takes.
  void repeat(Communicator& own, const tutti_call& given, bool blocking) {
    read_rest(own, given, *or_zeros(given.options), blocking);
  }

  void read_rest(Communicator& own, const tutti_call& given, const tutti_options& options, bool blocking) {
    call.binder = selector ? selector.get() : &own.selector();
    const tutti_candidate& candidate = own.dispatcher().candidate;
    call.mpi_semantics = {
        candidate.adds_no_waits != 0, candidate.redirect,
        options.redirect_context != nullptr ? options.redirect_context : candidate.comm_context};
    received = call.shape.operation == Operation::receive ? given.received : nullptr;
    has_callback = !blocking && options.completion != nullptr;
    completion = options.completion;
    completion_context = options.completion_context;
    started = blocking;
  }

  /// Once it has ended for good, so that it can serve another call.
  void let_go() {
    if (call.device != nullptr || error) [[unlikely]] {
      order = {};
      on_device.reset();
      error.reset();
      is_unseen = has_told_error = false;
    }
    // The selector refers to the communicator.
    selector.reset();
    communicator.reset();
  }

  [[gnu::noinline]] void find_device(Communicator& own, const tutti_options& options) {
    DeviceModule& module = device_module(arguments.memory(), tutti_version());
    stream = options.stream;
    detached = options.detached != 0;
    call.device = &own.engine().device_for(
        module, refusing([&] { return module.locate(stream, arguments.stretches()); }));
    end_device_calls_at_exit();
  }

  std::unique_ptr<Event> record_stream() {
    return refusing([&] { return call.device->record(stream); });
  }
  /// Null if the stream cannot wait for the call, so that this thread must.
  std::unique_ptr<StreamHold> hold_stream() {
    // While a stream waits, CUDA's driver may block tutti's own work, and nothing could time out.
    const Switch wish = call.binder->settings().hold_streams;
    const bool holds =
        wish == Switch::automatic ? arguments.memory() == MemoryKind::sycl : wish == Switch::on;
    if (!holds || !communicator->engine().advances_by_itself()) return nullptr;
    std::unique_ptr<StreamHold> stream_hold = refusing([&] { return call.device->hold(stream); });
    if (!stream_hold && arguments.memory() == MemoryKind::cuda)
      warn_once("hold", "hold_streams=on needs CUDA_MODULE_LOADING=EAGER, so starting a call waits for it");
    return stream_hold;
  }

  /// For a request that is about to start. Unless it is detached, this thread must wait if nothing holds the
  /// stream.
  StreamOrder take_place_in_stream() {
    StreamOrder place{record_stream(), detached ? nullptr : hold_stream()};
    if (has_callback && !detached && !place.later_work) {
      fail(Status::unsupported,
           "this stream cannot wait for a call here, so one with a completion callback must be detached");
    }
    is_unseen = !has_callback;
    return place;
  }

  /// What a device objects to before a call begins leaves the communicator working.
  template <class Work>
  std::invoke_result_t<Work> refusing(Work&& work) const {
    try {
      return work();
    } catch (const DeviceFault& fault) {
      fail(Status::argument, "{}: {}", name_of(call.shape.operation), fault.what());
    }
  }

  void tell_what_was_received() const {
    if (received != nullptr && !error)
      *received = {transfer.peer, transfer.tag, transfer.size / call.shape.element_size};
  }

  /// Of a finished call.
  [[nodiscard]] tutti_status outcome() const {
    if (error) [[unlikely]] {
      is_unseen = false;
      has_told_error = true;
      return remember(*error);
    }
    if (!has_callback && started) tell_what_was_received();
    return TUTTI_SUCCESS;
  }

  /// As it is freed. A receive into host memory that nobody has waited for loses nothing.
  void warn_of_untold_error() const {
    if (!error || error->status() == Status::aborted) return;
    if (is_unseen) {
      log(LogLevel::warn, "a call on a device has failed, and nobody waited for it: {}", error->what());
    } else if (!has_callback && !has_told_error && call.shape.operation != Operation::receive) {
      warn_once("untold", fmt::format("a call has failed, and nobody waited for it: {}", error->what()));
    }
  }

  void call_back() noexcept final {
    tell_what_was_received();
    completion(error ? static_cast<tutti_status>(error->status()) : TUTTI_SUCCESS, error ? error->what() : "",
               completion_context);
  }

  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<Selector> selector;
  Arguments arguments;
  bool started = false;
  void* stream = nullptr;
  bool detached = false;
  /// A stream may use the outcome, and the program has not asked for it.
  mutable std::atomic<bool> is_unseen = false;
  mutable std::atomic<bool> has_told_error = false;
  tutti_received* received = nullptr;
  tutti_completion_callback completion = nullptr;
  void* completion_context = nullptr;
};

}  // namespace tutti::core
