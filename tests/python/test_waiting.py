"""Requests, asyncio, threads, signals and the end of the program."""

import asyncio
import gc
import glob
import os
import signal
import threading
import time
import weakref

import numpy as np
import pytest
import tutti
from jobs import run, script
from ranks import assert_same, on_ranks

ON_TWO = ("tutti", "run", "-n", 2, "python")


def eventfds():
    return sum("eventfd" in os.path.realpath(path) for path in glob.glob("/proc/self/fd/*"))


def test_a_dropped_request_goes_on_and_then_frees_its_array():
    @on_ranks(2)
    def _(world):
        values = np.full(1 << 20, world.rank)
        alive = weakref.ref(values)
        # Both ranks send first, so neither request may wait when it is dropped.
        world.nonblocking().send(values, 1 - world.rank)
        del values
        gc.collect()
        world.receive(out := np.empty(1 << 20, int))
        assert_same(out, np.full(1 << 20, 1 - world.rank))
        world.barrier()
        while alive() is not None:
            world.nonblocking().receive(out, tag=9).cancel()


def test_testing_and_cancelling():
    @on_ranks(2)
    def _(world):
        calls, out = world.nonblocking(), np.zeros(1)
        unwanted = calls.receive(out)
        assert not unwanted.test()
        assert unwanted.cancel()
        with pytest.raises(tutti.ArgumentError, match="cancelled"):
            unwanted.wait()
        barrier = calls.barrier()
        assert not barrier.cancel()
        barrier.wait()

        wanted = calls.receive(out)
        world.send(np.ones(1), 1 - world.rank)
        while not wanted.test():
            pass
        assert not wanted.cancel()
        assert wanted.wait() == wanted.wait() == (1 - world.rank, 0, 1)
        assert out[0] == 1


def test_many_requests_are_awaited_with_one_descriptor_while_the_loop_runs():
    @on_ranks(2)
    def _(world):
        calls, other = world.nonblocking(), 1 - world.rank

        async def main():
            await calls.barrier()
            before, outs = eventfds(), np.zeros((500, 1), int)
            requests = [calls.receive(outs[tag], other, tag) for tag in range(500)]
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(requests[0], 0.01)
            everything = asyncio.gather(*requests, asyncio.ensure_future(requests[0]))
            await asyncio.sleep(0.01)
            assert eventfds() == before + 1
            await calls.barrier()
            for tag in reversed(range(500)):
                await calls.send(np.array([tag]), other, tag)
            assert [one.tag for one in await everything] == [*range(500), 0]
            assert_same(outs[:, 0], np.arange(500))
            assert_same(await calls.allreduce(np.ones(1 << 20)[::2]), np.full(1 << 19, 2.0))
            assert eventfds() == before

        asyncio.run(main())
        asyncio.run(main())


def test_an_awaited_request_raises_when_its_peer_dies():
    @on_ranks(2, statuses=[0, 3])
    def _(world):
        async def main():
            request = asyncio.ensure_future(world.nonblocking().receive(np.ones(1), 1))
            await asyncio.sleep(0)
            world.send(np.ones(1), 1)
            await request

        if world.rank == 1:
            world.receive(np.ones(1))
            os._exit(3)
        with pytest.raises(tutti.CommunicatorError, match="rank 1") as failure:
            asyncio.run(main())
        assert failure.value.status == "peer"


def test_ranks_can_be_threads_since_calls_release_the_gil():
    @on_ranks(1)
    def _(_):
        secret, results = tutti.make_id(), np.ones((3, 1000))

        def main(rank):
            with tutti.join_id(secret, rank, 3, timeout="60s") as world:
                world.allreduce(results[rank])
                world.nonblocking().allreduce(results[rank]).wait()

        threads = [threading.Thread(target=main, args=(rank,)) for rank in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert_same(results, np.full((3, 1000), 9.0))


@pytest.mark.parametrize(
    "wait",
    [
        lambda world: world.allreduce(np.ones(1)),
        lambda world: world.nonblocking().barrier().wait(),
        lambda world: world.receive_object(),
        lambda world: world.split(0),
        lambda world: tutti.join_running("@nobody-listens-here"),
    ],
)
def test_ctrl_c_ends_a_wait(wait):
    @on_ranks(2)
    def _(world):
        side = world.duplicate()
        if world.rank == 0:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait(world)
        side.barrier()


def test_a_handler_that_returns_leaves_the_call_running_and_may_use_tutti():
    @on_ranks(2)
    def _(world):
        side = world.duplicate()
        if world.rank == 0:
            signal.signal(signal.SIGALRM, lambda *_: side.barrier())
            signal.setitimer(signal.ITIMER_REAL, 0.2)
        else:
            side.barrier()
        assert_same(world.allreduce(np.ones(1)), np.array([2.0]))


def test_the_program_ends_beside_open_requests_and_daemon_threads(tmp_path):
    program = """
        import code, contextlib, io, threading, time, numpy as np, tutti
        with contextlib.redirect_stderr(io.StringIO()):
            code.InteractiveInterpreter().runsource("1 / 0")  # shown, and survived
        world = tutti.join()
        alone = world.split(world.rank)
        def spin():
            while True:
                alone.allreduce(np.ones(1))
        threading.Thread(target=spin, daemon=True).start()
        unmatched = world.nonblocking().receive(np.ones(1), tag=1)
        if world.rank == 0:
            world.nonblocking().send(np.ones(1 << 22), 1)
        else:
            time.sleep(0.5)
            print("received", world.receive(np.empty(1 << 22), 0).size)
    """
    assert run(*ON_TWO, script(tmp_path, program)) == f"received {1 << 22}\n"


def test_a_process_of_multiprocessing_finishes_its_dropped_send():
    @on_ranks(2)
    def _(world):
        if world.rank == 0:
            world.nonblocking().send(np.ones(1 << 22), 1)
        else:
            time.sleep(0.3)
            assert world.receive(np.empty(1 << 22), 0).size == 1 << 22


def test_threads_may_make_the_first_calls_together(tmp_path):
    program = """
        import builtins, threading, time, tutti
        world, original = tutti.join(), builtins.__import__
        parts = [world.duplicate() for _ in range(3)]
        builtins.__import__ = lambda *given: time.sleep(0.001) or original(*given)
        threads = [threading.Thread(target=part.allreduce, args=(bytearray(1),)) for part in parts]
        for method in (threading.Thread.start, threading.Thread.join):
            list(map(method, threads))
    """
    assert run("python", script(tmp_path, program), limit=60) == ""


def test_after_an_uncaught_exception_no_rank_waits(tmp_path):
    program = """
        import numpy as np, tutti
        world = tutti.join()
        if world.rank == 0:
            request = world.nonblocking().send(np.ones(1 << 22), 1)
            raise KeyError("mistake")
        world.receive(np.ones(1), 0, tag=1)
    """
    output = run("tutti", "run", "-n", 2, "python", script(tmp_path, program), status=1, limit=60)
    assert "KeyError: 'mistake'" in output
    assert "the program ended with an uncaught KeyError" in output
