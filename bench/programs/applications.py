"""Runs Quantum ESPRESSO, OpenFOAM, PETSc's pipecg and mpi4py-fft with and without `tutti mpi`.

It installs them from conda-forge, and fails if tutti changes their results or intercepts nothing. On two
ranks it prints the time inside collectives and that of the whole job, as medians over alternating runs. A
ratio is the median over pairs of runs; above 1, tutti is faster. With --hosts it only compares results.
The TUTTI_* settings of the environment apply.
"""

import argparse
import importlib
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / folder) for folder in ("network", "versus")]

from collective_times import Label, Times, read_times, total  # noqa: E402
from mpirun import mpirun  # noqa: E402
from peers import OPEN_MPI, Failure  # noqa: E402
from programs import RANKS, ROOT, columns, ratio  # noqa: E402
from testnet import Network, NetworkError  # noqa: E402
from versus import positive  # noqa: E402

TIMEOUT = 90
LINK_RATE = 2_000_000_000
Job = subprocess.CompletedProcess[str]


@dataclass(frozen=True)
class Result:
    """Numbers that a program prints. `tolerance` is relative, and allows for sums in another order."""

    name: str
    pattern: str
    tolerance: float = 0

    def read(self, output: str) -> list[float]:
        if not (found := re.findall(self.pattern, output, re.MULTILINE)):
            raise Failure(f"it printed no {self.name}:\n{output[-2000:]}")
        return list(map(float, found))

    def compare(self, expected: str, output: str) -> float:
        """The largest relative difference between two outputs."""
        alone, got = self.read(expected), self.read(output)
        if len(alone) != len(got):
            raise Failure(f"it printed its {self.name} {len(got)} times, and {len(alone)} times at first")
        pairs = [(a, b) for a, b in zip(alone, got, strict=True) if a != b]
        for a, b in pairs:
            if not math.isclose(a, b, rel_tol=self.tolerance):
                raise Failure(
                    f"its {self.name} is {b}, and was {a} at first; the tolerance is {self.tolerance}"
                )
        return max((abs(a - b) / max(abs(a), abs(b)) for a, b in pairs), default=0)


@dataclass(frozen=True)
class Application:
    name: str
    # These install it, and return a Program of the catalogue. The case for hosts is small, since their ranks
    # may outnumber the cores.
    timed_case: Callable[[], Any]
    case_for_hosts: Callable[[int], Any]
    results: Sequence[Result]

    def compare(self, expected: str, output: str) -> float:
        return max(result.compare(expected, output) for result in self.results)


def all_applications(catalogue: Any) -> list[Application]:
    return [
        Application(
            "Quantum ESPRESSO",
            lambda: catalogue.espresso(cutoff=30, k_points=4),
            lambda _: catalogue.espresso(cutoff=16, k_points=2),
            [
                Result("iteration count", r"convergence has been achieved in +(\d+)"),
                Result("total energy", r"^! +total energy += +(\S+)", 1e-9),
            ],
        ),
        Application(
            "OpenFOAM",
            lambda: catalogue.openfoam(RANKS, cells=100, steps=60),
            lambda ranks: catalogue.openfoam(ranks, cells=20, steps=2),
            [
                Result("iteration count", r"No Iterations (\d+)"),
                Result("final residual", r"Final residual = ([^,]+)", 1e-6),
            ],
        ),
        Application(
            "PETSc pipecg",
            lambda: catalogue.petsc(points=200, solves=20),
            lambda _: catalogue.petsc(points=64, solves=3),
            [
                Result("iteration count", r"iterations (\d+)"),
                Result("final residual", r"residual (\S+)", 1e-4),
                Result("solution's norm", r"norm (\S+)", 1e-9),
            ],
        ),
        Application(
            "mpi4py-fft",
            lambda: catalogue.mpi4py_fft(points=128, rounds=50),
            lambda _: catalogue.mpi4py_fft(points=64, rounds=10),
            [
                Result("spectrum's checksum", r"spectrum (\S+)", 1e-12),
                Result("round trip's checksum", r"round trip (\S+)", 1e-12),
            ],
        ),
    ]


def prefix_of(program: Any) -> Path:
    return Path(program.mpiexec).parent.parent


def mpi_of(program: Any) -> str:
    record = next(prefix_of(program).glob(f"conda-meta/{program.mpi.name}-[0-9]*.json"))
    return f"{'Open MPI' if program.mpi.peer is OPEN_MPI else 'MPICH'} {record.name.split('-')[1]}"


