"""The callbacks of futures may issue collectives, and all ranks run those in one order."""

import random
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from jobs import meet, on_ranks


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


@pytest.mark.parametrize("way", ["polls", "spins", "locks", "nests", "receives", "uses another group"])
def test_a_callback_may_wait_for_what_follows_the_next_collective(way):
    @on_ranks(2)
    def _(rank):
        group, other = dist.new_group(timeout=timedelta(seconds=8)), dist.new_group()
        passed, value = threading.Event(), torch.tensor(rank + 1)

        def start():
            return dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future()

        def poll(interval):
            while not passed.wait(interval):
                pass

        def nest():
            inner = start().then(lambda _: passed.wait())
            meet("nested")
            inner.wait()

        callback, answer, expected = {
            "polls": (lambda: poll(0.05), None, 1),
            "spins": (lambda: poll(0), None, 1),
            "locks": (passed.wait, None, 1),
            "nests": (nest, None, 1),
            "receives": (lambda: dist.recv(value, 1, group), lambda: dist.send(value, 0, group), 2),
            "uses another group": (*2 * [lambda: dist.all_reduce(value, group=other)], 3),
        }[way]
        if rank == 0:
            future = start().then(lambda _: callback())
        meet("added")
        if rank == 1:
            start().wait()
            if way == "nests":
                meet("nested")
                start().wait()
        dist.all_reduce(total := torch.tensor(rank + 1), group=group)
        assert total == 3
        passed.set()
        if rank == 0:
            future.wait()
            assert value == expected
        elif answer:
            answer()


def test_a_callback_keeps_its_place_while_its_collective_waits_for_a_peer():
    @on_ranks(2)
    def _(rank):
        tensors = [torch.tensor(number) for number in (1, 10, 100, 1000)]

        def rest(_):
            time.sleep(0.8 * rank)
            dist.all_reduce(tensors[1])
            time.sleep(0.8 * rank)
            future_sum(tensors[2]).wait()

        if rank == 0:
            future = future_sum(tensors[0]).then(rest)
        meet("added")
        if rank == 1:
            rest(dist.all_reduce(tensors[0]))
        dist.all_reduce(tensors[3])
        if rank == 0:
            future.wait()
        assert tensors == [2, 20, 200, 2000]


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
