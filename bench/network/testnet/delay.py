"""Delay lines: pairs of devices, nearN and farN, where what enters one leaves the other later."""

import subprocess
import sys
from pathlib import Path

from .namespace import Namespace, NetworkError, Unavailable

MILLISECONDS = 1


def make_lines(switch: Namespace, count: int) -> None:
    if has_netem(switch):
        make_netem_lines(switch, count)
    else:
        make_relayed_lines(switch, count)


def has_netem(switch: Namespace) -> bool:
    try:
        switch.batch("tc", ["qdisc add dev lo root netem", "qdisc del dev lo root"])
    except NetworkError:
        return False
    return True


def devices(count: int) -> list[str]:
    return [f"{end}{line}" for line in range(count) for end in ("near", "far")]


def bring_up(switch: Namespace, count: int) -> None:
    switch.batch("ip", [f"link set {device} addrgenmode none" for device in devices(count)])
    switch.batch("ip", [f"link set {device} up" for device in devices(count)])


def make_netem_lines(switch: Namespace, count: int) -> None:
    switch.batch("ip", [f"link add near{line} type veth peer name far{line}" for line in range(count)])
    netem = f"root netem delay {MILLISECONDS}ms limit 100000"
    switch.batch("tc", [f"qdisc add dev {device} {netem}" for device in devices(count)])
    bring_up(switch, count)


def make_relayed_lines(switch: Namespace, count: int) -> None:
    command = [sys.executable, "-I", str(Path(__file__).with_name("relay.py")), str(MILLISECONDS / 1000)]
    pipe = subprocess.PIPE
    # It must outlive Ctrl-C for as long as the ranks do.
    relay = switch.start([*command, *devices(count)], stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
    assert relay.stdout is not None and relay.stderr is not None
    with relay.stdout, relay.stderr:
        if not relay.stdout.readline():
            cause = relay.stderr.read().strip().rpartition("\n")[2]
            raise Unavailable(f"delay needs netem in the kernel, or the use of /dev/net/tun: {cause}")
    bring_up(switch, count)
