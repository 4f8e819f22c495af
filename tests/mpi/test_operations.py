"""The operation tests, over the transport mpi. Each process of an MPI job runs them all, as one rank."""

import unittest

import mpis
from served import for_each_mpi

# The others make jobs of their own, or share memory between the ranks behind tutti's back.
SUITES = "Collectives.*:Floats.*:PointToPoint.*:Requests.*:Communicators.*"
LEFT_OUT = "*.BarrierHolds*:Requests.AdvanceWhile*:Requests.AreUnfinished*"


class Operations:
    def test_they_pass(self):
        ranks = 2 if self.mpi is mpis.MPICH else 9 if mpis.FULL and self.mpi is mpis.OPEN_MPI else 4
        program = (
            mpis.BUILD / "bin" / "test_operations",
            "--gtest_brief=1",
            "--gtest_color=no",
            "--gtest_break_on_failure",
            f"--gtest_filter={SUITES}-{LEFT_OUT}",
        )
        job = self.mpi.run(ranks, *program, settings={"OVER_MPI": "1"}, timeout=1200)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertRegex(job.stdout, r"PASSED +\] [1-9]\d+ tests")


for_each_mpi(Operations, globals(), sample=[mpis.OPEN_MPI])

if __name__ == "__main__":
    unittest.main()
