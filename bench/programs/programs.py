"""Times real MPI programs on two ranks, with and without `tutti mpi`, in alternating runs.

It prints medians: of the whole job, and of the program's own timer where it has one. A ratio is the median
over pairs of runs; above 1, tutti is faster. The TUTTI_* settings of the environment apply.
"""

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
RANKS = 2
FEWEST_PAIRS = 3


@dataclass(frozen=True)
class Row:
    name: str
    mpi: str
    install: Callable[[], Any]
    timer: str = ""
    read_timer: Callable[[str], float] | None = None


def number_after(label: str) -> Callable[[str], float]:
    return lambda output: max(map(float, re.findall(rf"{label} ([\d.]+)", output)))


def imb_mean(output: str) -> float:
    """The geometric mean of the slowest rank's time, over all collectives and sizes but 0."""
    times = re.findall(r"^ +[1-9]\d* +\d+ +[\d.]+ +([\d.]+) +[\d.]+ *$", output, re.MULTILINE)
    return statistics.geometric_mean(map(float, times))


def all_rows(catalogue: Any) -> list[Row]:
    mpis = catalogue.mpis
    imb = ["-msglog", "3:20", "-iter", "1000,16", *catalogue.IMB_COLLECTIVES]
    per_call, loop, training = (
        ("us a call", imb_mean),
        ("s in the loop", number_after("Loop time of")),
        ("s training", number_after("training took")),
    )
    return [
        Row("IMB-MPI1", "Intel MPI", lambda: catalogue.imb(mpis.INTEL_MPI, *imb), *per_call),
        Row("IMB-MPI1", "MPICH 5", lambda: catalogue.imb(mpis.MPICH, *imb), *per_call),
        Row("hpcc", "Open MPI 4.1", lambda: catalogue.hpcc(RANKS, 1000)),
        Row("LAMMPS peptide", "Open MPI 4.1", lambda: catalogue.lammps("peptide"), *loop),
        Row("mpi4py", "Open MPI 5", lambda: catalogue.mpi4py(mpis.OPEN_MPI, 300)),
        Row("Fortran", "Open MPI 5", lambda: catalogue.fortran(mpis.OPEN_MPI, "mpi_f08").given("init", 3000)),
        Row("Horovod, PyTorch", "MPICH 4", lambda: catalogue.horovod("torch", 100), *training),
        Row("Horovod, TensorFlow", "MPICH 4", lambda: catalogue.horovod("tensorflow", 100), *training),
    ]


def time_once(row: Row, program: Any, before: list[str]) -> tuple[float, float]:
    """The job's seconds, and the program's own figure."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        job = program.run(folder, RANKS, before=before, crowded=False)
        seconds = time.perf_counter() - start
    if job.returncode != 0 or "nothing was intercepted" in job.stderr:
        sys.exit(f"programs: {row.name} failed on {row.mpi}:\n{job.stdout[-2000:]}{job.stderr[-2000:]}")
    return seconds, row.read_timer(job.stdout) if row.read_timer else 0


def ratio(without: list[float], with_tutti: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(without, with_tutti, strict=True))


def columns(without: list[float], with_tutti: list[float]) -> list[str]:
    medians = (format(float(f"{statistics.median(side):.3g}"), "g") for side in (without, with_tutti))
    return [*medians, f"{ratio(without, with_tutti):.2f}"]


def measure(row: Row, tutti: Path, seconds: float) -> list[str]:
    program = row.install()
    runs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    deadline = time.monotonic() + seconds
    while (pairs := len(runs[True])) < FEWEST_PAIRS or time.monotonic() < deadline:
        for preloaded in (True, False) if pairs % 2 else (False, True):
            runs[preloaded].append(time_once(row, program, [str(tutti), "mpi"] if preloaded else []))
    job, own = ([[run[part] for run in side] for side in runs.values()] for part in (0, 1))
    return [
        row.name,
        row.mpi,
        str(pairs),
        *columns(*job),
        row.timer,
        *(columns(*own) if row.timer else [""] * 3),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the programs whose names contain one")
    parser.add_argument("--build", type=Path, default=ROOT / "build" / "release", help="tutti's build folder")
    parser.add_argument(
        "--seconds", type=float, default=12, help=f"for each program, but {FEWEST_PAIRS} pairs at least (12)"
    )
    options = parser.parse_args()
    tutti = options.build.resolve() / "bin" / "tutti"
    if not tutti.exists():
        parser.error(f"{tutti} does not exist: run make first")
    # The catalogue reads it as it loads.
    os.environ["BUILD"] = str(options.build.resolve())
    sys.path.insert(0, str(ROOT / "tests" / "programs"))
    rows = all_rows(importlib.import_module("catalogue"))
    for name in options.names:
        if not any(name.lower() in row.name.lower() for row in rows):
            parser.error(
                f"no program is named {name}; there are {'; '.join(dict.fromkeys(row.name for row in rows))}"
            )

    print("| Program | MPI | Pairs | Job, s | With tutti | Ratio | Own timer | Alone | With tutti | Ratio |")
    print("|---" * 10 + "|", flush=True)
    for row in rows:
        if any(name.lower() in row.name.lower() for name in options.names or [""]):
            try:
                print(f"| {' | '.join(measure(row, tutti, options.seconds))} |", flush=True)
            except unittest.SkipTest as why:
                print(f"programs: {row.name} on {row.mpi} is left out: {why}", file=sys.stderr)


if __name__ == "__main__":
    main()
