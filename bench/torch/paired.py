"""Alternating batches on the ranks of torch.distributed."""

import functools
from collections.abc import Mapping

import torch
import torch.distributed as dist
from alternating import Variant, alternate, median_ratio

__all__ = ["Variant", "measure", "median_ratio", "say"]


def _batch(variant: Variant, runs: int) -> float:
    dist.barrier()
    mean = torch.tensor(variant.mean_seconds(runs))
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return float(mean)


def measure(variants: Mapping[str, Variant], rounds: int, batch_seconds: float) -> dict[str, list[float]]:
    """Each variant's seconds in each round."""
    batches = {name: functools.partial(_batch, variant) for name, variant in variants.items()}
    return alternate(batches, rounds, batch_seconds)


def say(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)
