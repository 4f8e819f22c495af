"""The model, data and training loop of ddp.py and fsdp.py."""

import statistics
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

WIDTH = 512
STEPS = 12
SAMPLES_PER_RANK = 8


def make_model() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(*(nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh()) for _ in range(6)))


def train(model: nn.Module, inputs: torch.Tensor) -> tuple[torch.Tensor, float]:
    """Each step's loss, and the median seconds of a step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=5)
    losses, seconds = [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs), inputs.sin())
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.detach())
    return torch.stack(losses), statistics.median(seconds)


def compare_backends(name: str, parallelize: Callable[[nn.Module, dist.ProcessGroup], nn.Module]) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    inputs = torch.randn(ranks * SAMPLES_PER_RANK, WIDTH, generator=torch.Generator().manual_seed(1))
    expected, _ = train(make_model(), inputs)
    for backend in ("gloo", "tutti"):
        model = parallelize(make_model(), dist.new_group(backend=backend))
        losses, seconds = train(model, inputs.chunk(ranks)[rank])
        dist.all_reduce(losses, dist.ReduceOp.AVG)
        torch.testing.assert_close(losses, expected)
        if rank == 0:
            print(
                f"{name} on {backend:5}: {seconds * 1e3:6.1f} ms a step; the loss goes from {losses[0]:.4f} "
                f"to {losses[-1]:.4f}, as in a single process"
            )
