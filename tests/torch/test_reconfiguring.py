"""Groups whose members change: the reconfigure interface, groups made from a store, and torchft."""

import os
import re
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from jobs import EXAMPLES, fork_ranks, free_port, full_only, on_ranks, run, script, started
from tutti.torch import make_group

ErrorType = torch._C._distributed_c10d.ErrorType
LIMIT = timedelta(seconds=60)
needs_reconfigure = pytest.mark.skipif(not hasattr(dist, "_reconfigure"), reason="this PyTorch lacks it")


def exchange_handles(rank, ranks=3):
    store = dist.distributed_c10d._get_default_store()
    store.set(f"handle {rank}", dist._get_reconfigure_handle())
    return [store.get(f"handle {other}").decode() for other in range(ranks)]


def change_to(uuid, members, rank, handles):
    """Checks the group too. Processes that are no members do nothing."""
    if rank not in members:
        return
    dist._reconfigure(uuid, [handles[member] for member in members], timeout=LIMIT).wait()
    assert (dist.get_rank(), dist.get_world_size()) == (members.index(rank), len(members))
    gathered = torch.zeros(len(members), dtype=torch.int64)
    gathered[dist.get_rank()] = rank
    dist.all_reduce(gathered)
    assert gathered.tolist() == members


def sockets():
    names = (os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
    return {name for name in names if "socket:" in name}


CHANGES = {
    "first configuration": [[[0, 1, 2]]],
    "the last is dropped": [[[0, 1, 2]], [[0, 1]]],
    "the middle one is dropped": [[[0, 1, 2]], [[0, 2]]],
    "the same members again": [[[0, 1, 2]], [[0, 1, 2]], [[2, 0, 1]]],
    "ones, all and ones": [[[0], [1], [2]], [[0, 1, 2]], [[0], [1], [2]]],
    "a late join": [[[1, 2]], [[0, 1, 2]]],
    "two live groups merge": [[[0], [1, 2]], [[0, 1, 2]]],
    "a dropped rank comes back": [[[0, 1, 2]], [[0, 1]], [[2, 1, 0]], [[2, 0]]],
}


@needs_reconfigure
@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.parametrize("case", CHANGES)
def test_members_change(case, transport):
    @on_ranks(3, enable_reconfigure=True, env={"TUTTI_TRANSPORT": transport})
    def _(rank):
        assert dist._supports_reconfigure()
        handles = exchange_handles(rank)
        for step, groups in enumerate(CHANGES[case]):
            for number, members in enumerate(groups):
                change_to(10 * step + number, members, rank, handles)


@needs_reconfigure
def test_messages_follow_the_new_ranks_and_a_set_keeps_the_first_order():
    @on_ranks(3, enable_reconfigure=True)
    def _(rank):
        handles = exchange_handles(rank)
        dist._reconfigure(1, set(handles)).wait()
        assert dist.get_rank() == rank
        change_to(2, [2, 1, 0], rank, handles)
        backend, own = dist.group.WORLD._get_backend(torch.device("cpu")), dist.get_rank()
        received = torch.zeros(4)
        works = [
            backend.recv([received], (own - 1) % 3, 0),
            backend.send([torch.ones(4) * rank], (own + 1) % 3, 0),
        ]
        assert all(work.wait() for work in works)
        assert received.tolist() == [(rank + 1) % 3] * 4


@needs_reconfigure
def test_an_abort_or_unfinished_work_ends_with_the_old_members():
    @on_ranks(3, enable_reconfigure=True)
    def _(rank):
        handles = exchange_handles(rank)
        change_to(1, [0, 1, 2], rank, handles)
        dist.group.WORLD.get_group_store().set(f"summed {rank}", "")
        dist.group.WORLD.get_group_store().wait([f"summed {other}" for other in range(3)])
        backend = dist.group.WORLD._get_backend(torch.device("cpu"))
        backend.abort()
        assert backend.get_error() == ErrorType.SUCCESS
        change_to(2, [0, 1, 2], rank, handles)
        dist.group.WORLD.get_group_store().set(f"again {rank}", "")
        dist.group.WORLD.get_group_store().wait([f"again {other}" for other in range(3)])
        unfinished = dist.all_reduce(torch.ones(1), async_op=True) if rank == 0 else None
        change_to(3, [0, 1, 2], rank, handles)
        if unfinished:
            with pytest.raises(dist.DistBackendError, match="replaced"):
                unfinished.wait()


@needs_reconfigure
def test_a_refusal_leaves_the_group_as_it_was():
    @on_ranks(2, enable_reconfigure=True)
    def _(rank):
        with pytest.raises(dist.DistBackendError, match="no members until"):
            dist.barrier()
        handles = exchange_handles(rank, 2)
        change_to(1, [0, 1], rank, handles)
        own, other = handles[rank], handles[1 - rank]
        for uuid, members, words in [
            (1, handles, "already used"),
            (2, [], "do not include"),
            (2, [other], "do not include"),
            (2, [own, own], "twice"),
            (2, [own, "0:1:2"], "no handle"),
            (3 + rank, [own, other], "rank 1 did not join"),
        ]:
            with pytest.raises(RuntimeError, match=words):
                dist._reconfigure(uuid, members, timeout=timedelta(seconds=0.2))
        assert (dist.get_rank(), dist.get_world_size()) == (rank, 2)
        dist.barrier()


@needs_reconfigure
@pytest.mark.parametrize("transport", ["auto", "tcp"])
def test_newcomers_replace_the_dead_and_the_others_keep_their_connections(transport):
    killed = -signal.SIGKILL

    @on_ranks(
        5, enable_reconfigure=True, statuses=[killed, 0, killed, 0, 0], env={"TUTTI_TRANSPORT": transport}
    )
    def _(rank):
        handles, store = exchange_handles(rank, 5), dist.distributed_c10d._get_default_store()
        for uuid, (members, victim) in enumerate([([0, 1, 2], 0), ([3, 1, 2], 2), ([3, 1, 4], None)]):
            before = sockets()
            change_to(uuid, members, rank, handles)
            if rank in members and uuid > 0 and rank != victim and before & sockets() != before:
                assert len(before - sockets()) <= 2, "only the dead rank's may close"
            if rank not in members or victim is None:
                continue
            dist.all_to_all_single(torch.empty(3), torch.ones(3))
            store.set(f"ready {uuid} {rank}", "")
            if rank == victim:
                store.wait([f"ready {uuid} {member}" for member in members])
                os.kill(os.getpid(), signal.SIGKILL)
            with pytest.raises(dist.DistBackendError, match=rf"rank {members.index(victim)} .*died"):
                dist.all_reduce(torch.ones(100_000))


def test_a_group_from_a_store_needs_no_default_group_and_can_be_replaced():
    def body(rank, store):
        group = None
        for name, members in [("first", [0, 1]), ("second", [2, 1, 0])]:
            if rank in members:
                place = members.index(rank), len(members)
                group = make_group(dist.PrefixStore(name, store), *place, timeout=LIMIT, replaces=group)
                tensor = torch.ones(3)
                dist.all_reduce(tensor, group=group)
                assert (group.rank(), group.size(), tensor.tolist()) == (*place, [len(members)] * 3)
        assert not dist.is_initialized()

    fork_ranks(body, 3)


def test_the_switch_serves_libraries_that_construct_gloo_themselves(tmp_path):
    program = script(
        tmp_path,
        """
        import datetime, os, sys, torch, torch.distributed as dist
        from torch.distributed.distributed_c10d import ProcessGroupGloo
        import torchft

        store, limit = dist.FileStore(sys.argv[1], -1), datetime.timedelta(seconds=60)
        rank, gloo = int(os.environ["RANK"]), dist.ProcessGroup.BackendType.GLOO
        options = ProcessGroupGloo._Options()
        groups = [torchft.ProcessGroupGloo(limit)._create_pg(dist.PrefixStore("torchft", store), rank, 2)]
        for name, more in {"timeout": {"timeout": limit}, "options": {"options": options}}.items():
            backend = ProcessGroupGloo(dist.PrefixStore(name, store), rank, 2, **more)
            assert isinstance(backend, ProcessGroupGloo) and backend.options is not None
            groups.append(dist.ProcessGroup(store, rank, 2))
            groups[-1]._register_backend(torch.device("cpu"), gloo, backend)
            groups[-1]._set_default_backend(gloo)
        for group in groups:
            tensor = torch.ones(2)
            group.allreduce([tensor]).wait()
            assert (group.rank(), tensor.tolist()) == (rank, [2, 2])
            sys.stdout.write(f"served by {group._get_backend(torch.device('cpu')).name()}\\n")
        """,
    )
    output = run(
        "tutti", "run", "-n", 2, "python", program, tmp_path / "store", env={"TUTTI_REPLACE_GLOO": "1"}
    )
    assert output.count("served by tutti") == 6


@pytest.mark.parametrize("method", ["ddp", pytest.param("diloco", marks=full_only)])
def test_torchft_trains_while_replicas_are_killed_and_started(method):
    lighthouse = f"127.0.0.1:{free_port()}"
    stores, replicas = [], []

    def start():
        stores.append(dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False))
        place = {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(stores[-1].port),
            "RANK": "0",
            "WORLD_SIZE": "1",
        }
        env = os.environ | place | {"TORCHFT_LIGHTHOUSE": f"http://{lighthouse}"}
        command = [sys.executable, EXAMPLES / "with_torchft.py", method, "--steps=200", "--pause=0.1"]
        replicas.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return replicas[-1]

    def await_company(replica):
        assert any("with 2 replicas" in line for line in replica.stdout), "it has ended alone"

    options = ("--min_replicas=1", "--join_timeout_ms=500", "--heartbeat_timeout_ms=1000")
    with started(
        "sh", "-c", 'exec torchft_lighthouse "$@" 2>/dev/null', "sh", f"--bind={lighthouse}", *options
    ):
        try:
            first, second = start(), start()
            await_company(second)
            first.kill()
            third = start()
            await_company(third)
            losses = [
                re.search(r"the loss is (\S+)", one.communicate(timeout=240)[0])[1] for one in (second, third)
            ]
        finally:
            for replica in replicas:
                replica.kill()
                replica.wait()
    assert losses[0] == losses[1]
    assert float(losses[0]) < 0.01
