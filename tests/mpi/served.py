"""Runs the programs of this folder through the preload, and reads tutti's report."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import mpis

sys.path.insert(0, str(mpis.ROOT / "bench" / "network"))

from mpirun import mpirun
from testnet import Network, Unavailable

HERE = Path(__file__).resolve().parent


class Case(unittest.TestCase):
    mpi = mpis.OPEN_MPI
    variables = ()  # for the MPI

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def words(self, program, *arguments, **settings):
        """What follows the launcher's options. The settings are tutti's."""
        settings = {"report_file": self.folder / "report.json", **settings}
        variables = [f"TUTTI_{name.upper()}={value}" for name, value in settings.items()]
        preload = f"LD_PRELOAD={mpis.BUILD / 'lib' / self.mpi.preload}"
        return [
            "env",
            preload,
            *self.variables,
            *variables,
            self.mpi.compile(HERE / f"{program}.cpp"),
            *arguments,
        ]

    def attempt(self, ranks, *words, **settings):
        return self.mpi.run(ranks, *self.words(*words, **settings), timeout=600 if mpis.FULL else 120)

    def serve(self, ranks, *words, **settings):
        job = self.attempt(ranks, *words, **settings)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        return job

    def serve_on_two_hosts(self, ranks_per_host, *words, **settings):
        if not self.mpi.peer:
            self.skipTest("the test network starts only conda-forge's MPIs")
        try:
            network = Network(2, rate=2_000_000_000)
        except Unavailable as why:
            self.skipTest(str(why))
        command = list(map(str, self.words(*words, **settings)))
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with network, mpirun(self.mpi.peer, network, command, ranks_per_host, **pipes) as job:
            output = job.communicate(timeout=120)[0]
        self.assertEqual(job.returncode, 0, output)

    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    def size_classes(self):
        return [one for section in self.report()["communicators"] for one in section["collectives"]]

    def passed_on(self):
        return {(one["call"], one["reason"]): one["calls"] for one in self.report()["passed_on"]}


def for_each_mpi(tests, names, sample, every=mpis.ALL):
    """Adds to `names` a test case of `tests` for each MPI; outside a full run, for those of the sample."""
    for mpi in every if mpis.FULL else sample:
        name = f"{tests.__name__}_{mpi.label}"
        names[name] = type(name, (tests, Case), {"mpi": mpi, "__module__": names["__name__"]})
