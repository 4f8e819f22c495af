"""The callbacks of futures may issue collectives, and all ranks run those in one order."""

import random
import threading
import time

import pytest
import torch
import torch.distributed as dist
from jobs import full_only, meet, on_ranks


def future_sum(tensor):
    return dist.all_reduce(tensor, async_op=True).get_future()


def test_callbacks_may_wait_for_other_futures():
    @on_ranks(2)
    def _(rank):
        def again(future):
            return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

        tensor = torch.ones(100_000)
        for _ in range(20):
            future = dist.all_reduce(tensor.fill_(1), async_op=True).get_future()
            assert future.then(again).then(again).wait()[0].unique().item() == 8
        futures = [dist.all_reduce(torch.tensor(i), async_op=True).get_future() for i in range(500)]
        sums = futures[0].then(lambda _: [future.wait()[0].item() for future in futures])
        assert sums.wait() == list(range(0, 1000, 2))


def test_callbacks_go_before_the_programs_next_collective():
    def again(future):
        time.sleep(random.SystemRandom().choice([0, 0.001]))
        return future_sum(future.value()[0]).wait()

    @on_ranks(3)
    def _(rank):
        # All have one shape, so another order would give wrong sums and no error.
        futures = [future_sum(torch.tensor(number)).then(again).then(again) for number in range(100)]
        assert [future.wait()[0].item() for future in futures] == list(range(0, 2700, 27))


def test_a_late_callback_may_wait_for_a_collective_that_is_held_back():
    @on_ranks(2)
    def _(rank):
        if rank == 1:
            meet("added")
        first = future_sum(torch.tensor(1)).then(lambda done: done.value())
        second = future_sum(torch.tensor(2))
        both = first.then(lambda done: done.value()[0] + second.wait()[0])
        if rank == 0:
            meet("added")
        assert both.wait() == 6


@full_only
def test_a_callback_that_has_lost_its_place_fails_the_group():
    @on_ranks(2)
    def _(rank):
        passed = threading.Event()
        if rank == 0:
            future = future_sum(torch.ones(1)).then(lambda _: (passed.wait(), future_sum(torch.ones(1))))
        meet("added")
        if rank == 1:
            dist.all_reduce(torch.ones(1))
        dist.barrier()
        meet("passed")
        passed.set()
        with pytest.raises(RuntimeError, match="the order may differ"):
            future.wait() if rank == 0 else dist.barrier()
        meet("seen")
