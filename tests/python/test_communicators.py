"""Joining, making communicators, failures, settings and the report."""

import inspect
import os
import pickle
import re
import sys
import threading

import numpy as np
import pytest
import tutti
from jobs import ROOT, run, script, torchrun
from ranks import EXAMPLES, assert_same, on_ranks


@pytest.mark.parametrize(
    "launcher",
    [("tutti", "run", "-n", 2), ("mpiexec", "-launcher", "fork", "-n", 2), torchrun(2, "--no-python")],
    ids=["tutti", "mpiexec", "torchrun"],
)
def test_the_first_example_under_each_launcher(launcher):
    output = run(*launcher, "python", EXAMPLES / "first.py")
    assert sorted(re.findall(r"rank \d has \[2 1\]", output)) == ["rank 0 has [2 1]", "rank 1 has [2 1]"]


def test_the_tour():
    assert "all results are right" in run("tutti", "run", "-n", 3, "python", EXAMPLES / "tour.py")


def test_only_what_is_used_is_loaded(tmp_path):
    program = """
        import sys, tutti
        assert "numpy" not in sys.modules and "libtutti" not in open("/proc/self/maps").read()
        assert tutti.join().size == 1
        assert not {"torch", "jax", "ray", "asyncio"} & set(sys.modules)
    """
    assert run("python", script(tmp_path, program)) == ""


def test_the_ranks_of_mpi4py(tmp_path):
    program = """
        import tutti
        from mpi4py import MPI
        with tutti.join_mpi(MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)) as world:
            assert world.allgather_object(MPI.COMM_WORLD.rank) == [1, 0]
    """
    run("mpiexec", "-launcher", "fork", "-n", 2, "python", script(tmp_path, program))


def test_a_store_and_its_errors():
    class Dictionary(dict):
        set = dict.__setitem__

    class Broken(Dictionary):
        def get(self, key):
            raise ConnectionError("the store is gone")

    @on_ranks(1)
    def _(_):
        store, sizes = Dictionary(), []

        def main(rank):
            sizes.append(tutti.join_store(store, rank, 2).allreduce_object(1))

        (thread := threading.Thread(target=main, args=(1,))).start()
        main(0)
        thread.join()
        assert sizes == [2, 2]
        with pytest.raises(ConnectionError, match="the store is gone"):
            tutti.join_store(Broken(), 1, 2)
        with pytest.raises(tutti.ArgumentError, match="not one from make_id"):
            tutti.join_id(b"short", 0, 1)


def test_splitting_and_closing():
    @on_ranks(3)
    def _(world):
        part = world.split(None if world.rank == 1 else 7, key=-world.rank)
        assert (part and part.allgather_object(world.rank)) == (None if world.rank == 1 else [2, 0])
        with pytest.raises(tutti.ArgumentError, match="color is -1"):
            world.split(-1)
        with world.duplicate() as copy:
            assert (copy.rank, copy.size, copy.hosts) == (world.rank, 3, 1)
            request = copy.nonblocking().allreduce(np.ones(1 << 20))
        assert_same(request.wait(), np.full(1 << 20, 3.0))
        with pytest.raises(tutti.ArgumentError, match="has been closed"):
            copy.barrier()
        with pytest.raises(TypeError, match="each process joins"):
            pickle.dumps(world)


def test_a_job_shrinks_after_a_death_and_grows_again():
    address = f"@tutti-python-test-{os.getpid()}"

    @on_ranks(4, statuses=[0, 0, 9, 0])
    def _(everyone):
        world = everyone.split(0 if everyone.rank < 3 else None)
        if world is None:
            world = tutti.join_running(address, rank=0)
        else:
            world.barrier()
            if world.rank == 2:
                os._exit(9)
            with pytest.raises(tutti.CommunicatorError, match="rank 2") as failure:
                world.allreduce(np.ones(1))
            assert pickle.loads(pickle.dumps(failure.value)).status == "peer"
            world = world.shrink().grow(address, count=1, seconds=60)
        assert world.allgather_object(everyone.rank) == [3, 0, 1]
        assert world.grow(address) is None


def test_a_mismatch_and_an_abort_reach_every_rank():
    @on_ranks(2)
    def _(world):
        with world.duplicate() as copy, pytest.raises(tutti.CommunicatorError, match="float32") as failure:
            copy.allreduce(np.ones(2, [np.float32, np.int32][world.rank]))
        assert failure.value.status == "mismatch"
        world.barrier()
        if world.rank == 0:
            world.receive(np.ones(1))
            world.abort("out of coffee")
        else:
            world.send(np.ones(1), 0)
        with pytest.raises(tutti.CommunicatorError, match="out of coffee"):
            world.barrier()


def test_settings_and_the_report():
    @on_ranks(2)
    def _(world):
        for calls in (world.using(allreduce="ring"), world.duplicate("allreduce=ring")):
            calls.nonblocking().allreduce(np.ones(100)).wait()
            assert calls.last_choice()[0] == "ring"
        world.allreduce(np.ones(100))
        assert world.last_choice()[0] != "ring"
        assert "ring" in world.report()
        assert {row["operation"] for row in world.report_data()["communicators"][0]["collectives"]} == {
            "allreduce"
        }
        os.environ["TUTTI_TIMEOUT"] = "90"
        assert tutti.setting("timeout") == "90 s"
        assert tutti.join(deterministic=True, join_timeout=5).size == 1
        with pytest.raises(ValueError, match="timout"):
            tutti.join(timout="1s")
        with pytest.raises(ValueError, match="cannot be"):
            tutti.join(timeout="1s' deterministic='true")


def test_every_public_name_has_a_docstring_and_the_constants_are_the_headers():
    named = [getattr(tutti, name) for name in tutti.__all__]
    for kind in (tutti.Communicator, tutti.Request):
        named += [member for name, member in inspect.getmembers(kind) if name[0] != "_"]
    assert [one for one in named if callable(one) and not one.__doc__] == []

    header = dict(re.findall(r"TUTTI_(\w+) = (\d+)", (ROOT / "include/tutti/tutti.h").read_text()))
    statuses = [name.removeprefix("ERROR_").lower() for name in header if re.match("ERROR_|SUCCESS", name)]
    assert list(sys.modules["tutti._errors"]._STATUSES) == statuses
