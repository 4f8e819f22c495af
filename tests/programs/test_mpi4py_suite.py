"""mpi4py's whole test suite gives the same verdicts with the preload as without."""

import json
import tempfile
import unittest
from pathlib import Path

import catalogue
from catalogue import mpis

RANKS = 2
# Some of its tests listen on the host's name, so each job gets a network with nothing but loopback.
ISOLATED = ("unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


@unittest.skipUnless(mpis.FULL, "it runs with FULL_TESTS=1")
class Suite(unittest.TestCase):
    def verdicts(self, tests, program, module, before):
        """The exit status and each rank's verdicts; the calls that tutti took; and what was printed."""
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "report.json")
            launcher, environment = program.mpi.launcher(RANKS)
            environment |= {**program.environment, "OMP_NUM_THREADS": "1", "TUTTI_REPORT_FILE": str(report)}
            command = [*ISOLATED, *launcher, *before, *program.command, folder, module]
            job = mpis.run(command, environment, timeout=600, cwd=tests)
            ranks = [path.read_text().splitlines() for path in sorted(Path(folder).glob("[0-9]"))]
            sections = json.loads(report.read_text())["communicators"] if report.exists() else []
        taken = sum(size_class["calls"] for section in sections for size_class in section["collectives"])
        return (job.returncode, ranks), taken, job.stderr[-3000:]

    def check(self, mpi):
        if (probe := mpis.run([*ISOLATED, "true"])).returncode != 0:
            self.skipTest(f"it needs a network namespace: {probe.stderr}")
        tests, program = catalogue.mpi4py_suite(mpi)
        ran = taken = 0
        for module in sorted(path.stem for path in tests.glob("test_*.py")):
            with self.subTest(module=module):
                alone, _, _ = self.verdicts(tests, program, module, [])
                preloaded, calls, printed = self.verdicts(tests, program, module, [mpis.TUTTI, "mpi"])
                self.assertEqual(preloaded, alone, printed)
                ran += sum(int(lines[0].split()[0]) for lines in alone[1][:1])
                taken += calls
        print(f"{mpi.name}: {ran} tests gave the same verdicts, and tutti took {taken} calls")
        self.assertGreater(ran, 1500)
        self.assertGreater(taken, 10_000)

    def test_on_open_mpi(self):
        self.check(mpis.OPEN_MPI)

    def test_on_mpich(self):
        self.check(mpis.MPICH)


if __name__ == "__main__":
    unittest.main()