def build_timer(prefix: Path, build: Path, large_counts: bool) -> Path:
    """For the MPI under the prefix. `large_counts` says that the library behind the timer has those forms."""
    name = f"libcollective_timer-{prefix.name}{'-large' if large_counts else ''}.so"
    source, library = HERE / "collective_timer.cpp", build / "programs" / name
    if library.exists() and library.stat().st_mtime > source.stat().st_mtime:
        return library
    library.parent.mkdir(exist_ok=True)
    command = [*shlex.split(os.environ.get("CXX") or "c++"), "-std=c++20", "-O2", "-Wall", "-Wextra"]
    command += ["-DWITH_LARGE_COUNTS"] if large_counts else []
    command += ["-shared", "-fPIC", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    command += ["-isystem", str(prefix / "include"), str(source), "-o", str(library)]
    # Python loads its MPI late and privately, where RTLD_NEXT would not find it.
    command += [str(prefix / "lib" / "libmpi.so"), f"-Wl,-rpath,{prefix / 'lib'}"]
    if subprocess.run(command).returncode != 0:
        raise Failure(f"{source} does not compile")
    return library


def in_front(library: Path) -> list[str]:
    """The words that preload it before all else."""
    return ["sh", "-c", 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"', str(library)]


def run_on_hosts(program: Any, network: Network, folder: str, before: Sequence[str]) -> Job:
    program.write_files(folder)
    variables = (f"{name}={value}" for name, value in {"OMP_NUM_THREADS": 1, **program.environment}.items())
    words = ["env", *variables, *before, *map(str, program.command)]
    options: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    with mpirun(program.mpi.peer, network, words, prefix=prefix_of(program), cwd=folder, **options) as job:
        try:
            out, err = job.communicate(timeout=TIMEOUT)
        except subprocess.TimeoutExpired as error:
            raise Failure(f"it did not finish in {TIMEOUT} s") from error
        finally:
            # Not kill: the launcher must live to end its ranks.
            job.terminate()
    return Job(words, job.returncode, out, err)


def run(program: Any, network: Network | None, folder: str, before: Sequence[str]) -> str:
    """The job's output. `before` goes between the launcher and the program."""
    job: Job
    if network:
        job = run_on_hosts(program, network, folder, before)
    else:
        job = program.run(folder, RANKS, before=before, crowded=False, timeout=TIMEOUT)
    if job.returncode != 0 or "nothing was intercepted" in job.stderr:
        raise Failure(f"{' '.join(map(str, job.args))} failed:\n{job.stdout[-2000:]}{job.stderr[-2000:]}")
    return job.stdout


@dataclass(frozen=True)
class Reported:
    """A run with tutti's report. That costs time, so the timed runs have none."""

    output: str
    taken: int
    passed_on: list[dict[str, Any]]


def run_with_report(program: Any, network: Network | None, tutti: Sequence[str]) -> Reported:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "report.json")
        output = run(program, network, folder, ["env", f"TUTTI_REPORT_FILE={file}", *tutti])
        report = json.loads(file.read_text()) if file.exists() else {"communicators": []}
    sections = report["communicators"]
    taken = sum(size_class["calls"] for section in sections for size_class in section["collectives"])
    if taken == 0:
        raise Failure("tutti took over none of its calls")
    if sections[0]["hosts"] != (len(network.hosts) if network else 1):
        raise Failure(f"tutti found its ranks on {sections[0]['hosts']} hosts")
    return Reported(output, taken, report["passed_on"])


@dataclass(frozen=True)
class Timed:
    output: str
    seconds: float
    times: dict[Label, Times]

    def figures(self) -> tuple[float, float, float]:
        """In the table's order and units."""
        inside = total(self.times.values())
        return 1000 * inside.least, 1000 * inside.with_waits, self.seconds


def run_timed(program: Any, before: Sequence[str]) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        output = run(program, None, folder, before)
        seconds = time.perf_counter() - start
        try:
            return Timed(output, seconds, read_times(Path(folder), RANKS))
        except ValueError as error:
            raise Failure(error) from error


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


@dataclass(frozen=True)
class Comparison:
    name: str
    mpi: str
    reported: Reported
    alone: list[Timed]
    with_tutti: list[Timed]
    difference: float

    def series(self) -> list[tuple[list[float], list[float]]]:
        """For each figure, its values alone and with tutti."""
        sides = (zip(*(run.figures() for run in side), strict=True) for side in (self.alone, self.with_tutti))
        return [(list(alone), list(with_tutti)) for alone, with_tutti in zip(*sides, strict=True)]

    def print_calls(self) -> None:
        """The kinds of call that take 1% of the time inside collectives, or more, on either side."""

        def milliseconds(side: list[Timed], label: Label) -> list[float]:
            return [1000 * run.times[label].least for run in side]

        def share(label: Label) -> float:
            first_pair = self.alone[0].times, self.with_tutti[0].times
            return max(times[label].least / total(times.values()).least for times in first_pair)

        print(f"\n{self.name}:\n")
        print_header("Function", "Data", "Calls", "In collectives, ms", "With tutti", "Ratio")
        for label in sorted(self.alone[0].times, key=share, reverse=True):
            if share(label) >= 0.01:
                figures = columns(milliseconds(self.alone, label), milliseconds(self.with_tutti, label))
                print_row(*label, f"{self.alone[0].times[label].calls:.0f}", *figures)
        calls = total(self.alone[0].times.values()).calls
        print(f"\nOf {calls:.0f} calls, tutti took over {self.reported.taken}.")
        for passed in self.reported.passed_on:
            print(f"It passed on {passed['calls']} of {passed['call']}: {passed['reason']}.")


def measure(application: Application, options: argparse.Namespace, tutti: list[str]) -> Comparison:
    program = application.timed_case()
    details = ["env", "COLLECTIVE_TIMER_DETAILS=1"] if options.calls else []
    before = {
        preloaded: [*start, *details, *in_front(build_timer(prefix_of(program), options.build, preloaded))]
        for preloaded, start in ((False, []), (True, tutti))
    }
    # This also brings the program's files into memory.
    reported = run_with_report(program, None, before[True])
    runs: dict[bool, list[Timed]] = {False: [], True: []}
    for pair in range(options.pairs):
        for preloaded in (True, False) if pair % 2 else (False, True):
            runs[preloaded].append(run_timed(program, before[preloaded]))
    calls = [total(side[0].times.values()).calls for side in runs.values()]
    if not math.isclose(*calls, rel_tol=0.01):
        raise Failure(f"the timer saw {calls[0]:.0f} calls alone, but {calls[1]:.0f} with tutti")
    expected = runs[False][0].output
    outputs = [reported.output, *(run.output for run in runs[True])]
    difference = max(application.compare(expected, output) for output in outputs)
    return Comparison(application.name, mpi_of(program), reported, runs[False], runs[True], difference)


def check_on_hosts(application: Application, network: Network, tutti: list[str]) -> None:
    program = application.case_for_hosts(len(network.hosts))
    with tempfile.TemporaryDirectory() as folder:
        expected = run(program, network, folder, [])
    reported = run_with_report(program, network, tutti)
    difference = application.compare(expected, reported.output)
    passed = sum(entry["calls"] for entry in reported.passed_on)
    print_row(
        application.name, mpi_of(program), len(network.hosts), reported.taken, passed, f"{difference:.1g}"
    )


def attempt(applications: list[Application], work: Callable[[Application], None]) -> None:
    """One program's failure does not keep the others from running."""
    failures = []
    for application in applications:
        try:
            work(application)
        # The catalogue's timeout is an AssertionError.
        except (Failure, AssertionError, subprocess.CalledProcessError) as failure:
            failures.append(f"applications: {application.name}: {failure}")
    if failures:
        sys.exit("\n".join(failures))


def time_all(applications: list[Application], options: argparse.Namespace, tutti: list[str]) -> None:
    comparisons = []

    def add_row(application: Application) -> None:
        comparisons.append(comparison := measure(application, options, tutti))
        figures = [cell for series in comparison.series() for cell in columns(*series)]
        print_row(comparison.name, comparison.mpi, *figures, f"{comparison.difference:.1g}")

    figures = ("In collectives, ms", "With waits, ms", "Whole job, s")
    titles = [title for figure in figures for title in (figure, "With tutti", "Ratio")]
    print_header("Program", "MPI", *titles, "Results differ by")
    attempt(applications, add_row)
    ratios = zip(*([ratio(*series) for series in one.series()] for one in comparisons), strict=True)
    means = [cell for column in ratios for cell in ("", "", f"**{statistics.geometric_mean(column):.2f}**")]
    print_row("Geometric mean", "", *means, "")
    if options.calls:
        for comparison in comparisons:
            comparison.print_calls()


def check_all(applications: list[Application], hosts: int, tutti: list[str]) -> None:
    with Network(hosts, rate=LINK_RATE) as network:
        print_header("Program", "MPI", "Hosts", "Calls taken over", "Passed on", "Results differ by")
        attempt(applications, lambda application: check_on_hosts(application, network, tutti))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only the programs whose names contain one")
    add("--build", type=Path, default=ROOT / "build" / "release", help="tutti's build folder")
    add("--pairs", type=positive, default=5, help="of timed runs, for each program (5)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--calls", action="store_true", help="also show which calls take the time, and what tutti passes on")
    mode(
        "--hosts", type=positive, help="compare results on so many hosts of the test network, a rank on each"
    )
    options = parser.parse_args()
    options.build = options.build.resolve()
    command = options.build / "bin" / "tutti"
    if not command.exists():
        parser.error(f"{command} does not exist: run make first")
    sys.path.insert(0, str(ROOT / "tests" / "programs"))
    known = all_applications(importlib.import_module("catalogue"))
    for name in options.names:
        if not any(name.lower() in one.name.lower() for one in known):
            parser.error(f"no program is named {name}; there are {'; '.join(one.name for one in known)}")
    chosen = [one for one in known if any(name.lower() in one.name.lower() for name in options.names or [""])]
    try:
        if options.hosts:
            check_all(chosen, options.hosts, [str(command), "mpi"])
        else:
            time_all(chosen, options, [str(command), "mpi"])
    except NetworkError as error:
        sys.exit(f"applications: {error}")


if __name__ == "__main__":
    main()
