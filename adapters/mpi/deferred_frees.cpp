#include "deferred_frees.hpp"

#include <mutex>
#include <unordered_map>

#include "call_record.hpp"

namespace tutti::mpi {
namespace {

struct Held {
  int holds = 0;
  int frees = 0;  ///< MPICH gives the same handle out again, so there may be several.
  const Entry* free = nullptr;
};

constinit std::atomic<int> all_holds = 0;
constinit std::mutex held_mutex;

std::unordered_map<Handle, Held>& held_objects() {
  static auto* const own = new std::unordered_map<Handle, Held>;
  return *own;
}

}  // namespace

void hold(Handle object) {
  const std::scoped_lock lock(held_mutex);
  ++held_objects()[object].holds;
  ++all_holds;
}

void let_go(Handle object) {
  std::unique_lock lock(held_mutex);
  const auto found = held_objects().find(object);
  --all_holds;
  if (--found->second.holds > 0) return;
  Held held = found->second;
  held_objects().erase(found);
  lock.unlock();
  for (; held.frees > 0; --held.frees) {
    Handle copy = object;
    (held.free->call == Call::Type_free ? pmpi.Type_free : pmpi.Op_free)(&copy);
  }
}

int free_unless_held(const Invocation& call) {
  const Word place = call.words[0];
  if (call.entry.call == Call::Op_free) ++freed_objects;
  if (all_holds.load(std::memory_order_relaxed) > 0 && place != 0) [[unlikely]] {
    const std::scoped_lock lock(held_mutex);
    if (const auto found = held_objects().find(pmpi.handle_in(place, 0)); found != held_objects().end()) {
      ++found->second.frees;
      found->second.free = &call.entry;
      pmpi.set_handle(place, call.entry.call == Call::Type_free ? pmpi.no_type : pmpi.no_op);
      return 0;
    }
  }
  return call.pass();
}

}  // namespace tutti::mpi
