"""What tutti adds to PyTorch's own costs: for a tiny all_reduce, and for a further group."""

import os
import re
import time
from pathlib import Path
from statistics import median

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg
from paired import Variant, measure, say

GROUPS = 100

dist.init_process_group("tutti")
tensor = torch.zeros(2)


def usage() -> tuple[int, int]:
    """The process's share of memory in KiB, and its descriptors."""
    (kib,) = re.findall(r"^Pss: +(\d+)", Path("/proc/self/smaps_rollup").read_text(), re.MULTILINE)
    return int(kib), len(os.listdir("/proc/self/fd"))


def cost_of_a_group(backend: str) -> tuple[float, ...]:
    """With its first call: milliseconds, KiB and descriptors."""
    dist.all_reduce(tensor, group=dist.new_group(backend=backend))
    before, seconds = usage(), []
    for _ in range(GROUPS):
        dist.barrier()
        start = time.perf_counter()
        dist.all_reduce(tensor, group=dist.new_group(backend=backend))
        seconds.append(time.perf_counter() - start)
    return 1000 * median(seconds), *((now - then) / GROUPS for now, then in zip(usage(), before, strict=True))


def all_reduce_on(backend: str) -> Variant:
    group = dist.new_group(backend=backend)
    return Variant(lambda: dist.all_reduce(tensor, group=group))


# PyTorch's backend "fake" does nothing.
times = measure({backend: all_reduce_on(backend) for backend in ("tutti", "fake")}, 15, 0.015)
added = median(own - nothing for own, nothing in zip(times["tutti"], times["fake"], strict=True))
say(f"all_reduce of 8 B: {added * 1e6:.1f} us beyond the {median(times['fake']) * 1e6:.1f} us of no backend")
for backend in ("tutti", "fake"):
    say(
        "a further group of {}: {:.2f} ms, {:.0f} KiB, {:.1f} descriptors".format(
            backend, *cost_of_a_group(backend)
        )
    )
dist.destroy_process_group()
