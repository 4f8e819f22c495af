"""Runs a test's body on the ranks of a new job."""

import json
import multiprocessing
import signal

import numpy as np
import tutti
from jobs import ROOT, supervise

EXAMPLES = ROOT / "examples" / "python"


def on_ranks(size, settings="timeout=60s", statuses=None):
    """A decorator that at once calls body(world) in each of `size` forks of this process."""

    def run_body(body):
        context = multiprocessing.get_context("fork")
        ids = context.SimpleQueue()

        def main(rank):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            secret = tutti.make_id() if rank == 0 else ids.get()
            for _ in range(size - 1 if rank == 0 else 0):
                ids.put(secret)
            with tutti.join_id(secret, rank, size, settings) as world:
                body(world)

        supervise([context.Process(target=main, args=(rank,)) for rank in range(size)], statuses)

    return run_body


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def calls_in(report_path, operation):
    """How many the report file counts."""
    groups = json.loads(report_path.read_text())["communicators"]
    return sum(
        row["calls"] for group in groups for row in group["collectives"] if row["operation"] == operation
    )
