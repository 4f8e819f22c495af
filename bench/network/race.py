"""Finds the best forced algorithm of a cell, and compares sides in alternating batches."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median

from grid import MIB, Cell

Timer = Callable[[int, int], list[float]]
"""From a number of calls and the first root, to their times."""

BATCH_SECONDS = 0.015
PAIRS = 7
SEMIFINALISTS, FINALISTS = 12, 4
HOPELESS = 2
"""So many times the leader's time puts an entrant out."""


@dataclass(frozen=True)
class Effort:
    heats: tuple[int, int, int]
    """Calls of each entrant in each heat."""
    batch: int
    batches: int
    warm_up: int
    """Uncounted calls before each batch, since TCP and the links remember the previous algorithm."""


def large_effort(cell: Cell) -> Effort:
    final = cell.hosts if cell.collective == "broadcast" or cell.size <= MIB else 3
    return Effort((1, 1, final), 1, cell.hosts, 0)


def effort_for(cell: Cell, times: Sequence[float]) -> Effort:
    """`times` are of a good algorithm. Whatever decides or is reported gives each root equal turns."""
    if cell.large:
        return large_effort(cell)
    batch = cell.hosts * max(1, min(6, round(BATCH_SECONDS / median(times) / cell.hosts)))
    return Effort((max(2, batch // 3), batch, 2 * batch), batch, PAIRS, 2)


def leaders(times: Mapping[str, Sequence[float]], count: int) -> list[str]:
    """By the lower median: with so few calls, one stall must not put out a good entrant."""
    typical = {name: sorted(values)[(len(values) - 1) // 2] for name, values in times.items()}
    order = sorted(typical, key=typical.__getitem__)
    return [name for name in order[:count] if typical[name] <= HOPELESS * typical[order[0]]]


def race(
    entrants: Mapping[str, Timer], effort: Effort, seeded: Collection[str] = ()
) -> tuple[str, dict[str, list[float]]]:
    """The winner, and all times. The seeded reach the final whatever their times.

    An entrant whose timer returns nothing cannot run. Within a heat, all have the same roots.
    """
    times: dict[str, list[float]] = {}

    def run(name: str, calls: int, first_root: int, warm_up: int = effort.warm_up) -> list[float]:
        counted = entrants[name](warm_up + calls, first_root)[warm_up:]
        if counted:
            times.setdefault(name, []).extend(counted)
        return counted

    first, second, last = effort.heats
    for name in entrants:
        run(name, first, 0, min(1, effort.warm_up))
    semifinalists = leaders(times, SEMIFINALISTS)
    for name in semifinalists:
        run(name, second, first)
    finalists = leaders({name: times[name] for name in semifinalists}, FINALISTS)
    final: dict[str, list[float]] = {name: [] for name in [*finalists, *seeded]}
    # In turns, so that a slow spell of the machine falls on all.
    for call in range(0, last, effort.batch):
        for name in final:
            final[name] += run(name, effort.batch, call)
    return min(final, key=lambda name: mean(final[name])), times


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
