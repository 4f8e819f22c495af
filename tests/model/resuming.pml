/* One direction of a StreamLink whose connections are reset at any moment. Each end takes a new connection into
 * use in its own time. The receiver must get each byte once and in order, though the caller overwrites its buffer
 * as soon as the link has taken all, and waits for no acknowledgement. */
#include "variant.pml"

#define BROKEN_TRUSTS_THE_KERNELS_ACKNOWLEDGEMENT 1
#define BROKEN_READS_THE_OLD_CONNECTION_ON 2
#define BROKEN_SENDS_BEFORE_THE_POSITION_HAS_COME 3
#define BROKEN_RELEASES_WITHOUT_A_COPY 4

#define BYTES 3
#define CONNECTIONS 3
#define OVERWRITTEN 255

/* By connection. A byte's value is its position. */
chan forth[CONNECTIONS] = [2] of { byte };
chan back[CONNECTIONS] = [2] of { byte };
byte latest;

proctype sender() {
  byte on, acknowledged, sent, position;
  bool awaits_position, is_released;
end:
  do
  :: atomic { on < latest -> if :: on++ :: on = latest fi; awaits_position = true }
  :: atomic {
      sent < BYTES && nfull(forth[on]) && (!awaits_position || variant == BROKEN_SENDS_BEFORE_THE_POSITION_HAS_COME) ->
      if
      :: on == latest -> forth[on] ! (is_released && variant == BROKEN_RELEASES_WITHOUT_A_COPY -> OVERWRITTEN : sent)
      :: else
      fi;
      sent++;
      is_released = is_released || sent == BYTES;
      acknowledged = (variant == BROKEN_TRUSTS_THE_KERNELS_ACKNOWLEDGEMENT && on == latest -> sent : acknowledged)
    }
  :: atomic {
      back[on] ? position ->
      assert(position <= sent);
      if
      :: awaits_position -> assert(position >= acknowledged); sent = position; awaits_position = false
      :: else
      fi;
      acknowledged = (position > acknowledged -> position : acknowledged);
      position = 0
    }
  od
}

proctype receiver() {
  byte on, received, told, value;
  do
  :: atomic { on < latest -> if :: on++ :: on = latest fi; back[on] ! received; told = received }
  :: atomic { forth[on] ? value -> assert(value == received); received++ }
  :: atomic {
      variant == BROKEN_READS_THE_OLD_CONNECTION_ON && on > 0 && nempty(forth[(on > 0 -> on - 1 : 0)]) ->
      forth[on - 1] ? value; received++
    }
  :: atomic { told < received && on == latest && nfull(back[on]) -> back[on] ! received; told = received }
  /* It could not get here if a byte had been lost. */
  :: received == BYTES -> break
  od
}

init {
  atomic { read_variant(); run sender(); run receiver() }
  do
  :: latest < CONNECTIONS - 1 -> latest++
  :: break
  od
}
