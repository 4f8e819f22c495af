/* How two threads of a rank and its background thread share the work: progress_engine.cpp and BackgroundThread::serve. Each
 * thread makes a call, and waits for it or leaves it running. A call is over when its frame has been taken in.
 *
 * Short naps end at once, and long sleeps never by themselves, so a call that nobody advances stays open.
 * sleep.pml checks the fences, so stores act in order here. */
#include "variant.pml"

#define BROKEN_BACKGROUND_NOT_WOKEN 1
#define BROKEN_SLEEPER_NOT_HANDED_THE_WORK 2
#define BROKEN_SLEEPER_NOT_WOKEN_AT_ITS_END 3
#define BROKEN_BACKGROUND_WITHOUT_SECOND_LOOK 4
#define BROKEN_BACKGROUND_STAYS_EXPECTED 5
#define BROKEN_BACKGROUND_GIVES_UP_ON_THE_LOCK 6
#define BROKEN_SLEEPS_AFTER_TAKING_THE_BELL 7

#define BACKGROUND 2

/* Sets of calls, and of their threads, as bits. */
byte in_link, arrived, running, sleepers;
byte drivers, contenders;
bool locked, armed, bell, attended_soon;
bool alarmed[3];

#define mine (1 << me)
#define has_work (running != 0)

inline lock() {
  contenders++;
  atomic { !locked -> locked = true; contenders-- }
}

inline pass() {
  d_step {
    moved = moved || in_link != 0 || (running & arrived) != 0;
    arrived = arrived | in_link;
    in_link = 0;
    if
    :: variant != BROKEN_SLEEPER_NOT_WOKEN_AT_ITS_END ->
      alarmed[0] = alarmed[0] || (running & arrived & sleepers & 1) != 0;
      alarmed[1] = alarmed[1] || (running & arrived & sleepers & 2) != 0
    :: else
    fi;
    running = running & ~arrived
  }
}

inline review() {
  if
  :: atomic { bell -> bell = false }
    moved = !armed && variant != BROKEN_SLEEPS_AFTER_TAKING_THE_BELL
  :: atomic { !bell -> moved = false }
  fi;
  pass()
}

inline hand_over() {
  if
  :: has_work && sleepers != 0 ->
    if
    :: variant == BROKEN_SLEEPER_NOT_HANDED_THE_WORK
    :: else -> if :: sleepers & 1 -> alarmed[0] = true :: sleepers & 2 -> alarmed[1] = true fi
    fi
  :: has_work && sleepers == 0 && drivers == 0 ->
    if
    :: atomic { !attended_soon -> attended_soon = true }
      alarmed[BACKGROUND] = alarmed[BACKGROUND] || variant != BROKEN_BACKGROUND_NOT_WOKEN
    :: attended_soon
    fi
  :: else
  fi
}

inline sleep() {
  armed = true;
  review();
  if
  :: !moved && (running & mine) ->
    d_step { sleepers = sleepers | mine; locked = false }
    /* An alarm that rings later is silenced only after the next sleep. */
    atomic { bell || alarmed[me] -> rang = alarmed[me] }
    lock();
    d_step { sleepers = sleepers & ~mine; alarmed[me] = alarmed[me] && !rang; rang = false }
  :: else
  fi;
  armed = false
}

proctype thread(byte me) {
  bool moved, rang;
  lock();
  running = running | mine;
  pass();
  if
  :: skip /* it only starts the call */
  :: drivers++;
    do
    :: !(running & mine) -> break
    :: running & mine ->
      if
      :: locked = false; lock() /* a yield */
      :: sleep()
      fi;
      pass()
    od;
    drivers--
  fi;
  hand_over();
  locked = false
}

inline attend_to_work() {
  pass();
  if
  :: contenders > 0 -> attended_soon = true; again = true
  :: contenders == 0 && !has_work -> again = true
  :: contenders == 0 && has_work ->
    armed = true;
    attended_soon = attended_soon && variant == BROKEN_BACKGROUND_STAYS_EXPECTED;
    if
    :: variant == BROKEN_BACKGROUND_WITHOUT_SECOND_LOOK -> moved = false
    :: else -> review()
    fi;
    d_step { again = moved; watches_link = true }
  fi
}

inline attend() {
  if :: lively = true :: lively = false fi;
  if
  :: atomic { !locked -> locked = true; holds = true }
  :: locked ->
    if
    :: variant == BROKEN_BACKGROUND_GIVES_UP_ON_THE_LOCK
    :: else ->
      if
      :: !lively && attended_soon -> lock(); holds = true
      :: else -> again = lively || attended_soon
      fi
    fi
  fi;
  if
  :: holds ->
    attended_soon = lively;
    if
    :: drivers > 0 -> again = lively
    :: drivers == 0 && has_work -> attend_to_work()
    :: else -> review(); d_step { again = moved || lively; watches_link = true }
    fi;
    d_step { locked = false; holds = false }
  :: else
  fi
}

proctype background() {
  bool moved, lively, holds, again, watches_link;
  do
  :: attend();
end:
    d_step {
      again || alarmed[BACKGROUND] || (watches_link && bell);
      alarmed[BACKGROUND] = false;
      moved = false; lively = false; again = false; watches_link = false
    }
  od
}

inline send(frame) {
  in_link = in_link | frame;
  if
  :: atomic { armed -> armed = false }
    bell = true
  :: !armed
  fi
}

proctype peer() {
  send(1);
  send(2)
}

init {
  atomic { read_variant(); run background(); run peer(); run thread(0); run thread(1) }
  timeout -> assert(!has_work)
}
