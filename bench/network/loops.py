"""tutti's allgather against the best of the loops of sends and receives in loops.hpp."""

from dataclasses import asdict

from grid import KIB, Case, Record
from ranks import tutti_job
from search import alternate, effort_for, find_fastest
from testnet import Network
from tuners import Bench, settle, timer

HOSTS, SIZES = 6, (KIB, 64 * KIB, 1536 * KIB)
LOOPS = ("loop=all_at_once", "loop=pairwise", "loop=ring")
REST_SECONDS = 0.004
"""Refills a link's burst. Otherwise the side with the longer pauses between its calls would look faster."""


def covers(case: Case) -> bool:
    return case.collective == "allgather" and case.layout in ("even", "racks", "delay")


def compare(bench: Bench, case: Case) -> Record:
    """The side `table` is what a job runs before it has learnt anything."""
    with Network(case.hosts, case.layout) as network, tutti_job(network, bench.build, case) as ranks:
        ranks.rest_seconds = REST_SECONDS
        effort = effort_for(case, settle(ranks, case, "", bench.most_large_calls))
        best, timings = find_fastest({loop: timer(ranks, case, loop) for loop in LOOPS}, effort)
        sides = {"auto": "", "table": "tuner=off", "best": best}
        batches = alternate({side: timer(ranks, case, settings) for side, settings in sides.items()}, effort)
        return {
            "cell": asdict(case),
            "best": best,
            "batches": batches,
            "timings": timings,
            "auto": ranks.tuning(case, "auto"),
        }
