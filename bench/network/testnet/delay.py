"""Delay lines: pairs of devices, nearN and farN, where what enters one leaves the other later."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .namespace import Namespace, NetworkError, Unavailable

MILLISECONDS = 1


def make_lines(switch: Namespace, lines: Sequence[object], milliseconds: float = MILLISECONDS) -> None:
    if has_netem(switch):
        make_netem_lines(switch, lines, milliseconds)
    else:
        make_relayed_lines(switch, lines, milliseconds)


def has_netem(switch: Namespace) -> bool:
    try:
        switch.batch("tc", ["qdisc add dev lo root netem", "qdisc del dev lo root"])
    except NetworkError:
        return False
    return True


def devices(lines: Sequence[object]) -> list[str]:
    return [f"{end}{line}" for line in lines for end in ("near", "far")]


def bring_up(switch: Namespace, lines: Sequence[object]) -> None:
    switch.batch("ip", [f"link set {device} addrgenmode none" for device in devices(lines)])
    switch.batch("ip", [f"link set {device} up" for device in devices(lines)])


def make_netem_lines(switch: Namespace, lines: Sequence[object], milliseconds: float) -> None:
    switch.batch("ip", [f"link add near{line} type veth peer name far{line}" for line in lines])
    netem = f"root netem delay {milliseconds}ms limit 100000"
    switch.batch("tc", [f"qdisc add dev {device} {netem}" for device in devices(lines)])
    bring_up(switch, lines)


def make_relayed_lines(switch: Namespace, lines: Sequence[object], milliseconds: float) -> None:
    command = [sys.executable, "-I", str(Path(__file__).with_name("relay.py")), str(milliseconds / 1000)]
    pipe = subprocess.PIPE
    # It must outlive Ctrl-C for as long as the ranks do.
    relay = switch.start([*command, *devices(lines)], stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
    assert relay.stdout is not None and relay.stderr is not None
    with relay.stdout, relay.stderr:
        if not relay.stdout.readline():
            cause = relay.stderr.read().strip().rpartition("\n")[2]
            raise Unavailable(f"delay needs netem in the kernel, or the use of /dev/net/tun: {cause}")
    bring_up(switch, lines)
