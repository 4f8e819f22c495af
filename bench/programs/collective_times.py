"""Reads what collective_timer.cpp has recorded of a job."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# The MPI's function, and with details also the call's data.
Label = tuple[str, str]


@dataclass
class Times:
    """Of some calls, as means over the job's ranks. Times are in seconds."""

    calls: float = 0
    # Each call counts with its least time over the ranks, which leaves out the waits for late ranks.
    least: float = 0
    # Each call counts with its whole time.
    with_waits: float = 0


def total(parts: Iterable[Times]) -> Times:
    whole = Times()
    for part in parts:
        whole.calls += part.calls
        whole.least += part.least
        whole.with_waits += part.with_waits
    return whole


def calls_of(folder: Path, rank: int) -> dict[int, list[tuple[Label, int]]]:
    """For each set of ranks, this rank's calls in order, with their nanoseconds."""
    if not (folder / f"labels.{rank}").exists():
        raise ValueError(f"no collective call of rank {rank} was timed")
    lines = (line.split("\t") for line in (folder / f"labels.{rank}").read_text().splitlines())
    labels = {int(number): (name, details) for number, name, details in lines}
    words = array("Q", (folder / f"calls.{rank}").read_bytes())
    calls = defaultdict(list)
    for members, label, nanoseconds in zip(words[::3], words[1::3], words[2::3], strict=True):
        calls[members].append((labels[label], nanoseconds))
    return calls


def read_times(folder: Path, ranks: int) -> dict[Label, Times]:
    """Calls are matched by their order among those of the same ranks. The lowest rank gives the label."""
    by_rank = [calls_of(folder, rank) for rank in range(ranks)]
    times: dict[Label, Times] = defaultdict(Times)
    for members in set().union(*by_rank):
        sequences = [calls[members] for calls in by_rank if members in calls]
        if len({tuple(name for (name, _), _ in sequence) for sequence in sequences}) > 1:
            raise ValueError("the ranks made their collective calls in different orders")
        for call in zip(*sequences, strict=True):
            labels, nanoseconds = zip(*call, strict=True)
            entry = times[labels[0]]
            entry.calls += len(call) / ranks
            entry.least += min(nanoseconds) * len(call) / ranks / 1e9
            entry.with_waits += sum(nanoseconds) / ranks / 1e9
    return times
