"""The competing traffic: sends UDP to the address given, as fast as this host's link lets it."""

import socket
import sys
import time

LONGEST_SECONDS = 1800
DISCARD_PORT = 9
UDP_SEGMENT = 103  # from linux/udp.h
PAYLOAD = 1472
PACKETS_PER_SEND = 8


def main(address: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, PAYLOAD)
        # Smaller than the link's queue, so that a send waits and is not dropped.
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * 1024)
        data = bytes(PAYLOAD * PACKETS_PER_SEND)
        end = time.monotonic() + LONGEST_SECONDS
        print("sending", flush=True)
        while time.monotonic() < end:
            sender.sendto(data, (address, DISCARD_PORT))


if __name__ == "__main__":
    main(sys.argv[1])
