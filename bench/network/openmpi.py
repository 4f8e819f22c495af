"""tutti with no settings against Open MPI, with its defaults and at its best, on one network."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from grid import KIB, Case, Record
from mpirun import mpirun
from peers import OPEN_MPI
from ranks import Processes, Ranks, controlled_job, tutti_job
from search import alternate, find_fastest, large_effort
from testnet import Network
from tuners import Bench, settle, timer

HOSTS, SIZE, LAYOUTS = 6, 1536 * KIB, ("even", "racks")

# Segments up to 32 KiB are sent at once; larger ones wait for the receiver.
SEGMENTS = [f"segmentsize={size * KIB}" for size in (4, 16, 32, 128)]
ALGORITHMS: dict[str, dict[int, list[str]]] = {
    "allreduce": {1: [""], 2: [""], 3: [""], 4: [""], 5: SEGMENTS, 6: [""]},
    "alltoall": {1: [""], 2: [""], 3: [""], 4: [f"max_requests={count}" for count in (1, 2, 4)]},
    "allgather": {number: [""] for number in (1, 2, 3, 4, 5, 7)},
    "bcast": {
        **{number: [""] for number in (1, 8, 9)},
        2: [f"{SEGMENTS[1]} chain_fanout={count}" for count in (2, 4)],
        3: SEGMENTS,
        **{number: ["", SEGMENTS[1]] for number in (4, 5, 6, 7)},
    },
}
"""The numbers of coll/tuned's algorithms, less those for two ranks only, with the parameters to try."""


def forced_settings(collective: str) -> list[str]:
    name = "bcast" if collective == "broadcast" else collective
    prefix = f"coll_tuned_{name}_algorithm"
    return [
        " ".join([f"{prefix}={number}", *(f"{prefix}_{word}" for word in parameters.split())])
        for number, variants in ALGORITHMS[name].items()
        for parameters in variants
    ]


@contextmanager
def mpi_job(network: Network, program: Path, case: Case, forcing: bool) -> Iterator[Ranks]:
    words = ["--mca", "coll_tuned_use_dynamic_rules", "1"] if forcing else []
    with ExitStack() as job:

        def start(shared_file: str) -> Processes:
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            return [
                job.enter_context(
                    mpirun(OPEN_MPI, network, [*words, str(program), shared_file], 1, True, **pipes)
                )
            ]

        with controlled_job(start) as ranks:
            ranks.warm(case, "")
            yield ranks


def compare(bench: Bench, program: Path, case: Case) -> Record:
    """The three jobs share the network. One that waits for its turn sleeps."""
    effort = large_effort(case)
    with (
        # The cap only saves processor time, and it may favour tutti.
        Network(case.hosts, case.layout, cap_bundles=False) as network,
        tutti_job(network, bench.build, case) as tutti,
        mpi_job(network, program, case, forcing=False) as default,
        mpi_job(network, program, case, forcing=True) as forced,
    ):
        timers = {settings: timer(forced, case, settings) for settings in forced_settings(case.collective)}
        best, timings = find_fastest(timers, effort)
        default.times(case, "", 1)
        settling = settle(tutti, case, "", bench.most_large_calls)
        sides = {"tutti": timer(tutti, case, ""), "default": timer(default, case, ""), "best": timers[best]}
        return {
            "cell": asdict(case),
            "rate": network.rate,
            "best": best,
            "batches": alternate(sides, effort),
            "timings": timings,
            "settling": settling,
            "auto": tutti.tuning(case, "auto"),
        }
