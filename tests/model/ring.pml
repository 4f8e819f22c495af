/* The slots and buffers of shm_link.cpp and buffer_pool.cpp: no frame is lost, reordered or overwritten before it
 * has been read, and no side runs out of buffers for good, whatever its peer borrows.
 * Each shared word is passed by a release and an acquire, so stores act in order here. */
#include "variant.pml"

#define BROKEN_STAMP_BEFORE_PAYLOAD 1
#define BROKEN_NO_CHECK_FOR_ROOM 2
#define BROKEN_CONSUMED_BEFORE_READING 3
#define BROKEN_RETURNS_BORROWED_BUFFER 4
#define BROKEN_LENDS_WHOLE_POOL 5
#define BROKEN_SETS_BIT_INSTEAD_OF_FLIPPING 6

#define SLOTS 2
#define STAMPS 4 /* they wrap round */
#define IN_SLOT 0
#define frames_of(side) (side == 0 -> 6 : 1)
#define text_of(side, number) (8 * (side) + (number) + 1)

/* A buffer is a bit. Each side starts with one exchange buffer, and has two in its pool, of which it lends one. */
#define EXCHANGE 3
#define pool_of(side) (side == 0 -> 12 : 48)
#define is_lendable(buffer) ((buffer & (EXCHANGE | 4 | 16)) != 0 || variant == BROKEN_LENDS_WHOLE_POOL)

typedef Ring {
  byte stamp[SLOTS];
  byte payload[SLOTS];
  byte buffer[SLOTS];
  byte consumed;
  byte returned;
};
Ring ring[2];
byte buffer_text[33];

#define outward ring[me]
#define inward ring[1 - me]
#define has_slot (sent - outward.consumed < SLOTS || variant == BROKEN_NO_CHECK_FOR_ROOM)

#define has_buffer (own != 0 || held != pool_of(me) || outward.returned != returned)

/* The code prefers some. Any will do. */
inline take_buffer() {
  atomic {
    held = held & ~(outward.returned ^ returned);
    returned = outward.returned;
    if
    :: own & 1 -> buffer = 1
    :: own & 2 -> buffer = 2
    :: own == 0 && (pool_of(me) & ~held & 20) -> buffer = pool_of(me) & 20
    :: own == 0 && (pool_of(me) & ~held & 40) -> buffer = pool_of(me) & 40
    fi;
    own = own & ~buffer;
    held = held | (buffer & ~EXCHANGE)
  }
}

inline give_back(given) {
  if
  :: given & EXCHANGE -> own = own | given
  :: else ->
    inward.returned = (variant == BROKEN_SETS_BIT_INSTEAD_OF_FLIPPING -> inward.returned | given : inward.returned ^ given)
  fi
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
    atomic {
      assert(buffer_text[buffer] == text_of(1 - me, received - 1));
      if
      :: loan == 0 && is_lendable(buffer) ->
        loan = buffer;
        loan_text = buffer_text[buffer];
        if :: variant == BROKEN_RETURNS_BORROWED_BUFFER -> give_back(buffer) :: else fi
      :: is_lendable(buffer) /* for good, as another communicator may */
      :: give_back(buffer)
      fi;
      buffer = IN_SLOT
    }
  fi
}

proctype side(byte me) {
  byte own = me + 1;
  byte sent, received, buffer, held, returned, loan, loan_text;
  /* Whether the next frame needs a buffer is not the link's choice. */
  bool large;
end:
  do
  :: sent < frames_of(me) && has_slot && (!large || has_buffer) ->
    if :: large -> take_buffer() :: else fi;
    publish();
    if :: large = true :: large = false fi
  :: atomic { sent < frames_of(me) && has_slot && (loan & EXCHANGE) -> /* the answer goes into the borrowed buffer */
      assert(buffer_text[loan] == loan_text); buffer = loan; loan = 0; loan_text = 0 }
    publish()
  :: atomic { loan != 0 -> assert(buffer_text[loan] == loan_text); give_back(loan); loan = 0; loan_text = 0 }
  :: inward.stamp[received % SLOTS] == (received + 1) % STAMPS -> receive()
  od
}

init {
  atomic { read_variant(); run side(0); run side(1) }
  timeout -> assert(ring[0].consumed == frames_of(0) && ring[1].consumed == frames_of(1))
}
