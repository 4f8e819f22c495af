"""Unchanged MPI programs give the right answers through `tutti mpi`, and the report shows who served them."""

import collections
import json
import re
import tempfile
import unittest
from pathlib import Path

import catalogue
from catalogue import mpis

TUTTI_MPI = (mpis.TUTTI, "mpi")
MOVERS = {"broadcast", "allgather", "allgatherv", "alltoall", "alltoallv"}
MOVERS |= {"gather", "gatherv", "scatter", "scatterv"}
BENCHMARKED = MOVERS | {"allreduce", "reduce", "reduce_scatter", "reduce_scatterv", "barrier"}
EVERY_COLLECTIVE = BENCHMARKED | {"scan", "exscan"}
# The tuner may hand any call back to the MPI. Without it, tutti's own algorithms must serve.
TUNERS = ("off", "auto")
full_only = unittest.skipUnless(mpis.FULL, "it runs with FULL_TESTS=1")


def ranks_for(mpi):
    """MPICH only spins, so it must not outnumber the cores."""
    return 2 if mpi is mpis.MPICH else 3


def calls_in(report):
    """By operation: the calls that tutti took over, and those of the sizes that its own algorithms run."""
    taken, served = collections.Counter(), collections.Counter()
    for communicator in report["communicators"]:
        for size_class in communicator["collectives"]:
            taken[size_class["operation"]] += size_class["calls"]
            if size_class["algorithm"] != "direct":
                served[size_class["operation"]] += size_class["calls"]
    return taken, served


class ProgramTest(unittest.TestCase):
    def run_job(self, program, ranks, **options):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        job = program.run(self.folder, ranks, **options)
        self.assertEqual(job.returncode, 0, f"{job.args}\n{job.stdout[-3000:]}\n{job.stderr[-3000:]}")
        return job

    def run_through_tutti(self, program, ranks, operations, tuner, before=TUTTI_MPI):
        settings = {"TUTTI_REPORT_FILE": "report.json", "TUTTI_TUNER": tuner}
        job = self.run_job(program, ranks, before=before, settings=settings)
        self.assertNotRegex(job.stderr, r"(?m)^tutti\b")
        report = json.loads((self.folder / "report.json").read_text())
        taken, served = calls_in(report)
        account = f"taken {taken}, served {served}, passed on {report['passed_on']}"
        self.assertEqual(operations - set(served if tuner == "off" else taken), set(), account)
        self.assertTrue(served, account)
        return job

    def assert_every_rank(self, pattern, job, ranks):
        self.assertCountEqual(map(int, re.findall(pattern, job.stdout)), range(ranks), job.stdout)


