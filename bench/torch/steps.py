"""Times training steps under Gloo and under tutti, in one run. The model is a stack of square layers."""

import argparse
import contextlib
import os
from statistics import median
from unittest import mock

import torch
import torch.distributed as dist
from paired import Variant, measure, median_ratio, say
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "kinds", nargs="+", choices=["ddp", "shared", "fsdp"], help="shared: DDP with shared buckets"
)
parser.add_argument("--layers", type=int, default=12)
parser.add_argument("--width", type=int, default=1024)
parser.add_argument("--rounds", type=int, default=15)
arguments = parser.parse_args()

torch.set_num_threads(1)
dist.init_process_group("tutti")
groups = {backend: dist.new_group(backend=backend) for backend in ("gloo", "tutti")}
batch = torch.randn(8, arguments.width, generator=torch.Generator().manual_seed(dist.get_rank()))


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Linear(arguments.width, arguments.width) for _ in range(arguments.layers)))


def stepper(model: nn.Module, synchronise: bool = True, shared: bool = False) -> Variant:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> None:
        optimizer.zero_grad()
        with contextlib.nullcontext() if synchronise else model.no_sync():
            model(batch).square().mean().backward()
        optimizer.step()

    # DDP allocates its buckets again in the second step.
    with mock.patch.dict(os.environ, DDP_DISABLE_COMM_MEM="0" if shared else "1"):
        step()
        step()
    return Variant(step)


def ddp(backend: str, synchronise: bool = True, shared: bool = False, view: bool = False) -> Variant:
    model = DistributedDataParallel(make_model(), process_group=groups[backend], gradient_as_bucket_view=view)
    return stepper(model, synchronise, shared)


def ddp_without_sums(view: bool) -> Variant:
    """What DDP's own copies cost, which no backend can save."""
    model = DistributedDataParallel(make_model(), process_group=groups["gloo"], gradient_as_bucket_view=view)
    model.register_comm_hook(None, noop_hook)
    return stepper(model)


def fsdp(backend: str) -> Variant:
    model, mesh = make_model(), DeviceMesh.from_group(groups[backend], "cpu")
    for module in [*model, model]:
        fully_shard(module, mesh=mesh)
    return stepper(model)


def compare(variants: dict[str, Variant]) -> None:
    """All figures are relative to the variant `gloo`."""
    times = measure(variants, arguments.rounds, 0.2)
    for name, seconds in times.items():
        line = (
            f"{name:24} {median(seconds) * 1e3:8.1f} ms a step, {median_ratio(seconds, times['gloo']):4.0%}"
        )
        if "no_sync" in times and name != "no_sync":
            added, gloos = (
                [a - b for a, b in zip(times[key], times["no_sync"], strict=True)] for key in (name, "gloo")
            )
            line += f"; synchronising adds {median(added) * 1e3:7.1f} ms, {median_ratio(added, gloos):4.0%}"
        say(line)


if {"ddp", "shared"} & set(arguments.kinds):
    say("DDP")
    variants = {"no_sync": ddp("gloo", synchronise=False), "gloo": ddp("gloo"), "tutti": ddp("tutti")}
    if "shared" in arguments.kinds:
        variants["tutti, shared"] = ddp("tutti", shared=True)
        variants["gloo, views"] = ddp("gloo", view=True)
        variants["tutti, shared, views"] = ddp("tutti", shared=True, view=True)
        variants["no sums"] = ddp_without_sums(view=False)
        variants["no sums, views"] = ddp_without_sums(view=True)
    compare(variants)
if "fsdp" in arguments.kinds:
    say("FSDP2")
    compare({backend: fsdp(backend) for backend in groups})
dist.destroy_process_group()
