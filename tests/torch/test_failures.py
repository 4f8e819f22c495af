"""Bad input, faults and interruptions end in an exception that names the cause."""

import os
import signal
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from jobs import fork_ranks, meet, on_ranks
from torch.distributed import DistBackendError, ReduceOp
from torch.nn.parallel import DistributedDataParallel

ones = torch.ones


def fails(pattern):
    return pytest.raises(DistBackendError, match=pattern)


def test_a_refused_call_leaves_the_group_working():
    refused = {
        "does not apply to the type float32": lambda: dist.all_reduce(ones(1), ReduceOp.BAND),
        "does not apply to the type bool": lambda: dist.all_reduce(
            ones(1).bool(), ReduceOp.AVG, async_op=True
        ),
        "can be moved, but not reduced": lambda: dist.all_reduce(torch.empty(1, dtype=torch.bits8)),
        "root is 2, but the ranks are 0 to 1": lambda: dist.broadcast(ones(1), 2),
        "the list has 3 tensors": lambda: dist.all_gather([ones(1)] * 3, ones(1)),
        "its entry in the list has 2 x Float": lambda: dist.all_gather([ones(2), ones(2)], ones(1)),
        "for each of 2 ranks, but holds 3 x Float": lambda: dist.all_gather_into_tensor(ones(3), ones(1)),
        "one dtype, not Float and Int": lambda: dist.reduce_scatter_tensor(ones(1), ones(2).int()),
        "cannot share equally": lambda: dist.all_to_all_single(ones(3), ones(3)),
        "do not divide a first dimension of 3": lambda: dist.all_to_all_single(
            ones(3), ones(3), [1, 1], [1, 2]
        ),
        "only SUM": lambda: dist.all_reduce(ones(1).to_sparse(), ReduceOp.MAX),
        "the tag is -1": lambda: dist.irecv(ones(1), tag=-1),
        "destination is 5": lambda: dist.isend(ones(1), 5),
        "unknown setting .alreduce": lambda: dist.new_group(pg_options="alreduce=ring"),
        "pg_options takes settings": lambda: dist.new_group(pg_options=3),
    }

    @on_ranks(2)
    def _(rank):
        for message, call in refused.items():
            with fails(message):
                call()
        dist.all_reduce(tensor := ones(1))
        assert tensor.item() == 2


@pytest.mark.parametrize("way", ["blocking", "work", "future"])
def test_a_mismatch_shows_both_calls(way):
    @on_ranks(2)
    def _(rank):
        with pytest.raises(RuntimeError if way == "future" else DistBackendError) as error:
            work = dist.all_reduce(ones(4 << rank), async_op=way != "blocking")
            (work.get_future() if way == "future" else work).wait()
        assert "4 x float32" in str(error.value) and "8 x float32" in str(error.value)
        meet("seen")


def test_a_dead_rank_is_named():
    @on_ranks(3, statuses=[0, 0, -signal.SIGKILL])
    def _(rank):
        pair = dist.new_group([1, 2])
        if rank == 2:
            meet("ready")
            os.kill(os.getpid(), signal.SIGKILL)
        meet("ready")
        with fails(r"needs rank 2 .* has died"):
            dist.all_reduce(ones(1))
        if rank == 1:
            with fails(r"global ranks \[1, 2\].* on group 1 .* needs rank 1 .* has died"):
                dist.barrier(pair)
        meet("seen", 2)


SOON = timedelta(seconds=1)
TIMED = {
    "group": lambda group: dist.all_reduce(ones(1), group=group),
    "changed": lambda _: (dist.group.WORLD.set_timeout(SOON), dist.all_reduce(ones(1))),
    "monitored": lambda _: dist.monitored_barrier(timeout=SOON),
}


@pytest.mark.parametrize("way", TIMED)
def test_a_timeout_names_the_late_rank(way):
    @on_ranks(3)
    def _(rank):
        meet("started")
        group = dist.new_group(timeout=2 * SOON)
        dist.monitored_barrier()
        if rank != 2:
            with fails(r"no progress for [12](\.\d+)? ?s.* rank 2 .* is late"):
                TIMED[way](group)
        meet("seen")


