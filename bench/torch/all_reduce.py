"""Times dist.all_reduce under Gloo and under tutti, in one run."""

import argparse
from statistics import median

import torch
import torch.distributed as dist
from paired import Variant, measure, median_ratio, say

SIZES = [8, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="in bytes")
parser.add_argument("--rounds", type=int, default=7)
arguments = parser.parse_args()

dist.init_process_group("tutti")
rank, ranks = dist.get_rank(), dist.get_world_size()
groups = {backend: dist.new_group(backend=backend) for backend in ("gloo", "tutti")}


def variant(tensor: torch.Tensor, group: dist.ProcessGroup) -> Variant:
    # An unchanged input would measure the cache.
    return Variant(lambda: dist.all_reduce(tensor, group=group), lambda: tensor.fill_(rank % 4))


say(f"{'dtype':>14} {'bytes':>9} {'Gloo us':>10} {'tutti us':>10} {'Gloo / tutti':>13}")
for dtype in (torch.float32, torch.bfloat16):
    for size in arguments.sizes:
        tensors = {backend: torch.empty(size // dtype.itemsize, dtype=dtype) for backend in groups}
        times = measure(
            {name: variant(tensors[name], groups[name]) for name in groups}, arguments.rounds, 0.015
        )
        for backend, tensor in tensors.items():
            if not tensor.eq(sum(other % 4 for other in range(ranks))).all():
                raise SystemExit(f"{backend} gave a wrong sum")
        gloo, tutti = times["gloo"], times["tutti"]
        ratio = median_ratio(gloo, tutti)
        say(f"{dtype!s:>14} {size:9} {median(gloo) * 1e6:10.1f} {median(tutti) * 1e6:10.1f} {ratio:13.1f}")
dist.destroy_process_group()
