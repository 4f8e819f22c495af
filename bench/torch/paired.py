"""Times several variants in alternating batches, so that a change in the machine hits them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
import torch.distributed as dist


@dataclass
class Variant:
    run: Callable[[], object]
    prepare: Callable[[], object] = lambda: None  # before each run, untimed


def _batch(variant: Variant, runs: int) -> float:
    """The slowest rank's mean seconds."""
    total = 0.0
    dist.barrier()
    for _ in range(runs):
        variant.prepare()
        start = time.perf_counter()
        variant.run()
        total += time.perf_counter() - start
    mean = torch.tensor(total / runs)
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return float(mean)


def measure(variants: Mapping[str, Variant], rounds: int, batch_seconds: float) -> dict[str, list[float]]:
    """Each variant's seconds in each round."""
    runs = {}
    for name, variant in variants.items():
        # The first calls are slow, so one estimate would make the batches far too short.
        runs[name] = 2
        for _ in range(3):
            runs[name] = max(1, round(batch_seconds / _batch(variant, runs[name])))
    times: dict[str, list[float]] = {name: [] for name in variants}
    for number in range(rounds):
        for name in list(variants)[:: -1 if number % 2 else 1]:
            times[name].append(_batch(variants[name], runs[name]))
    return times


def median_ratio(above: list[float], below: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)
