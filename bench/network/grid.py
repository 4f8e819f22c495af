"""The cases of the benchmark, and which of them it runs by default."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from scores import size_text
from testnet import LAYOUTS

Record = dict[str, Any]
"""What a measurement leaves in the JSON files."""

KIB, MIB = 1 << 10, 1 << 20
HOSTS = (6, 8)
COLLECTIVES = ("allreduce", "alltoall", "allgather", "broadcast")
SIZES = (KIB, 64 * KIB, 512 * KIB, 4 * MIB)
LIVE_HOSTS, LIVE_SIZE = 6, 64 * KIB
"""Where learning and changes are measured live."""
REORDER_LAYOUTS, REORDER_SIZES = ("even", "racks", "slow"), (KIB, 64 * KIB, 1536 * KIB)
TUNERS = ("auto", "star", "star_pruned", "model", "off")
LEARNING_CALLS = 200


@dataclass(frozen=True)
class Case:
    hosts: int
    layout: str
    collective: str
    size: int

    @staticmethod
    def of(record: Record) -> "Case":
        """A record holds its case under the key `cell`."""
        return Case(**record["cell"])

    def __str__(self) -> str:
        return f"{self.hosts} hosts, {self.layout}, {self.collective}, {size_text(self.size)}"

    @property
    def exact_bytes(self) -> int:
        """The size that runs: whole floats, in equal blocks where there are blocks."""
        unit = 4 * (self.hosts if self.collective in ("alltoall", "allgather") else 1)
        return max(1, self.size // unit) * unit

    @property
    def large(self) -> bool:
        return self.size > 64 * KIB

    @property
    def live(self) -> bool:
        return (self.hosts, self.size) == (LIVE_HOSTS, LIVE_SIZE)


def in_half(case: Case) -> bool:
    """Each layout with each collective once, on 6 and on 8 hosts in turn."""
    return (LAYOUTS.index(case.layout) + COLLECTIVES.index(case.collective)) % 2 == case.hosts // 2 % 2


def in_quarter(case: Case) -> bool:
    """Each layout with one collective on 6 hosts and another on 8. None of these is in the half."""
    turn = LAYOUTS.index(case.layout) + (0 if case.hosts // 2 % 2 else 1)
    return COLLECTIVES.index(case.collective) == turn % len(COLLECTIVES)


def sampled(case: Case) -> bool:
    return not case.large or (in_half(case) if case.size < 4 * MIB else in_quarter(case))


def cases(
    hosts: Sequence[int], layouts: Sequence[str], collectives: Sequence[str], sizes: Sequence[int]
) -> list[Case]:
    return [Case(*values) for values in product(hosts, layouts, collectives, sizes)]
