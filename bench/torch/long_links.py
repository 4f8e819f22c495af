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
parser.add_argument("--rounds", type=int, default=7)
parser.add_argument("--warm-up", type=int, default=3, help="uncounted calls under tutti; Gloo has one")
parser.add_argument("--pause", type=float, default=0.8, help="seconds in which all ranks hear of a start")
arguments = parser.parse_args()

torch.set_num_threads(1)
# Every byte must travel, though these sums are of small whole numbers.
dist.init_process_group("tutti", pg_options="compress=off")
groups = {"tutti": dist.group.WORLD, "gloo": dist.new_group(backend="gloo")}
clock_group = dist.new_group()
ranks = dist.get_world_size()
tensor = torch.empty(int(arguments.mebibytes * 2**20) // 4)


def latest(instant: float) -> float:
    """Of all ranks. The hosts of the test network have one clock."""
    instants = torch.tensor([instant], dtype=torch.float64)
    dist.all_reduce(instants, dist.ReduceOp.MAX, group=clock_group)
    return float(instants)


def timed_call(group: dist.ProcessGroup) -> float:
    """From a common start to the last end."""
    # Small whole numbers, so that every order of adding gives the same sum.
    values = torch.arange(len(tensor)).remainder_(1009)
    tensor.copy_(values).mul_(dist.get_rank() + 1)
    # Ranks leave a barrier several round trips apart.
    start: float = latest(time.monotonic()) + arguments.pause
    time.sleep(max(start - time.monotonic(), 0))
    dist.all_reduce(tensor, group=group)
    end = latest(time.monotonic())
    if not torch.equal(tensor, values.mul_(ranks * (ranks + 1) // 2).float()):
        raise SystemExit("a sum is wrong")
    return end - start


rounds = {}
for name, warm_up in (("tutti", arguments.warm_up), ("gloo", 1)):
    rounds[name] = [timed_call(groups[name]) for _ in range(warm_up + arguments.rounds)][warm_up:]
least = 2 * (ranks - 1) / ranks * tensor.nbytes * 8 / (arguments.megabits * 1e6)
for name, times in rounds.items():
    seconds = statistics.median(times)
    spread = f"{min(times):.2f} to {max(times):.2f}"
    say(f"{name}: {seconds:.2f} s ({spread}), {least / seconds:.0%} of the links' rate")
dist.destroy_process_group()
