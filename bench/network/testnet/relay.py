"""Passes packets between pairs of tap devices, late. Usage: relay.py SECONDS NEAR FAR [NEAR FAR...]

It says when it is ready, and stops when its input ends. It takes the kernel's bundles of packets whole: one
by one, as wirefilter does, they cost so much processor time that the links lose half their rate.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

# From linux/if_tun.h.
TUNSETIFF, TUNSETOFFLOAD = 0x400454CA, 0x400454D0
IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x2, 0x1000, 0x4000
TUN_F_CSUM, TUN_F_TSO4 = 0x1, 0x2
LONGEST_BUNDLE = 1 << 17


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    fcntl.ioctl(tap, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4)
    return tap


def relay(delay: float, taps: list[int]) -> None:
    other_end = {tap: taps[index ^ 1] for index, tap in enumerate(taps)}
    on_the_way: deque[tuple[float, int, bytes]] = deque()
    watched = [sys.stdin.fileno(), *taps]
    while True:
        # poll and epoll round their time up to a millisecond.
        timeout = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else None
        ready = select.select(watched, [], [], timeout)[0]
        now = time.monotonic()
        for tap in ready:
            if tap not in other_end:
                return
            on_the_way.append((now + delay, other_end[tap], os.read(tap, LONGEST_BUNDLE)))
        while on_the_way and on_the_way[0][0] <= now:
            _, tap, packet = on_the_way.popleft()
            with suppress(OSError):  # The device is down, so the packet is lost.
                os.write(tap, packet)


if __name__ == "__main__":
    opened = [open_tap(name) for name in sys.argv[2:]]
    print("ready", flush=True)
    relay(float(sys.argv[1]), opened)
