"""The operation tests, over the transport mpi. Each process of an MPI job runs them all, as one rank."""

import unittest

import mpis
from served import for_each_mpi

# The others make jobs of their own, or share memory between the ranks behind tutti's back.
SUITES = "Collectives.*:Floats.*:PointToPoint.*:Requests.*"
LEFT_OUT = "Collectives.BarrierHoldsEveryRankUntilTheLastArrives"


class Operations:
    def test_they_pass(self):
        ranks = 2 if self.mpi is mpis.MPICH else 5 if mpis.FULL else 3
        program = (
            mpis.BUILD / "bin" / "test_operations",
            "--gtest_brief=1",
            f"--gtest_filter={SUITES}-{LEFT_OUT}",
        )
        job = self.mpi.run(ranks, *program, settings={"OVER_MPI": "1"}, timeout=1200)
        self.assertEqual(job.returncode, 0, job.stdout + job.stderr)
        self.assertRegex(job.stdout, r"PASSED +\] [1-9]\d+ tests")


for_each_mpi(Operations, globals())

if __name__ == "__main__":
    unittest.main()
