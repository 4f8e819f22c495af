/* A thread works on a communicator's frames without the engine's lock: unlocker.hpp, Collectives::deliver and
 * CommunicatorState::advance. Meanwhile another may meet further frames, or fail the communicator.
 *
 * Frames must be used in order, by one thread at a time, and never after the call's memory has been freed. */
#include "variant.pml"

#define BROKEN_ADVANCED_WHILE_UNLOCKED 1
#define BROKEN_DELIVERED_WHILE_UNLOCKED 2
#define BROKEN_DEFERRED_FRAME_FORGOTTEN 3
#define BROKEN_DEFERRED_FRAME_OVERTAKEN 4
#define BROKEN_FREED_WHILE_UNLOCKED 5

#define FRAMES 3

byte sent, taken, used, workers;
bool locked, unlocked, has_deferred, failed, freed;
chan aside = [FRAMES] of { byte };

#define is_over (used == FRAMES || freed)

inline lock() { atomic { !locked -> locked = true } }

inline use(number) {
  assert(number == used);
  d_step { unlocked = true; locked = false; workers++ }
  d_step { assert(workers == 1 && !freed); workers-- }
  lock();
  d_step { unlocked = false; used++ }
}

/* Only `advance` may let go of the lock, so any other caller puts a large frame aside. */
inline poll(may_unlock) {
  d_step { frame = taken; taken++ }
  if
  :: (may_unlock && (!has_deferred || variant == BROKEN_DEFERRED_FRAME_OVERTAKEN)) ||
     (unlocked && variant == BROKEN_DELIVERED_WHILE_UNLOCKED) -> use(frame)
  :: else -> aside!frame; has_deferred = variant != BROKEN_DEFERRED_FRAME_FORGOTTEN
  fi
}

inline advance() {
  if
  :: !failed && has_deferred ->
    has_deferred = false;
    do
    :: nempty(aside) -> aside?frame; use(frame)
    :: empty(aside) -> break
    od
  :: else
  fi;
  do
  :: !failed && taken < sent && (!has_deferred || variant == BROKEN_DEFERRED_FRAME_OVERTAKEN) -> poll(true)
  :: else -> break
  od;
  freed = freed || failed
}

proctype thread() {
  byte frame;
  do
  :: is_over -> break
  :: !is_over && (taken < sent || has_deferred || failed) ->
    lock();
    if
    :: !is_over && (!unlocked || variant == BROKEN_ADVANCED_WHILE_UNLOCKED) -> advance()
    :: !failed && taken < sent -> poll(false) /* for another communicator's sake */
    :: is_over || unlocked
    fi;
    locked = false
  od
}

proctype peer() {
  do
  :: sent < FRAMES -> sent++
  :: else -> break
  od;
  if
  :: lock(); d_step { failed = true; freed = freed || variant == BROKEN_FREED_WHILE_UNLOCKED; locked = false }
  :: skip
  fi
}

init { atomic { read_variant(); run peer(); run thread(); run thread() } }