def test_a_rank_that_never_joins_is_named():
    def join(rank, store):
        with fails("rank 1 did not join within"):
            dist.init_process_group("tutti", store=store, rank=0, world_size=2, timeout=SOON / 4)

    fork_ranks(join, 1)


def test_a_wait_may_time_out_and_be_repeated():
    @on_ranks(2)
    def _(rank):
        if rank == 1:
            meet("timed out")
        work = dist.all_reduce(tensor := ones(1), async_op=True)
        if rank == 0:
            with fails("timed out after 50 ms"):
                work.wait(timedelta(milliseconds=50))
            meet("timed out")
        assert work.wait(timedelta(seconds=60)) and tensor.item() == 2


@pytest.mark.parametrize("way", ["later", "longer"])
def test_the_timeout_of_a_send_runs_only_in_a_plain_wait(way):
    @on_ranks(2)
    def _(rank):
        (group := dist.new_group()).set_timeout(SOON / 4)
        tensor = torch.full((1 << 20,), float(rank))
        if rank == 0:
            work = dist.isend(tensor, 1, group)
            meet("received") if way == "later" else None
            work.wait() if way == "later" else work.wait(60 * SOON)
            with fails("send hit its timeout"):
                dist.send(tensor, 1, group)
        else:
            time.sleep(1)
            dist.irecv(tensor, 0, group).wait(60 * SOON)
            assert not tensor.any()
            meet("received") if way == "later" else None
        meet("seen")


def test_an_abort_reaches_the_others():
    @on_ranks(2)
    def _(rank):
        if rank == 0:
            dist.group.WORLD.abort()
        with fails("rank 0 aborted"):
            dist.barrier()
        meet("seen")


def press_control_c():
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()


WAITS = {
    "collective": lambda model: dist.all_reduce(ones(1)),
    "work": lambda model: dist.all_reduce(ones(1), async_op=True).wait(),
    "bounded": lambda model: dist.irecv(ones(1), 1).wait(timedelta(seconds=600)),
    "receive": lambda model: dist.recv(ones(1)),
    "future": lambda model: dist.all_reduce(ones(1), async_op=True).get_future().wait(),
    "backward": lambda model: model(ones(1)).backward(),
    "joining": lambda model: dist.new_group(),
    "destroying": lambda model: (dist.barrier(async_op=True), dist.destroy_process_group()),
}


@pytest.mark.parametrize("wait", WAITS)
def test_control_c(wait):
    @on_ranks(2, timeout=600)
    def _(rank):
        model = DistributedDataParallel(torch.nn.Linear(1, 1))
        if rank == 0:
            with pytest.raises(KeyboardInterrupt):
                press_control_c()
                try:
                    WAITS[wait](model)
                finally:
                    # Python runs a pending handler here at the latest.
                    time.sleep(0)
        meet("interrupted")


def test_a_signal_whose_handler_returns_disturbs_nothing():
    @on_ranks(2)
    def _(rank):
        signal.signal(signal.SIGINT, lambda *_: meet("handled"))
        press_control_c() if rank == 0 else meet("handled")
        dist.all_reduce(tensor := ones(1))
        assert tensor.item() == 2


def test_a_forked_child_cannot_use_the_group():
    @on_ranks(2)
    def _(rank):
        work = dist.irecv(tensor := ones(1), 1 - rank)

        def child(*_):
            for call in (dist.barrier, work.wait):
                with fails("fork"):
                    call()

        fork_ranks(child, 1)
        dist.barrier()
        dist.send(torch.tensor([5.0]), 1 - rank)
        assert work.wait() and tensor.item() == 5


def test_a_destroyed_group_says_so():
    @on_ranks(2)
    def _(rank):
        group = dist.new_group()
        work = dist.all_reduce(tensor := ones(1 << 20), group=group, async_op=True)
        unmatched = dist.irecv(ones(1), group=group)
        dist.destroy_process_group(group)
        assert work.is_completed() and tensor[-1].item() == 2
        with fails("cancelled|left|destroyed"):
            unmatched.wait()
        with fails("has been destroyed"):
            group.barrier().wait()
