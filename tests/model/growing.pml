/* How members decide whether their job has grown: `admit` in runtime/growth.cpp, over a ShrinkAgreement. The
 * start-up may end badly for any of them, and one may die at any moment, also halfway through sending its ballots.
 * All that live must decide, and alike. */
#include "variant.pml"

#define BROKEN_GROWS_WITHOUT_AN_AGREEMENT 1
#define BROKEN_KEEPS_ITS_OWN_LIST_AFTER_A_FINAL_BALLOT 2
#define BROKEN_VOTES_AFTER_A_BAD_START_UP 3

#define MEMBERS 3
#define NONE 255
#define GROWN 1
#define NOT_GROWN 2

/* By sender and receiver: the latest ballot, as the set of members that it leaves out. */
byte ballot[MEMBERS * MEMBERS] = NONE;
bool is_final[MEMBERS * MEMBERS];
/* It has died, or has destroyed the copy of the communicator. All that it has sent came before. */
bool is_gone[MEMBERS];
byte outcome[MEMBERS];
bool has_one_died;

#define from(other) ((other) * MEMBERS + me)
#define counts(other) ((other) != me && !(list & 1 << (other)))
#define agrees(other) (!counts(other) || ballot[from(other)] == list)

inline perhaps_die() {
  if
  :: atomic { !has_one_died -> has_one_died = true; is_gone[me] = true; goto dead }
  :: true
  fi
}

inline cast(final) {
  to = 0;
  do
  :: to == me -> to++
  :: to != me && to < MEMBERS ->
     perhaps_die();
     d_step { ballot[me * MEMBERS + to] = list; is_final[me * MEMBERS + to] = final; to++ }
  :: to == MEMBERS -> break
  od
}

inline look_at(other) {
  if
  :: atomic {
      counts(other) && is_final[from(other)] ->
      list = (variant == BROKEN_KEEPS_ITS_OWN_LIST_AFTER_A_FINAL_BALLOT -> list : ballot[from(other)]);
      goto decided
    }
  :: atomic {
      counts(other) && !is_final[from(other)] && ballot[from(other)] != NONE && (ballot[from(other)] & ~list) ->
      list = list | ballot[from(other)]
    }
  :: atomic { counts(other) && is_gone[other] && !is_final[from(other)] && !agrees(other) -> list = list | 1 << other }
  fi
}

proctype member(byte me) {
  byte list, to;
  bool has_started;
  if :: has_started = true :: skip fi;
  if
  :: variant == BROKEN_GROWS_WITHOUT_AN_AGREEMENT || (!has_started && variant != BROKEN_VOTES_AFTER_A_BAD_START_UP) ->
     goto over
  :: else
  fi;
  do
  :: cast(false);
     if
     :: look_at(0)
     :: look_at(1)
     :: look_at(2)
     :: agrees(0) && agrees(1) && agrees(2) -> break
     fi
  od;
decided:
  cast(true);
over:
  atomic {
    outcome[me] = (has_started && list == 0 -> GROWN : NOT_GROWN);
    is_gone[me] = true;
    assert((outcome[0] | outcome[1] | outcome[2]) == outcome[me])
  }
dead:
  skip
}

init { atomic { read_variant(); run member(0); run member(1); run member(2) } }
