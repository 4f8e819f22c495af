"""What every section needs: the build, running a benchmark, and reading what it prints."""

import csv
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from peers import REPOSITORY, Failure

BENCH = REPOSITORY / "bench"
Command = Sequence[str | int | Path]
Variables = Mapping[str, str] | None
LOOPBACK = {"TUTTI_INTERFACE": "lo", "FI_TCP_IFACE": "lo", "GLOO_SOCKET_IFNAME": "lo"}
"""For TCP within a host. On a public address of the host, tutti would encrypt and its peers would not."""


@dataclass(frozen=True)
class Context:
    build: Path
    quick: bool

    @property
    def folder(self) -> Path:
        """For raw results."""
        return self.build / "figures"

    @property
    def pictures(self) -> Path:
        """What a section leaves here goes into the page's images/."""
        return self.folder / "pictures"

    @property
    def tutti(self) -> Path:
        return self.build / "bin" / "tutti"

    @property
    def torch_bin(self) -> Path:
        folder = self.build.parent / "torch-venv" / "bin"
        if not (folder / "tutti").exists():
            raise Failure(f"{folder / 'tutti'} does not exist: `make figures` prepares it")
        return folder

    def runs(self, count: int) -> int:
        return 1 if self.quick else count

    def run(self, command: Command, variables: Variables = None, with_errors: bool = False) -> str:
        """The command's output. Unless that is to include its errors and progress, the user sees those."""
        words = list(map(str, command))
        done = subprocess.run(
            words,
            env={**os.environ, **(variables or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_errors else None,
            text=True,
        )
        if done.returncode != 0:
            last_lines = done.stdout.splitlines()[-10:]
            raise Failure(
                "\n".join([f"{shlex.join(words)} ended with status {done.returncode}", *last_lines])
            )
        return done.stdout

    def script(self, name: str, *words: str | int | Path, with_errors: bool = False) -> str:
        """Runs a Python benchmark of bench/ on this build."""
        return self.run([sys.executable, BENCH / name, "--build", self.build, *words], None, with_errors)

    def program(self, ranks: int, name: str, *words: str) -> str:
        """Runs a program of the build as a job on this host."""
        return self.run([self.tutti, "run", "-n", ranks, self.build / "bin" / name, *words])

    def allreduce_times(
        self, words: Command, variables: Variables = None, before: Command = ()
    ) -> list[float]:
        """The median microseconds of `tutti bench allreduce` at each size."""
        output = self.run([*before, self.tutti, "bench", "allreduce", "--format", "csv", *words], variables)
        return [float(row["median_us"]) for row in csv.DictReader(output.splitlines())]


def on_test_network(*options: str | int | Path) -> Command:
    """The start of a command line."""
    return [sys.executable, REPOSITORY / "scripts" / "testnet", *options, "--"]


def matches(pattern: str, output: str) -> list[tuple[str, ...]]:
    """The groups of each match. No match is an error, so that a changed format cannot empty a table."""
    found = [match.groups() for match in re.finditer(pattern, output, re.MULTILINE)]
    if not found:
        raise Failure(f"the benchmark printed nothing like {pattern!r}:\n{output}")
    return found


def printed_table(output: str) -> str:
    """Of a benchmark that prints Markdown itself."""
    return "\n".join(line for (line,) in matches(r"^(\|.*\|)$", output))
