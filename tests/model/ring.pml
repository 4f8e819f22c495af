/* The slots and buffers of shm_link.cpp: no frame is lost, reordered or overwritten before it has been read, and
 * no side runs out of buffers for good. Each shared word is passed by a release and an acquire, so stores act
 * in order here. */
#include "variant.pml"

#define BROKEN_STAMP_BEFORE_PAYLOAD 1
#define BROKEN_NO_CHECK_FOR_ROOM 2
#define BROKEN_CONSUMED_BEFORE_READING 3
#define BROKEN_RETURNS_BORROWED_BUFFER 4
#define BROKEN_KEEPS_SURPLUS_BUFFERS 5

#define SLOTS 2
#define STAMPS 4 /* they wrap round */
#define HALF 2   /* buffers for each side */
#define IN_SLOT 0
#define frames_of(side) (side == 0 -> 4 : 1)
#define text_of(side, number) (8 * (side) + (number) + 1)

/* A buffer is a bit: 1, 2, 4 or 8. */
#define count(buffers) ((buffers & 1) + (buffers >> 1 & 1) + (buffers >> 2 & 1) + (buffers >> 3 & 1))

typedef Ring {
  byte stamp[SLOTS];
  byte payload[SLOTS];
  byte buffer[SLOTS];
  byte consumed;
  byte returned_buffers;
};
Ring ring[2];
byte buffer_text[9];

#define outward ring[me]
#define inward ring[1 - me]
#define has_slot (sent - outward.consumed < SLOTS || variant == BROKEN_NO_CHECK_FOR_ROOM)

inline take_returned_buffers() {
  d_step { own = own | outward.returned_buffers; outward.returned_buffers = 0 }
}

/* The code takes the newest or the oldest. Any will do. */
inline take_own_buffer(taken) {
  atomic {
    if
    :: own & 1 -> taken = 1
    :: own & 2 -> taken = 2
    :: own & 4 -> taken = 4
    :: own & 8 -> taken = 8
    fi;
    own = own & ~taken
  }
}

inline write_payload() {
  d_step {
    outward.buffer[sent % SLOTS] = buffer;
    outward.payload[sent % SLOTS] = text_of(me, sent);
    if :: buffer != IN_SLOT -> buffer_text[buffer] = text_of(me, sent) :: else fi
  }
}

inline publish() {
  if :: variant != BROKEN_STAMP_BEFORE_PAYLOAD -> write_payload() :: else fi;
  outward.stamp[sent % SLOTS] = (sent + 1) % STAMPS;
  if :: variant == BROKEN_STAMP_BEFORE_PAYLOAD -> write_payload() :: else fi;
  d_step { sent++; buffer = IN_SLOT }
}

inline return_surplus_buffers() {
  take_returned_buffers();
  do
  :: own != 0 && count(own) + 1 + (loan != 0) > HALF && variant != BROKEN_KEEPS_SURPLUS_BUFFERS ->
    atomic {
      take_own_buffer(surplus);
      inward.returned_buffers = inward.returned_buffers | (variant == BROKEN_RETURNS_BORROWED_BUFFER -> buffer : surplus);
      surplus = 0
    }
  :: else -> break
  od
}

inline receive() {
  if :: variant == BROKEN_CONSUMED_BEFORE_READING -> inward.consumed = received + 1 :: else fi;
  d_step {
    assert(inward.payload[received % SLOTS] == text_of(1 - me, received));
    buffer = inward.buffer[received % SLOTS]
  }
  d_step { received++; inward.consumed = received }
  if
  :: buffer == IN_SLOT
  :: else ->
    return_surplus_buffers();
    atomic {
      assert(buffer_text[buffer] == text_of(1 - me, received - 1));
      if
      :: loan == 0 -> loan = buffer; loan_text = buffer_text[buffer]
      :: own = own | buffer
      fi;
      buffer = IN_SLOT
    }
  fi
}

proctype side(byte me) {
  byte own = (me == 0 -> 3 : 12);
  byte sent, received, buffer, surplus, loan, loan_text;
  /* Whether the next frame needs a buffer is not the link's choice. */
  bool large;
end:
  do
  :: sent < frames_of(me) && has_slot && (!large || own != 0 || outward.returned_buffers != 0) ->
    if
    :: large ->
      if :: own == 0 -> take_returned_buffers() :: else fi;
      take_own_buffer(buffer)
    :: else
    fi;
    publish();
    if :: large = true :: large = false fi
  :: atomic { sent < frames_of(me) && has_slot && loan != 0 -> /* the answer goes into the borrowed buffer */
      assert(buffer_text[loan] == loan_text); buffer = loan; loan = 0; loan_text = 0 }
    publish()
  :: atomic { loan != 0 -> assert(buffer_text[loan] == loan_text); own = own | loan; loan = 0; loan_text = 0 }
  :: inward.stamp[received % SLOTS] == (received + 1) % STAMPS -> receive()
  od
}

init {
  atomic { read_variant(); run side(0); run side(1) }
  timeout -> assert(ring[0].consumed == frames_of(0) && ring[1].consumed == frames_of(1))
}
