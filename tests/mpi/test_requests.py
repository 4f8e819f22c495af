"""Requests, operators, neighbours, sessions and the standard binary interface, through the preload."""

import unittest

import mpis
from served import Case, for_each_mpi

EVERY_MPI = (*mpis.ALL, mpis.MPICH_ABI, mpis.INTEL_MPI_ABI)


class Requests:
    @property
    def ranks(self):
        # MPICH only spins, so it crawls when ranks outnumber cores.
        return 2 if self.mpi.name == "mpich" else 3

    def calls(self):
        return sum(size_class["calls"] for size_class in self.size_classes())

    def test_random_datatypes_and_request_mixes(self):
        for seed in range(1, 6 if mpis.FULL else 2):
            for ranks, level in ((2, "multiple"), (self.ranks + 2 * mpis.FULL, "single")):
                rounds = 10 if self.mpi.name == "mpich" and ranks > 2 else 200 if mpis.FULL else 60
                with self.subTest(seed=seed, ranks=ranks):
                    # The MPIs can hang where ranks use different datatypes, so none may get a call.
                    self.serve(ranks, "mixes", seed * 10 + ranks, rounds, level, tuner="off")
                    self.assertEqual(self.passed_on(), {})
                    self.assertGreater(self.calls(), 2 * rounds)

    def test_they_advance_whatever_the_program_does(self):
        scenarios = (
            "starting_waits_for_nobody advances_in_a_receive advances_while_computing testing_moves_mpi_on"
        )
        job = self.serve(
            self.ranks,
            "requests",
            "single",
            *scenarios.split(),
            "outlives_its_communicator",
            "in_another_order_than_a_blocking_call",
            timeout="60s",
        )
        self.assertNotIn("tutti", job.stderr)
        self.assertEqual(self.passed_on(), {})

    def test_operators_and_datatypes_in_corners(self):
        scenarios = "changes_behind_the_same_arguments operator_on_a_whole_vector minloc_keeps_the_gaps"
        self.serve(
            self.ranks,
            "requests",
            "single",
            *scenarios.split(),
            "halo_in_one_array",
            "deeply_nested_type",
            "later_functions",
        )
        reason = "tutti's own thread may not run the program's operator without MPI_THREAD_MULTIPLE"
        self.assertEqual(
            self.passed_on(),
            {("MPI_Iallreduce", reason): 1, ("MPI_Iallgatherv", "the communicator has one rank"): 1},
        )

    def test_they_mix_with_the_requests_of_a_file(self):
        job = self.mpi.run(2, *self.words("requests", "single", "beside_a_file"), cwd=self.folder)
        self.assertEqual((job.returncode, self.calls()), (0, 2), job.stderr)

    def test_a_mismatch_shows_in_the_status(self):
        job = self.serve(2, "requests", "single", "mismatch_in_waitall")
        self.assertRegex(job.stderr, r"tutti error .*MPI_Iallreduce on rank 0: .*5 x int32")

    def test_sessions(self):
        if self.mpi is mpis.DEBIAN_OPEN_MPI:
            self.skipTest("Open MPI 4.1 has no sessions")
        for way, ranks, calls in (
            ("only", 2, 4),
            ("then_init", 2, 5),
            ("after_init", 2, 3),
            ("some_ranks", 3, 2),
        ):
            with self.subTest(way):
                if way == "then_init" and self.mpi.name == "intelmpi":
                    self.skipTest("Intel MPI refuses MPI_Init after a session")
                job = self.serve(ranks, "sessions", way)
                self.assertEqual((job.stderr, self.calls()), ("", calls))


for_each_mpi(Requests, globals(), sample=[mpis.OPEN_MPI, mpis.MPICH_ABI], every=EVERY_MPI)


class OnOneMpi(Case):
    def test_a_setting_that_cannot_serve_leaves_the_call_to_the_mpi(self):
        for rule in ("direct:1K-max", "quad_directional_ring"):
            self.serve(3, "requests", "single", "sum", allreduce=rule)
            reason = "the algorithm that a setting names cannot serve it"
            self.assertEqual(self.passed_on(), {("MPI_Iallreduce", reason): 1})

    def test_starting_does_not_wait_even_if_oneccl_is_told_to(self):
        words = self.words("requests", "single", "starting_waits_for_nobody", timeout="20s")
        job = self.mpi.run(2, *words, settings={"CCL_OP_SYNC": "1"})
        self.assertEqual(job.returncode, 0, job.stderr)

    def test_between_hosts_they_need_a_thread_that_may_call_mpi(self):
        scenarios = ("advances_in_a_receive", "advances_while_computing")
        self.serve_on_two_hosts(2, "requests", "single", *scenarios, timeout="60s")
        reason = "it must advance over MPI's messages, which tutti's own thread may not send here"
        self.assertEqual(self.passed_on(), {("MPI_Iallreduce", reason): 1})
        self.serve_on_two_hosts(2, "requests", "multiple", *scenarios, timeout="60s")
        self.assertEqual(self.passed_on(), {})


if __name__ == "__main__":
    unittest.main()
