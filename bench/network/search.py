"""Finds the best forced algorithm of a case, and compares sides in alternating batches."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median

from grid import MIB, Case

Timer = Callable[[int, int], list[float]]
"""From a number of calls and the first root, to their times."""

BATCH_SECONDS = 0.015
PAIRS = 7
SECOND_ROUND, LAST_ROUND = 12, 4
"""How many candidates go on to each round."""
CUTOFF = 2
"""A candidate that takes more than this many times the fastest one's time is dropped."""


@dataclass(frozen=True)
class Effort:
    rounds: tuple[int, int, int]
    """Calls of each candidate in each round."""
    batch: int
    batches: int
    warm_up: int
    """Uncounted calls before each batch, since TCP and the links remember the previous algorithm."""


def large_effort(case: Case) -> Effort:
    last = case.hosts if case.collective == "broadcast" or case.size <= MIB else 3
    return Effort((1, 1, last), 1, case.hosts, 0)


def effort_for(case: Case, times: Sequence[float]) -> Effort:
    """`times` are of a good algorithm. Whatever decides or is reported gives each root equal turns."""
    if case.large:
        return large_effort(case)
    batch = case.hosts * max(1, min(6, round(BATCH_SECONDS / median(times) / case.hosts)))
    return Effort((max(2, batch // 3), batch, 2 * batch), batch, PAIRS, 2)


def fastest(times: Mapping[str, Sequence[float]], count: int) -> list[str]:
    """By the lower median: with so few calls, one stall must not drop a good candidate."""
    typical = {name: sorted(values)[(len(values) - 1) // 2] for name, values in times.items()}
    order = sorted(typical, key=typical.__getitem__)
    return [name for name in order[:count] if typical[name] <= CUTOFF * typical[order[0]]]


def find_fastest(
    timers: Mapping[str, Timer], effort: Effort, required: Collection[str] = ()
) -> tuple[str, dict[str, list[float]]]:
    """The fastest candidate, and all times. The required ones reach the last round whatever their times.

    A candidate whose timer returns nothing cannot run. Within a round, all have the same roots.
    """
    times: dict[str, list[float]] = {}

    def run(name: str, calls: int, first_root: int, warm_up: int = effort.warm_up) -> list[float]:
        counted = timers[name](warm_up + calls, first_root)[warm_up:]
        if counted:
            times.setdefault(name, []).extend(counted)
        return counted

    first, second, last = effort.rounds
    for name in timers:
        run(name, first, 0, min(1, effort.warm_up))
    second_round = fastest(times, SECOND_ROUND)
    for name in second_round:
        run(name, second, first)
    last_round = fastest({name: times[name] for name in second_round}, LAST_ROUND)
    last_times: dict[str, list[float]] = {name: [] for name in [*last_round, *required]}
    # In turns, so that a slow spell of the machine falls on all.
    for call in range(0, last, effort.batch):
        for name in last_times:
            last_times[name] += run(name, effort.batch, call)
    return min(last_times, key=lambda name: mean(last_times[name])), times


def alternate(sides: Mapping[str, Timer], effort: Effort) -> dict[str, list[list[float]]]:
    """Each side's batches. The sides take turns to go first, so that drift favours none."""
    names = list(sides)
    batches: dict[str, list[list[float]]] = {name: [] for name in names}
    for number in range(effort.batches):
        turn = number % len(names)
        for name in names[turn:] + names[:turn]:
            times = sides[name](effort.warm_up + effort.batch, number * effort.batch)
            batches[name].append(times[effort.warm_up :])
    return batches
