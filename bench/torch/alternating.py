"""Times several variants in alternating batches, so that a change in the machine hits them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Batch = Callable[[int], float]
"""Makes so many runs, and gives the slowest rank's mean seconds."""


@dataclass
class Variant:
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None  # before each run, untimed

    def mean_seconds(self, runs: int) -> float:
        total = 0.0
        for _ in range(runs):
            self.prepare()
            start = time.perf_counter()
            self.run()
            total += time.perf_counter() - start
        return total / runs


def alternate(batches: Mapping[str, Batch], rounds: int, batch_seconds: float) -> dict[str, list[float]]:
    """Each variant's seconds in each round."""
    runs = {}
    for name, batch in batches.items():
        # The first calls are slow, so one estimate would make the batches far too short.
        runs[name] = 2
        for _ in range(3):
            runs[name] = max(1, round(batch_seconds / batch(runs[name])))
    times: dict[str, list[float]] = {name: [] for name in batches}
    for number in range(rounds):
        for name in list(batches)[:: -1 if number % 2 else 1]:
            times[name].append(batches[name](runs[name]))
    return times


def median_ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))
