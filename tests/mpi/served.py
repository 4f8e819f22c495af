"""Runs the programs of this folder through the preload, and reads tutti's report."""

import json
import tempfile
import unittest
from pathlib import Path

import mpis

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
