"""Runs a program on hosts that are network namespaces with shaped links.

layouts:
  even     every host has a link of the same rate to one switch
  racks    even and odd hosts are in two racks, joined by one such link
  slow     host 1 has a quarter of the rate
  delay    each link takes 1 ms longer each way
  traffic  a stream from outside the job takes 60% of the link to host 1
  sites    like racks, but a round trip between the two takes 50 ms, or --round-trip

The exit status is that of the first rank to fail, or 77 if this machine cannot make the network.
"""

import argparse
import math
import re
import shutil
import signal
import sys
import time

from .job import Job
from .namespace import NetworkError, Unavailable
from .network import ALL_LAYOUTS, DEFAULT_RATE, DEFAULT_ROUND_TRIP, MOST_HOSTS, Network

UNAVAILABLE = 77
GRACE_SECONDS = 2
NUMBER = r"(\d+(?:\.\d+)?)"


def rate(text: str) -> int:
    match = re.fullmatch(NUMBER + "([mg])bit", text.lower())
    bits = float(match[1]) * {"m": 1e6, "g": 1e9}[match[2]] if match else 0
    if not 1e6 <= bits <= 1e10:
        raise argparse.ArgumentTypeError(f"{text!r} is not a rate from 1mbit to 10gbit")
    return round(bits)


def round_trip(text: str) -> float:
    match = re.fullmatch(NUMBER + "ms", text.lower())
    if not match or not 1 <= float(match[1]) <= 1000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time from 1ms to 1000ms")
    return float(match[1]) / 1000


def change(text: str) -> tuple[float, str]:
    match = re.fullmatch(rf"{NUMBER}(ms|s|min):({'|'.join(ALL_LAYOUTS)})", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time and a layout, such as 5s:racks")
    return float(match[1]) * {"ms": 1e-3, "s": 1, "min": 60}[match[2]], match[3]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="testnet",
        usage="%(prog)s [OPTION...] -- PROGRAM [ARGUMENT...]",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--hosts", type=int, default=6, metavar="N", help="how many hosts (6)")
    add("--ranks-per-host", type=int, default=1, metavar="N", help="consecutive ranks fill each host (1)")
    add("--layout", choices=ALL_LAYOUTS, default="even", help="the layout at the start (even)")
    add("--rate", type=rate, default=DEFAULT_RATE, help="of each link, each way (100mbit)")
    add(
        "--round-trip",
        type=round_trip,
        default=DEFAULT_ROUND_TRIP,
        metavar="TIME",
        help="between sites (50ms)",
    )
    add(
        "--change",
        type=change,
        action="append",
        default=[],
        metavar="TIME:LAYOUT",
        help="change the layout this long after the ranks start; may be repeated",
    )
    add("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.program[:1] == ["--"]:
        del arguments.program[0]
    if not 2 <= arguments.hosts <= MOST_HOSTS:
        parser.error(f"--hosts takes a number from 2 to {MOST_HOSTS}")
    if arguments.ranks_per_host < 1:
        parser.error("--ranks-per-host takes a number from 1")
    if not arguments.program:
        parser.error("no program is given")
    if shutil.which(arguments.program[0]) is None:
        parser.error(f"{arguments.program[0]} is not a program that can be run")
    return arguments


def supervise(network: Network, job: Job, changes: list[tuple[float, str]]) -> int:
    """After a failure, the other ranks have a short time to print their own errors."""
    start = time.monotonic()
    status, deadline = 0, math.inf
    while True:
        running = job.running()
        now = time.monotonic() - start
        if status == 0 and (failures := job.failures()):
            rank, status = next(iter(failures.items()))
            print(f"testnet: rank {rank} ended with status {status}", file=sys.stderr)
            deadline = now + GRACE_SECONDS
        if not running or now > deadline:
            return status
        if changes and now >= changes[0][0]:
            network.change(changes.pop(0)[1])
        time.sleep(0.05)


def main() -> int:
    arguments = parse_arguments()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with Network(
            arguments.hosts, arguments.layout, arguments.rate, round_trip=arguments.round_trip
        ) as network:
            for _, layout in arguments.change:
                network.prepare(layout)
            job = Job(network, arguments.program, arguments.ranks_per_host)
            return supervise(network, job, sorted(arguments.change))
    except NetworkError as error:
        print(f"testnet: {error}", file=sys.stderr)
        return UNAVAILABLE if isinstance(error, Unavailable) else 1
