// State that a forked child must not inherit.
#pragma once

#include <pthread.h>

namespace tutti::pytorch {

/// Never destroyed, since detached threads may use it to the end. A forked child gets a fresh one: the
/// parent's may be locked by a thread that the child lacks.
template <class State>
State& per_process() {
  static State* state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new State; });
    return new State;
  }();
  return *state;
}

}  // namespace tutti::pytorch
