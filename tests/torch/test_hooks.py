"""The hook that sends DDP's gradients as int8."""

import os

import pytest
import torch
import torch.distributed as dist
from jobs import fork_ranks, on_ranks
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tutti.torch.hooks import Int8State, int8_hook, round_to_int8

COUNT = 40_001


class Linear(nn.Module):
    """Its gradient is its input."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(COUNT, dtype=dtype))

    def forward(self, gradient):
        return (self.weight * gradient).sum()


def on_hosts(ranks, backend="tutti"):
    def run_body(body):
        def main(rank, store):
            os.environ.update(TUTTI_HOST=f"host{rank}", TUTTI_INTERFACE="lo")
            dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)
            body(rank)
            dist.destroy_process_group()

        fork_ranks(main, ranks)

    return run_body


def stepper(dtype=torch.float32, group=None):
    model = DistributedDataParallel(Linear(dtype), process_group=group)
    model.register_comm_hook(Int8State(group), int8_hook)

    def mean_of(gradient):
        model.zero_grad()
        model(gradient.to(dtype)).backward()
        return model.module.weight.grad.clone()

    return mean_of


def test_the_hook_rounds_as_the_library_does():
    @on_hosts(2)
    def _(rank):
        numbers = torch.randn(2048, 32) * torch.logspace(-42, 37, 2048).unsqueeze(1)
        numbers[5, 3], numbers[1500, 0] = torch.inf, torch.nan
        rounded = round_to_int8(numbers)
        assert (rounded != numbers).float().mean() > 0.9
        result = rounded.clone() if rank == 0 else torch.zeros_like(rounded)
        dist.all_reduce(result, group=Int8State().group)
        torch.testing.assert_close(result, rounded, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("dtype", "backend"), [(torch.float32, "tutti"), (torch.bfloat16, "gloo")])
def test_what_rounding_takes_arrives_in_later_steps(dtype, backend):
    @on_hosts(2, backend)
    def _(rank):
        torch.set_default_dtype(dtype)
        mean_of = stepper(dtype)
        # A tenth of a step, which rounding alone would always drop.
        gradient = torch.tensor([127, 0.1], dtype=torch.float32).repeat(COUNT)[:COUNT]
        means = torch.stack([mean_of(gradient).float() for _ in range(50)])
        assert means[0, 1] == 0
        torch.testing.assert_close(means.mean(0), gradient, rtol=0, atol=0.03)


def test_an_overflow_reaches_all_ranks_and_ends_with_its_step():
    @on_hosts(3)
    def _(rank):
        group = dist.new_group([0, 2])
        if rank == 1:
            return
        mean_of = stepper(group=group)
        gradient = torch.ones(COUNT)
        for _ in range(2):
            mean_of(gradient)
        assert mean_of(gradient.index_fill(0, torch.tensor(9), torch.inf if rank else 1))[9] == torch.inf
        torch.testing.assert_close(mean_of(gradient), gradient, rtol=0.01, atol=0)


def test_one_host_stays_exact():
    @on_ranks(2)
    def _(rank):
        gradient = torch.randn(COUNT)
        assert torch.equal(stepper()(gradient), gradient)
