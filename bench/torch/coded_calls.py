"""Times collectives on real gradients and weights, with and without tutti's codecs.

TUTTI_ENCRYPT=off scripts/testnet --hosts 4 --rate 100mbit -- python coded_calls.py FOLDER

FOLDER is what real_tensors.py has written.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch
import torch.distributed as dist
from paired import Variant, measure, median_ratio, say

RUN = 2**16

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--every", type=int, default=1, help="takes only one in so many runs of the samples")
parser.add_argument("--rounds", type=int, default=7)
arguments = parser.parse_args()

torch.set_num_threads(1)
dist.init_process_group("tutti")
rank, ranks = dist.get_rank(), dist.get_world_size()
PLAIN, DEFAULT, INT8, DELTA = "compress=off", "", "quantize=int8", "delta=on"
groups = {settings: dist.new_group(pg_options=settings) for settings in (PLAIN, DEFAULT, INT8, DELTA)}


def load(name: str, dtype: torch.dtype) -> torch.Tensor:
    path = arguments.folder / f"{name}.{str(dtype).removeprefix('torch.')}"
    return (
        torch.frombuffer(bytearray(path.read_bytes()), dtype=dtype)
        .view(-1, RUN)[:: arguments.every]
        .flatten()
    )


def compare(
    title: str, output: torch.Tensor, start: torch.Tensor, call: Callable[..., object], settings: str
) -> None:
    """Each call begins with `start` in `output`."""

    def prepare() -> None:
        output.copy_(start)
        dist.barrier()

    variants = {name: Variant(partial(call, group=groups[name]), prepare) for name in (PLAIN, settings)}
    times = measure(variants, arguments.rounds, 0)
    results = []
    for variant in variants.values():
        variant.prepare()
        variant.run()
        results.append(output.clone())
    exact, result = results
    if settings != INT8 and not torch.equal(exact.view(torch.uint8), result.view(torch.uint8)):
        raise SystemExit(f"{title}: the bits differ")
    error = (result.double() - exact).norm() / exact.double().norm() if settings == INT8 else 0
    say(
        f"{title}: {median_ratio(times[PLAIN], times[settings]):.2f} times as fast, "
        f"{median(times[PLAIN]) * 1e3:.0f} ms uncoded, error {error:.2%}"
    )


def bytes_on_the_wire() -> int:
    """All that this host has sent and received, with the packets' headers."""
    counters = next(
        line for line in Path("/proc/net/dev").read_text().splitlines() if "wire:" in line
    ).split()
    return int(counters[1]) + int(counters[9])


def broadcast_changes(weights: torch.Tensor) -> None:
    """The changed numbers get random bits, which is the worst case."""
    traffic = {}
    for settings in (DELTA, DELTA, PLAIN):
        if rank == 0:
            changed = torch.rand(len(weights)) < 0.01
            weights.view(torch.int16)[changed] = torch.randint(
                2**15, (int(changed.sum()),), dtype=torch.int16
            )
        dist.barrier()
        before = bytes_on_the_wire()
        dist.broadcast(weights, 0, group=groups[settings])
        dist.barrier()
        traffic[settings] = bytes_on_the_wire() - before
    ratio = traffic[PLAIN] / traffic[DELTA]
    say(f"broadcast of bf16 weights, 1% changed, {DELTA}: {ratio:.1f} times fewer bytes")


for name, dtype, settings in (
    ("bf16", torch.bfloat16, DEFAULT),
    ("fp32", torch.float32, DEFAULT),
    ("fp32", torch.float32, INT8),
):
    gradients = load(f"gradients{rank}", dtype)
    tensor = gradients.clone()
    compare(
        f"allreduce of {name} gradients, {settings or 'no settings'}",
        tensor,
        gradients,
        partial(dist.all_reduce, tensor),
        settings,
    )
weights = load("weights", torch.bfloat16)
tensor = weights.clone()
noise = torch.randint(256, (weights.nbytes,), dtype=torch.uint8).view(torch.bfloat16)
for name, data in (("bf16 weights", weights), ("random bytes", noise)):
    call = partial(dist.all_gather_into_tensor, tensor, data.chunk(ranks)[rank])
    compare(f"allgather of {name}, no settings", tensor, torch.zeros_like(data), call, DEFAULT)
broadcast_changes(weights)
dist.destroy_process_group()
