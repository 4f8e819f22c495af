"""Runs test jobs: as forks of this process, which is quick, or as programs."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import subprocess
import tempfile
import textwrap
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "torch"
LIMIT = 300

full_only = pytest.mark.skipif(os.environ.get("FULL_TESTS") != "1", reason="slow: FULL_TESTS=1 runs it")


def supervise(processes, statuses=None):
    """Starts them, and ends them all as soon as one has another status than it should."""
    expected = statuses or [0] * len(processes)
    try:
        for process in processes:
            process.start()
        deadline = time.monotonic() + LIMIT
        while running := [process.sentinel for process in processes if process.exitcode is None]:
            multiprocessing.connection.wait(running, 0.1)
            assert time.monotonic() < deadline, "the job hangs"
            if any(p.exitcode not in (None, want) for p, want in zip(processes, expected, strict=True)):
                break
        assert [process.exitcode for process in processes] == expected
    finally:
        for process in processes:
            process.kill()
            process.join()


def fork_ranks(body, ranks, statuses=None):
    """Calls body(rank, store) in each rank."""
    with tempfile.TemporaryDirectory() as folder:

        def main(rank):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            torch.manual_seed(0)
            body(rank, dist.FileStore(f"{folder}/store", -1))

        context = multiprocessing.get_context("fork")
        supervise([context.Process(target=main, args=(rank,)) for rank in range(ranks)], statuses)


def on_ranks(ranks, *, backend="tutti", timeout=60, env=None, statuses=None, **options):
    """A decorator that at once calls body(rank) in each rank of a new default group."""

    def run_body(body):
        def main(rank, store):
            os.environ.update(env or {})
            dist.set_debug_level_from_env()
            limit = timedelta(seconds=timeout)
            dist.init_process_group(
                backend, store=store, rank=rank, world_size=ranks, timeout=limit, **options
            )
            body(rank)
            if dist.is_initialized():
                dist.destroy_process_group()

        fork_ranks(main, ranks, statuses)

    return run_body


def meet(name, ranks=None):
    """Waits for the other ranks without tutti."""
    store = dist.distributed_c10d._get_default_store()
    store.add(name, 1)
    while store.add(name, 0) < (ranks or dist.get_world_size()):
        time.sleep(0.01)


def script(folder, text, name="script.py"):
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


@contextlib.contextmanager
def started(*command, env=None, **options):
    with subprocess.Popen(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        process_group=0,
        **options,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def output_of(process, status=0, limit=LIMIT):
    output, _ = process.communicate(timeout=limit)
    assert process.returncode == status, output
    return output


def run(*command, status=0, limit=LIMIT, **options):
    with started(*command, **options) as process:
        return output_of(process, status, limit)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(ranks, *options):
    address = f"127.0.0.1:{free_port()}"
    rendezvous = ("--rdzv-backend=static", f"--rdzv-endpoint={address}", "--local-addr=127.0.0.1")
    return ("torchrun", f"--nproc-per-node={ranks}", *rendezvous, *options)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
