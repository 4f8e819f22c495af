// A call on its way through the engine. While it runs, the engine's lock guards it.
#pragma once

#include <atomic>
#include <optional>

#include "base/error.hpp"
#include "base/wait.hpp"
#include "engine/core/call.hpp"
#include "engine/core/waits.hpp"
#include "memory/device.hpp"

namespace tutti::core {

class DeviceMessage;

/// How a running call stands among the work on the program's stream.
struct StreamOrder {
  std::unique_ptr<Event> earlier_work;  ///< Null once that has finished.
  std::unique_ptr<StreamHold> later_work;
};

/// How long a request has gone without progress, and what has been done about it.
struct Stall {
  std::uint64_t progress = UINT64_MAX;
  Clock::time_point since;
  Clock::time_point next_question;
  Clock::time_point next_for_all;  ///< When members that are no blockers may be asked again.
  std::uint32_t first_round = 0;   ///< Of questions. Answers to earlier ones are out of date.
  std::size_t departures = 0;
  std::uint32_t round_after_departure = 0;  ///< The latest of those.
  std::uint64_t id = 0;                     ///< Of its wait, once that has been published.
  Blocking blocking = Blocking::none;
  Blocking cycle_blocking = Blocking::none;  ///< The weakest on its chain.
  std::optional<Clock::time_point> cycle_since;
  bool warned = false;
};

/// How a small call has fared on the short way.
enum class Attempt : std::uint8_t {
  done,
  waiting,  ///< For a message.
  unusual,  ///< The general code must do the rest.
};

struct Request {
  enum class State : std::uint8_t {
    idle,  ///< Not started, or finished.
    running,
    calling_back,  ///< Its completion callback is due.
  };

  /// What is left to the program's candidate.
  enum class Turn : std::uint8_t { none, plain, timed, shadow };

  /// Where a point-to-point message stands.
  struct Transfer {
    Rank peer = 0;
    int tag = 0;
    std::uint32_t number = 0;  ///< The sender's count of its messages to this peer.
    bool offered = false;
    bool accepted = false;
    std::uint64_t size = 0;  ///< In bytes.
    std::uint64_t moved = 0;
    std::size_t piece = 0;  ///< The piece that `moved` has reached.
    Ticket ticket = 0;
    Lending lending = Lending::shared;
    Clock::time_point accepted_at{};  ///< Only if the send is being timed.
  };

  Request() = default;
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  virtual ~Request() = default;

  /// The completion callback, if `has_callback`. It runs with no lock held.
  virtual void call_back() noexcept {}

  Call call;
  bool has_callback = false;

  State state = State::idle;
  /// A thread of the program has seen it idle, with the lock held. So no other thread uses it any more.
  std::atomic<bool> is_settled = true;
  std::optional<Error> error;
  Turn candidates_turn = Turn::none;
  Transfer transfer;
  StreamOrder order;
  std::shared_ptr<DeviceMessage> on_device;  ///< Only the device's code looks into it.

  std::uint64_t entry = 0;     ///< In the flight recorder.
  std::uint64_t progress = 0;  ///< Grows whenever the call moves.
  bool awaited = false;        ///< The program has waited for it, tested it, or asked to be called back.
  bool blocks_a_thread = false;
  Stall stall{};
  Request* next = nullptr;
  Request* previous = nullptr;
  std::uint64_t position = 0;
};

}  // namespace tutti::core