class Imb(ProgramTest):
    """Intel ships no build that checks results, so a preload compares each call with the MPI's own."""

    @staticmethod
    def checked_by_preload(*libraries):
        paths = ":".join(str(catalogue.preload_for_imb(name)) for name in ("result_checker", *libraries))
        return ["sh", "-c", 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"', paths]

    def check(self, mpi, tuners):
        ranks = ranks_for(mpi)
        # A sum of integers is the same in any order.
        options = ["-npmin", 2, "-msglog", "2:20" if mpis.FULL else "2:17", "-red_data_type", "int"]
        options += ["-iter", 8 if mpis.FULL else 3, "-iter_policy", "off"]
        program = catalogue.imb(mpi, *options, *catalogue.IMB_COLLECTIVES)
        for tuner in tuners:
            with self.subTest(tuner=tuner):
                job = self.run_through_tutti(
                    program, ranks, BENCHMARKED, tuner, [*TUTTI_MPI, *self.checked_by_preload()]
                )
                compared = set(re.findall(r"result checker: compared MPI_(\w+)", job.stderr))
                self.assertEqual(compared, set(catalogue.IMB_COLLECTIVES) - {"Barrier"})
                self.assertIn("All processes entering MPI_Finalize", job.stdout)

    def test_on_intel_mpi(self):
        self.check(mpis.INTEL_MPI, TUNERS)

    def test_on_mpich(self):
        self.check(mpis.MPICH, TUNERS if mpis.FULL else ["off"])

    def test_the_result_checker_finds_one_wrong_element(self):
        program = catalogue.imb(mpis.INTEL_MPI, "-msglog", "11:13", "-iter", 2, "Allreduce")
        with tempfile.TemporaryDirectory() as folder:
            job = program.run(folder, 2, before=self.checked_by_preload("fault_injector"))
        self.assertNotEqual(job.returncode, 0)
        self.assertIn("result checker: MPI_Allreduce of 4096 bytes is wrong", job.stderr)


class Hpcc(ProgramTest):
    def check(self, ranks, tuner):
        operations = {"allreduce", "reduce", "broadcast", "alltoall", "gather", "barrier"}
        self.run_through_tutti(catalogue.hpcc(ranks, 256), ranks, operations, tuner)
        output = (self.folder / "hpccoutf.txt").read_text()
        summary = dict(re.findall(r"^(\w+)=(.*)$", output, re.MULTILINE))
        self.assertEqual(summary["Success"], "1")
        self.assertEqual(summary["CommWorldProcs"], str(ranks))
        self.assertEqual(summary["MPIRandomAccess_Errors"], "0")
        self.assertEqual(summary["MPIRandomAccess_LCG_Errors"], "0")
        self.assertLess(abs(float(summary["MPIFFT_maxErr"])), 1e-12)
        self.assertLess(float(summary["PTRANS_residual"]), 16)
        self.assertRegex(output, r"\|\|Ax-b\|\|.* PASSED")
        self.assertNotIn("FAILED", output)

    def test_its_own_verification_passes(self):
        self.check(2, "off")

    @full_only
    def test_on_a_square_grid_with_the_tuner(self):
        self.check(4, "auto")


class Lammps(ProgramTest):
    @staticmethod
    def thermo(job):
        """The numbers that it prints as the run goes, less the time taken."""
        table = re.search(r"^Per MPI rank memory.*?\n(.*?)^Loop time", job.stdout, re.DOTALL | re.MULTILINE)[
            1
        ]
        return [float(word) for word in re.sub(r"CPU = +\S+", "", table).split() if word[-1].isdigit()]

    def check(self, example, ranks):
        program = catalogue.lammps(example)
        expected = self.thermo(self.run_job(program, ranks))
        self.assertGreater(len(expected), 30)
        for tuner in TUNERS:
            with self.subTest(tuner=tuner):
                got = self.thermo(self.run_through_tutti(program, ranks, {"allreduce", "broadcast"}, tuner))
                # Sums in another order may change the last digit printed.
                for ours, theirs in zip(got, expected, strict=True):
                    self.assertAlmostEqual(ours, theirs, delta=2e-4 if example == "peptide" else 2e-7)

    def test_melt(self):
        self.check("melt", 3)

    @full_only
    def test_peptide(self):
        self.check("peptide", 4)


class Mpi4py(ProgramTest):
    def test_on_each_mpi(self):
        vendors = ("Open MPI", "MPICH", "Intel MPI", "Open MPI")
        for mpi, vendor in zip(mpis.ALL, vendors, strict=True):
            for tuner in TUNERS if mpis.FULL else ["off"]:
                with self.subTest(mpi=mpi.name, tuner=tuner):
                    ranks, program = ranks_for(mpi), catalogue.mpi4py(mpi, 20 if tuner == "auto" else 1)
                    job = self.run_through_tutti(program, ranks, EVERY_COLLECTIVE, tuner)
                    self.assert_every_rank(rf"rank (\d+) passed on {vendor}", job, ranks)


class Fortran(ProgramTest):
    def check(self, mpi, *bindings):
        ranks = ranks_for(mpi)
        for binding in bindings:
            program = catalogue.fortran(mpi, binding)
            for tuner, arguments in ("off", ["init", 1]), ("auto", ["threads", 20 if mpis.FULL else 1]):
                with self.subTest(binding=binding, tuner=tuner):
                    job = self.run_through_tutti(program.given(*arguments), ranks, EVERY_COLLECTIVE, tuner)
                    self.assert_every_rank(r"rank (\d+) passed [1-9]\d* checks", job, ranks)

    def test_on_open_mpi(self):
        self.check(mpis.OPEN_MPI, *catalogue.BINDINGS)

    def test_on_mpich(self):
        self.check(mpis.MPICH, "mpif.h")

    @full_only
    def test_modules_on_mpich(self):
        self.check(mpis.MPICH, "use mpi", "mpi_f08")

    @full_only
    def test_on_intel_mpi(self):
        """Intel ships mpi_f08 only for its own compiler."""
        self.check(mpis.INTEL_MPI, "mpif.h", "use mpi")

    @full_only
    def test_on_debian_open_mpi(self):
        self.check(mpis.DEBIAN_OPEN_MPI, *catalogue.BINDINGS)


@full_only
class Horovod(ProgramTest):
    def check(self, framework):
        program = catalogue.horovod(framework, 20)
        for tuner in TUNERS:
            with self.subTest(tuner=tuner):
                job = self.run_through_tutti(
                    program, 2, {"allreduce", "allgatherv", "broadcast", "alltoallv"}, tuner
                )
                self.assert_every_rank(r"rank (\d+) passed", job, 2)

    def test_pytorch(self):
        self.check("torch")

    def test_tensorflow(self):
        self.check("tensorflow")


if __name__ == "__main__":
    unittest.main()
