/* Two collectives under way on one communicator: Collectives::begin_second and Slice::has_credit. Each slice sends
 * the peer one message and receives one, and the credit covers one message. Each rank decides alone whether its
 * window reaches into the second call. All slices must end, whatever the two decide. */
#include "variant.pml"

#define BROKEN_SECOND_STARTS_BEFORE_THE_FIRST_HAS 1
#define BROKEN_EARLIER_SLICE_MAY_NOT_OVERDRAW 2

#define SLICES 4
#define FIRST_CALL 3 /* Its slices, as bits. */
#define WINDOW 2

/* By rank: sets of slices, as bits. */
byte sent[2], received[2];
short credit[2] = 1;

#define ended (sent[me] & received[me])
#define can_start(i) (serial[i] == 0 && flying < WINDOW && (i % 2 == 0 || serial[i - i % 2] != 0) && \
  (i < 2 || (ended & FIRST_CALL) == FIRST_CALL || \
   (overlaps && (serial[1] != 0 || variant == BROKEN_SECOND_STARTS_BEFORE_THE_FIRST_HAS))))
#define can_send(i) (serial[i] != 0 && !(sent[me] & 1 << i) && \
  (credit[me] > 0 || (serial[i] <= admitted && variant != BROKEN_EARLIER_SLICE_MAY_NOT_OVERDRAW)))
#define can_receive(i) (serial[i] != 0 && !(received[me] & 1 << i) && (sent[1 - me] & 1 << i))

inline note_end(i) { flying = flying - (ended >> i & 1) }

inline step(i) {
  if
  :: d_step { can_start(i) -> started++; serial[i] = started; flying++ }
  :: d_step {
      can_send(i) -> credit[me]--; sent[me] = sent[me] | 1 << i;
      admitted = (serial[i] > admitted -> serial[i] : admitted); note_end(i)
    }
  :: d_step { can_receive(i) -> credit[1 - me]++; received[me] = received[me] | 1 << i; note_end(i) }
  fi
}

proctype rank(byte me) {
  byte serial[SLICES], started, flying, admitted;
  bool overlaps;
  if :: overlaps = true :: skip fi;
  do
  :: step(0)
  :: step(1)
  :: step(2)
  :: step(3)
  :: ended == (1 << SLICES) - 1 -> break
  od
}

init { atomic { read_variant(); run rank(0); run rank(1) } }
