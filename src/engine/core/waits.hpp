// The stalled calls of this process, each with the waits that hold it up in turn. Answers carry such chains
// from rank to rank, so a call that finds itself on a blocker's chain is in a cycle.
//
// They are kept for the process, since a cycle may pass through several jobs.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace tutti::core {

/// How firmly a stalled call holds its process.
enum class Blocking : std::uint8_t {
  none,     ///< No thread blocks on it.
  thread,   ///< Another thread or a callback may still make other calls.
  process,  ///< Nothing else can.
};

struct Wait {
  std::uint64_t id;
  Blocking blocking;
  std::string text;
};

/// Each wait needs a call that the rank of the next one has not made.
using WaitChain = std::vector<Wait>;

struct Trace {
  WaitChain chain;
  bool is_cycle = false;
};

/// `own`, and then one of the chains of the ranks that it needs: if possible, one that leads back to it.
Trace follow(Wait own, std::span<const WaitChain* const> theirs);
/// Never zero.
std::uint64_t new_wait_id();

class Waits {
 public:
  /// Jobs that one thread has joined belong together. Ranks that are threads of one process do not.
  using Owner = std::thread::id;

  /// Replaces the chain that starts with the same wait.
  void publish(Owner owner, WaitChain chain);
  void withdraw(std::uint64_t id);
  /// The oldest of those with the strongest blocking; empty if the owner has none.
  WaitChain chain_of(Owner owner);
  WaitChain chain_from(std::uint64_t id);

 private:
  std::mutex mutex_;
  std::vector<std::pair<Owner, WaitChain>> chains_;
};

/// From now on a blocked thread is not the only thing that can start a call.
void note_callbacks();
/// For a call that a thread blocks on.
Blocking blocking_of_blocked_call();

/// The texts, in one line.
std::string chain_text(const WaitChain& chain);

}  // namespace tutti::core
