/* Two ranks that sleep for frames or for room, and wake each other: ShmLink's arm and flush and Segment's doorbell,
 * as ProgressEngine::sleep uses them. A third rank may ring once, and may stop for good at any point. A sleep has no
 * time limit here, so a lost wake-up is a deadlock.
 *
 * A rank's stores wait in a buffer, and reach memory at any later time, or at a fence. */
#include "variant.pml"

#define BROKEN_NO_FENCE_IN_FLUSH 1
#define BROKEN_NO_FENCE_IN_ARM 2
#define BROKEN_NO_SECOND_LOOK 3
#define BROKEN_NO_WAKING_FOR_ROOM 4
#define BROKEN_SLEEPS_AFTER_TAKING_THE_BELL 5
#define BROKEN_MARKS_BEFORE_RINGING 6
#define BROKEN_COUNTS_BEFORE_EMPTYING 7

#define SLOTS 2
#define frames_of(rank) (rank == 0 -> 3 : 1)

#define AWAKE 0
#define FOR_FRAMES 1
#define FOR_FRAMES_OR_ROOM 2

#define PUBLISHED(rank) (rank)
#define CONSUMED(rank) (2 + rank)
#define SLEEP(rank) (4 + rank)
byte memory[6];
chan stores[2] = [3] of { byte, byte };
bool bell[2]; /* the socket is readable */
byte taken[2], rung[2];

#define store(word, value) stores[me] ! word, value
#define fence() empty(stores[me])
#define peer (1 - me)
#define done (sent == frames_of(me) && received == frames_of(peer))

proctype store_buffer(byte me) {
  byte word, value;
end:
  do
  :: d_step { stores[me] ? word, value; memory[word] = value; word = 0; value = 0 }
  od
}

inline wake(sleeper) {
  next = taken[sleeper] + 1;
  if
  :: rung[sleeper] != next && variant == BROKEN_MARKS_BEFORE_RINGING ->
    rung[sleeper] = next;
    if :: may_stop -> goto stopped :: bell[sleeper] = true fi
  :: rung[sleeper] != next && variant != BROKEN_MARKS_BEFORE_RINGING ->
    bell[sleeper] = true;
    if :: may_stop -> goto stopped :: rung[sleeper] = next fi
  :: else
  fi;
  next = 0
}

inline flush() {
  if
  :: published || freed ->
    if :: variant != BROKEN_NO_FENCE_IN_FLUSH -> fence() :: else fi;
    if
    :: memory[SLEEP(peer)] != AWAKE &&
       (published || (memory[SLEEP(peer)] == FOR_FRAMES_OR_ROOM && variant != BROKEN_NO_WAKING_FOR_ROOM)) ->
      wake(peer)
    :: else
    fi;
    d_step { published = false; freed = false }
  :: else
  fi
}

inline pass() {
  if
  :: sent < frames_of(me) && sent - memory[CONSUMED(peer)] < SLOTS ->
    d_step { sent++; published = true; moved = true }
    store(PUBLISHED(me), sent)
  :: else -> wants_room = wants_room || sent < frames_of(me)
  fi;
  if
  :: memory[PUBLISHED(peer)] > received ->
    d_step { received++; freed = true; moved = true }
    store(CONSUMED(me), received)
  :: else
  fi;
  flush()
}

inline sleep() {
  store(SLEEP(me), (wants_room -> FOR_FRAMES_OR_ROOM : FOR_FRAMES));
  wants_room = false;
  if :: variant != BROKEN_NO_FENCE_IN_ARM -> fence() :: else fi;
  if
  :: bell[me] ->
    if
    :: variant == BROKEN_COUNTS_BEFORE_EMPTYING -> taken[me]++; bell[me] = false
    :: else -> bell[me] = false; taken[me]++
    fi;
    store(SLEEP(me), AWAKE);
    fence();
    /* The bell may be late, for news that this rank has had. */
    moved = variant != BROKEN_SLEEPS_AFTER_TAKING_THE_BELL
  :: !bell[me]
  fi;
  if :: variant != BROKEN_NO_SECOND_LOOK -> pass() :: else fi;
  moved || bell[me];
  store(SLEEP(me), AWAKE)
}

proctype rank(byte me) {
  byte sent, received, next;
  bool may_stop, moved, published, freed, wants_room;
  do
  :: done -> break
  :: else ->
    moved = false;
    pass();
    if :: !moved -> sleep() :: else fi
  od;
stopped:
  skip
}

proctype third_rank() {
  byte next;
  bool may_stop = true;
  wake(1);
stopped:
  skip
}

init {
  atomic { read_variant(); run store_buffer(0); run store_buffer(1); run rank(0); run rank(1); run third_rank() }
}
