"""Tests of bench/programs/applications.py, and of its timer."""

import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

import catalogue
from catalogue import mpis

sys.path.insert(0, str(mpis.ROOT / "bench" / "programs"))

import applications
from collective_times import read_times
from peers import Failure
from testnet import Network, Unavailable

full_only = unittest.skipUnless(mpis.FULL, "it installs 2 GB of applications, so only FULL_TESTS=1 runs it")
NAMES = [one.name for one in applications.all_applications(catalogue)]
DELAY = 0.2
# In these, rank 1 is late for each collective.
IN_PYTHON = f"""
import time
import numpy as np
from mpi4py import MPI
world, data = MPI.COMM_WORLD, np.zeros(1)
def late():
    time.sleep({DELAY} * world.rank)
    return world
late().Allreduce(MPI.IN_PLACE, data)
late().Iallreduce(MPI.IN_PLACE, data).Wait()
MPI.Request.Waitall([MPI.REQUEST_NULL, late().Ibarrier()])
request = world.Ibcast(data, 0)
(late().Isend(data.copy(), 0) if world.rank else world.Irecv(data.copy(), 1)).Wait()
while not request.Test():
    pass
"""
IN_FORTRAN = f"""
include 'mpif.h'
integer rank, total, request, error
call mpi_init(error)
call mpi_comm_rank(MPI_COMM_WORLD, rank, error)
call late
call mpi_allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
call late
call mpi_ibarrier(MPI_COMM_WORLD, request, error)
call mpi_wait(request, MPI_STATUS_IGNORE, error)
call mpi_finalize(error)
contains
subroutine late
  double precision start
  start = mpi_wtime()
  do while (mpi_wtime() < start + {DELAY} * rank)
  end do
end subroutine
end
"""


class Results(unittest.TestCase):
    def test_a_difference_beyond_the_tolerance_fails(self) -> None:
        energy = applications.Result("energy", r"E = (\S+)", 1e-6)
        self.assertAlmostEqual(energy.compare("E = 0\nE = 2", "E = 0\nE = 2.000001"), 5e-7, 9)
        for output, cause in (
            ("E = 0\nE = 2.00001", "is 2.00001"),
            ("E = 0\nE = nan", "is nan"),
            ("E = 0", "1 times"),
            ("", "printed no energy"),
        ):
            with self.subTest(output), self.assertRaisesRegex(Failure, cause):
                energy.compare("E = 0\nE = 2", output)


@full_only
class Timer(unittest.TestCase):
    def check(self, program: catalogue.Program, waited: set[str], others: set[str]) -> None:
        for start in [], [str(mpis.TUTTI), "mpi"]:
            with self.subTest(start), tempfile.TemporaryDirectory() as folder:
                timer = applications.build_timer(applications.prefix_of(program), mpis.BUILD, bool(start))
                applications.run(program, None, folder, [*start, *applications.in_front(timer)])
                times = {name: one for (name, _), one in read_times(Path(folder), 2).items()}
                self.assertEqual(
                    {name: one.calls for name, one in times.items()}, dict.fromkeys(waited | others, 1)
                )
                self.assertEqual({name for name, one in times.items() if one.with_waits > DELAY / 4}, waited)
                self.assertLess(max(one.least for one in times.values()), DELAY / 4)

    def test_in_python(self) -> None:
        program = catalogue.petsc(0, 0)
        program = replace(program, command=[program.command[0], "-m", "mpi4py", "-c", IN_PYTHON])
        self.check(program, {"MPI_Allreduce", "MPI_Iallreduce", "MPI_Ibarrier"}, {"MPI_Ibcast"})

    def test_in_fortran(self) -> None:
        mpi = mpis.OPEN_MPI
        mpi.install()
        libraries = mpi.library.parent
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "late.f90").write_text(IN_FORTRAN)
            command = [*catalogue.fortran_compiler(mpi, "mpif.h"), "late.f90", libraries / "libmpi_mpifh.so"]
            command += [mpi.library, "-Wl,--allow-shlib-undefined", f"-Wl,-rpath,{libraries}"]
            subprocess.run(command, check=True, cwd=folder)
            program = catalogue.Program(
                mpi, [Path(folder, "a.out")], mpiexec=mpi.peer.prefix / "bin" / "mpiexec"
            )
            self.check(program, {"MPI_Allreduce", "MPI_Ibarrier"}, set())


@full_only
class Command(unittest.TestCase):
    def check(self, *words: str) -> str:
        job = mpis.run(
            [sys.executable, "-B", applications.__file__, "--build", mpis.BUILD, *words], timeout=1100
        )
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        for name in NAMES:
            self.assertRegex(job.stdout, rf"(?m)^\| {name} \| (Open MPI|MPICH) ")
        return job.stdout

    def test_on_two_ranks(self) -> None:
        self.assertIn("| Geometric mean |", self.check("--pairs", "1", "--calls"))

    def test_on_four_hosts(self) -> None:
        try:
            Network(2).close()
        except Unavailable as why:
            self.skipTest(str(why))
        self.check("--hosts", "4")

    def test_it_fails_if_tutti_takes_nothing(self) -> None:
        with self.assertRaisesRegex(Failure, "took over none"):
            applications.run_with_report(catalogue.mpi4py_fft(8, 1), None, [])


if __name__ == "__main__":
    unittest.main()
