"""Delay lines: pairs of devices, nearN and farN, where what enters one leaves the other later."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from .namespace import Namespace, NetworkError, Unavailable, tool

MILLISECONDS = 1


def make_lines(switch: Namespace, count: int, folder: Path) -> None:
    """The folder is for sockets, and may be removed afterwards."""
    if has_netem(switch):
        make_netem_lines(switch, count)
    else:
        make_wirefilter_lines(switch, count, folder)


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


def make_wirefilter_lines(switch: Namespace, count: int, folder: Path) -> None:
    hub, wirefilter = tool("vde_switch"), tool("wirefilter")
    try:
        switch.batch("ip", [f"tuntap add {device} mode tap" for device in devices(count)])
    except NetworkError as error:
        raise Unavailable(f"delay needs netem in the kernel, or the use of /dev/net/tun: {error}") from error
    bring_up(switch, count)

    def start(*command: str) -> None:
        # Both programs stop when their input ends. They must outlive Ctrl-C for as long as the ranks do.
        quiet = subprocess.DEVNULL
        switch.start(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)

    def attached() -> bool:
        links = json.loads(switch.run([tool("ip"), "-json", "link", "show", "type", "tun"]))
        return all("LOWER_UP" in link["flags"] for link in links)

    # wirefilter can open only one tap itself.
    sockets = [folder / str(line) for line in range(count)]
    for line, socket in enumerate(sockets):
        start(hub, "--hub", "--tap", f"near{line}", "--sock", str(socket))
    wait_until("vde_switch", lambda: all((socket / "ctl").exists() for socket in sockets))
    for line, socket in enumerate(sockets):
        start(wirefilter, "--vde-plug", f"{socket}:tap://far{line}", "--delay", str(MILLISECONDS))
    wait_until("wirefilter", attached)


def wait_until(program: str, ready: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not ready():
        if time.monotonic() > deadline:
            raise NetworkError(f"{program} did not start")
        time.sleep(0.02)
