"""Times a large allreduce between two sites, under tutti and under Gloo.

scripts/testnet --layout sites --rate 400mbit --round-trip 50ms -- python long_links.py
"""

import argparse
import statistics
import time

import torch
import torch.distributed as dist
from paired import say

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--mebibytes", type=float, default=48)
parser.add_argument("--megabits", type=float, default=400, help="the rate of the links")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--warm-up", type=int, default=3, help="uncounted calls under tutti; Gloo has one")
arguments = parser.parse_args()

torch.set_num_threads(1)
dist.init_process_group("tutti")
groups = {"tutti": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
ranks = dist.get_world_size()
tensor = torch.empty(int(arguments.mebibytes * 2**20) // 4)


def timed_call(group: dist.ProcessGroup) -> float:
    """From the last rank's start to the last end. All hosts of the test network have one clock."""
    # Small whole numbers, so that every order of adding gives the same sum.
    values = torch.arange(len(tensor)).remainder_(1009)
    tensor.copy_(values).mul_(dist.get_rank() + 1)
    dist.barrier()
    start = time.monotonic()
    dist.all_reduce(tensor, group=group)
    times = torch.tensor([start, time.monotonic()], dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    if not torch.equal(tensor, values.mul_(ranks * (ranks + 1) // 2).float()):
        raise SystemExit("a sum is wrong")
    return float(times[1] - times[0])


for name in ["tutti"] * arguments.warm_up + ["gloo"]:
    timed_call(groups[name])
rounds = [{name: timed_call(group) for name, group in groups.items()} for _ in range(arguments.rounds)]
least = 2 * (ranks - 1) / ranks * tensor.nbytes * 8 / (arguments.megabits * 1e6)
for name in groups:
    seconds = statistics.median(one[name] for one in rounds)
    say(f"{name}: {seconds:.2f} s, {least / seconds:.0%} of the links' rate")
dist.destroy_process_group()
