/* Two ranks that sleep for frames or for room, and wake each other: ShmLink's arm, flush and notice, as
 * ProgressEngine::sleep uses them. A sleep has no time limit here, so a lost wake-up is a deadlock.
 *
 * A rank's stores wait in a buffer, and reach memory at any later time, or at a fence. */
#include "variant.pml"

#define BROKEN_NO_FENCE_IN_FLUSH 1
#define BROKEN_NO_FENCE_IN_ARM 2
#define BROKEN_NO_SECOND_LOOK 3
#define BROKEN_NO_WAKING_FOR_ROOM 4
#define BROKEN_SLEEPS_AFTER_TAKING_THE_BELL 5

#define SLOTS 2
#define frames_of(rank) (rank == 0 -> 4 : 1)

#define AWAKE 0
#define FOR_FRAMES 1
#define FOR_FRAMES_OR_ROOM 2

#define PUBLISHED(rank) (rank)
#define CONSUMED(rank) (2 + rank)
#define SLEEP(rank) (4 + rank)
byte memory[6];
chan stores[2] = [3] of { byte, byte };
bool bell[2]; /* the socket is readable */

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

inline flush() {
  if
  :: published || freed ->
    if :: variant != BROKEN_NO_FENCE_IN_FLUSH -> fence() :: else fi;
    if
    :: memory[SLEEP(peer)] != AWAKE &&
       (published || (memory[SLEEP(peer)] == FOR_FRAMES_OR_ROOM && variant != BROKEN_NO_WAKING_FOR_ROOM)) ->
      /* An exchange is a fence too. Only the sleeper can have cleared the word meanwhile. */
      if
      :: atomic { fence() && memory[SLEEP(peer)] != AWAKE -> memory[SLEEP(peer)] = AWAKE }
        bell[peer] = true
      :: fence() && memory[SLEEP(peer)] == AWAKE
      fi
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
  :: atomic { bell[me] -> bell[me] = false }
    /* The bell may be late, for news that this rank has had. The peer then takes it to be awake. */
    moved = memory[SLEEP(me)] == AWAKE && variant != BROKEN_SLEEPS_AFTER_TAKING_THE_BELL
  :: !bell[me]
  fi;
  if :: variant != BROKEN_NO_SECOND_LOOK -> pass() :: else fi;
  moved || bell[me];
  store(SLEEP(me), AWAKE)
}

proctype rank(byte me) {
  byte sent, received;
  bool moved, published, freed, wants_room;
  do
  :: done -> break
  :: else ->
    moved = false;
    pass();
    if :: !moved -> sleep() :: else fi
  od
}

init {
  atomic { read_variant(); run store_buffer(0); run store_buffer(1); run rank(0); run rank(1) }
}
