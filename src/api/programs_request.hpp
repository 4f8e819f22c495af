// A request as the C interface holds it: with its arguments, its stream and its callback.
#pragma once

#include "api/arguments.hpp"
#include "api/communicator.hpp"
#include "api/exiting.hpp"
#include "base/log.hpp"
#include "memory/modules.hpp"

namespace tutti::core {

struct ProgramsRequest : Request {
  /// Checks the call and makes it this request's.
  void describe(Communicator& own, const tutti_call& given, bool blocking) {
    const Versioned given_options(or_zeros(given.options), "options");
    const tutti_options& options = *given_options;
    arguments.translate(given, options, own.rank(), own.size(), call);
    call.dock = nullptr;
    if (arguments.memory() != MemoryKind::host) [[unlikely]]
      find_dock(own, options);
    // The program's candidate serves neither.
    call.shape.blocking = blocking && call.dock == nullptr;
    if (options.settings != nullptr) [[unlikely]]
      profile = own.profile(options.settings);
    call.binder = options.settings != nullptr ? profile.get() : &own.profile();
    read_leniency(own);
    received = call.shape.operation == Operation::receive ? given.received : nullptr;
    reports = !blocking && options.completion != nullptr;
    completion = options.completion;
    completion_context = options.completion_context;
    started = blocking;
  }

  /// For a call that differs from the last one described at most in these.
  void repeat(Communicator& own, const tutti_call& given) {
    call.binder = &own.profile();
    read_leniency(own);
    if (call.shape.operation == Operation::receive) received = given.received;
  }

  void read_leniency(const Communicator& own) {
    const tutti_candidate& candidate = own.office().candidate;
    call.leniency = {candidate.adds_no_waits != 0, candidate.redirect, candidate.comm_context};
  }

  [[gnu::noinline]] void find_dock(Communicator& own, const tutti_options& options) {
    DeviceModule& module = device_module(arguments.memory(), tutti_version());
    stream = options.stream;
    detached = options.detached != 0;
    call.dock = &own.endpoint().dock_for(
        module, refusing([&] { return module.locate(stream, arguments.stretches()); }));
    end_device_calls_at_exit();
  }

  std::unique_ptr<Event> record_stream() {
    return refusing([&] { return call.dock->record(stream); });
  }
  /// Null if the stream cannot wait for the call, so that this thread must.
  std::unique_ptr<Gate> hold_stream() {
    // While a stream waits, CUDA's driver may block tutti's own work, and nothing could time out.
    const Switch wish = call.binder->settings().hold_streams;
    const bool holds =
        wish == Switch::automatic ? arguments.memory() == MemoryKind::sycl : wish == Switch::on;
    if (!holds || !communicator->endpoint().advances_by_itself()) return nullptr;
    std::unique_ptr<Gate> gate = refusing([&] { return call.dock->hold(stream); });
    if (!gate && arguments.memory() == MemoryKind::cuda)
      warn_once("hold", "hold_streams=on needs CUDA_MODULE_LOADING=EAGER, so starting a call waits for it");
    return gate;
  }

  /// For a request that is about to start. Unless it is detached, this thread must wait if there is no gate.
  StreamOrder take_place_in_stream() {
    StreamOrder place{record_stream(), detached ? nullptr : hold_stream()};
    if (reports && !detached && !place.later_work) {
      fail(Status::unsupported,
           "this stream cannot wait for a call here, so one with a completion callback must be detached");
    }
    is_unseen = !reports;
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
    if (!reports && started) tell_what_was_received();
    return TUTTI_SUCCESS;
  }

  /// As it is freed. A receive into host memory that nobody has waited for loses nothing.
  void warn_of_untold_error() const {
    if (!error || error->status() == Status::aborted) return;
    if (is_unseen) {
      log(LogLevel::warn, "a call on a device has failed, and nobody waited for it: {}", error->what());
    } else if (!reports && !has_told_error && call.shape.operation != Operation::receive) {
      warn_once("untold", fmt::format("a call has failed, and nobody waited for it: {}", error->what()));
    }
  }

  void report() noexcept final {
    tell_what_was_received();
    completion(error ? static_cast<tutti_status>(error->status()) : TUTTI_SUCCESS, error ? error->what() : "",
               completion_context);
  }

  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<Profile> profile;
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
