"""Controls the ranks of a job, which run the program of rank.hpp."""

import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from grid import KIB, Case, Record
from peers import Failure
from testnet import Job, Network

LONGEST_ANSWER_SECONDS = 600
Processes = Sequence["subprocess.Popen[str]"]


class Refused(Failure):
    """The library does not take these settings for this call."""


@dataclass(frozen=True)
class Call:
    seconds: float
    algorithms: list[str]
    """As each rank names it."""


class Ranks:
    """The first process takes the commands."""

    def __init__(self, processes: Processes) -> None:
        assert processes[0].stdin is not None and processes[0].stdout is not None
        self._input, self._output = processes[0].stdin, processes[0].stdout
        self._processes = processes
        self.rest_seconds = 0.0
        """How long the links are idle before each call, at least."""
        self._read_answer("start")

    def _read_answer(self, command: str) -> list[str]:
        deadline = time.monotonic() + LONGEST_ANSWER_SECONDS
        answer = b"\n"
        while not answer.endswith(b"\nend\n"):
            if select.select([self._output], [], [], 1)[0]:
                answer += (more := os.read(self._output.fileno(), 1 << 16))
                if not more:
                    raise Failure(f"the job ended during {command!r}")
            elif any(process.poll() is not None for process in self._processes):
                raise Failure(f"a rank ended during {command!r}")
            elif time.monotonic() > deadline:
                raise Failure(f"no answer to {command!r} in {LONGEST_ANSWER_SECONDS} s")
        return answer.decode().splitlines()[1:-1]

    def _ask(self, command: str) -> list[str]:
        try:
            print(command, file=self._input, flush=True)
        except BrokenPipeError as error:
            raise Failure(f"the job ended before {command!r}") from error
        return self._read_answer(command)

    def calls(self, case: Case, settings: str, count: int, first_root: int = 0) -> list[Call]:
        """The ranks check every result."""
        if self.rest_seconds and count > 1:
            return [self.calls(case, settings, 1, first_root + number)[0] for number in range(count)]
        time.sleep(self.rest_seconds)
        lines = self._ask(f"time {case.collective} {case.size} {count} {first_root} {settings}")
        if lines and lines[0].startswith("refused "):
            raise Refused(f"{settings!r} was {' '.join(lines)}")
        fields = [line.removeprefix("call ").split("\t") for line in lines if line.startswith("call ")]
        if len(fields) != count:
            raise Failure(f"{count} calls with {settings!r} gave this answer: {lines}")
        return [Call(float(seconds), algorithms) for seconds, *algorithms in fields]

    def times(self, case: Case, settings: str, count: int, first_root: int = 0) -> list[float]:
        calls = self.calls(case, settings, count, first_root)
        for call in calls:
            if len(set(call.algorithms)) != 1:
                raise Failure(f"with {settings!r}, the ranks ran {', '.join(call.algorithms)}")
        return [call.seconds for call in calls]

    def warm(self, case: Case, settings: str) -> None:
        """Opens every connection and lets TCP learn its rate."""
        self.times(Case(case.hosts, case.layout, "alltoall", 128 * KIB), settings, 4)

    def report(self) -> Record:
        """Rank 0's, on the job's only communicator."""
        communicator: Record = json.loads("\n".join(self._ask("report")))["communicators"][0]
        return communicator

    def tuning(self, case: Case, tuner: str, reorders: bool = False) -> Record:
        """The report's entry for these calls. Only an allreduce has two: with and without `reorders`."""
        keeps_order = (
            case.collective == "allreduce" and case.hosts > 2 and not reorders and "star" not in tuner
        )
        for entry in self.report()["collectives"]:
            ours = (entry["operation"], entry["tuner"], entry["keeps_order"]) == (
                case.collective,
                tuner,
                keeps_order,
            )
            if ours and entry["smallest"] <= case.exact_bytes <= entry["largest"]:
                return dict(entry)
        raise Failure(f"the report has no entry for {case.collective} of {case.exact_bytes} B under {tuner}")


@contextmanager
def controlled_job(start: Callable[[str], Processes]) -> Iterator[Ranks]:
    """`start` gets the path of the file that the ranks share."""
    processes: Processes = []
    try:
        with tempfile.NamedTemporaryFile(prefix="tutti-shared-state-") as shared_file:
            processes = start(shared_file.name)
            ranks = Ranks(processes)
        yield ranks
        try:
            processes[0].communicate(timeout=60)
            statuses = [process.wait(timeout=60) for process in processes]
        except subprocess.TimeoutExpired as error:
            raise Failure("the job did not end") from error
        if any(statuses):
            raise Failure(f"the job ended with the statuses {statuses}")
    finally:
        for process in processes:
            process.kill()
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                with suppress(BrokenPipeError):
                    pipe.close()


@contextmanager
def tutti_job(network: Network, build: Path, case: Case, ranks_per_host: int = 1) -> Iterator[Ranks]:
    """A fresh job with warm connections, whose tuner has seen nothing."""
    program = str(build / "bin" / "bench_network")
    # As on a cluster's private network, where the peers do not encrypt either. Schedules are
    # measured by the bytes that they move, so none may be saved.
    variables = {"TUTTI_ENCRYPT": "off", "TUTTI_COMPRESS": "off"}
    with controlled_job(
        lambda shared_file: Job(network, [program, shared_file], ranks_per_host, variables, True).ranks
    ) as ranks:
        ranks.warm(case, "tuner=off")
        yield ranks
