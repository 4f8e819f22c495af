"""Each call ends as it does without the preload: the same error on the same ranks, the same bytes, no hang."""

import unittest

import mpis
from served import HERE, Case, for_each_mpi

TIMEOUT = 120


class Compared:
    def transcripts(self, name, ranks, options, words):
        folder = self.folder / name
        folder.mkdir()
        job = self.mpi.run(ranks, *options, *words(folder), timeout=TIMEOUT)
        return job, [path.read_text().splitlines() for path in sorted(folder.iterdir())]

    def compare(self, ranks, *scenarios, options=(), **settings):
        """Returns the job with the preload."""
        program = self.mpi.compile(HERE / "outcomes.cpp")
        alone, expected = self.transcripts("alone", ranks, options, lambda at: [program, at, *scenarios])
        self.assertEqual((alone.returncode, len(expected)), (0, ranks), alone.stderr)
        self.assertTrue(expected[0])
        job, got = self.transcripts(
            "preloaded", ranks, options, lambda at: self.words("outcomes", at, *scenarios, **settings)
        )
        self.assertEqual(job.returncode, 0, job.stderr)
        for ours, theirs in zip(got, expected, strict=True):
            self.assertEqual(ours, theirs, job.stderr)
        return job

    @property
    def ranks(self):
        """MPICH only spins, so it must not outnumber the cores."""
        return 2 if self.mpi is mpis.MPICH else 3

    def taken(self):
        return {cell["operation"] for cell in self.cells()}


class OnEveryMpi(Compared):
    def test_bad_arguments(self):
        job = self.compare(self.ranks, "bad_on_all_ranks", "refused_every_time", "too_little_room")
        self.assertNotIn("tutti", job.stderr)

    def test_a_call_that_only_its_receiver_gets_wrong(self):
        if self.mpi is mpis.INTEL_MPI:
            self.skipTest("Intel MPI itself hangs after such a call")
        job = self.compare(self.ranks, "bad_on_some_ranks")
        self.assertNotIn("tutti", job.stderr)

    def test_a_receive_count_may_be_an_upper_bound(self):
        job = self.compare(2, "upper_bounds")
        self.assertRegex(job.stderr, r"\Atutti warning .*MPI_Gather on rank 0 had room for 400 bytes.*\n\Z")
        self.assertLessEqual({"gather", "gatherv", "scatter", "scatterv"}, self.taken())

    def test_it_writes_and_frees_only_what_the_mpi_does(self):
        scenarios = ("read_only_inputs", "tails_in_place", "lone_truth_values", "predefined_types")
        self.compare(self.ranks, *scenarios, tuner="off")
        self.assertLessEqual({"broadcast", "reduce_scatter", "reduce_scatterv"}, self.taken())


for_each_mpi(OnEveryMpi, globals(), sample=[mpis.OPEN_MPI, mpis.MPICH])


class OnOpenMpi(Compared, Case):
    """Of the MPIs here it waits least, and alone has fault tolerance."""

    ROOTED = frozenset({"broadcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "scan", "exscan"})

    def test_first_calls_and_empty_blocks_add_no_wait(self):
        self.compare(3, "first_calls", "empty_blocks", tuner="off")
        self.assertLessEqual(self.ROOTED | {"alltoallv"}, self.taken())

    def test_small_calls_run_far_ahead_of_a_late_rank(self):
        self.compare(3, "long_runs", tuner="off")
        self.assertEqual(self.ROOTED, self.taken())

    def test_sums_repeat_however_the_communicator_was_made(self):
        self.compare(5, "sums_repeat")
        reasons = [reason for call, reason in self.passed_on() if call == "MPI_Reduce"]
        self.assertEqual(len(reasons), 2, reasons)
        self.assertIn("reduce", self.taken())

    def test_deterministic_sums_are_never_the_mpis(self):
        self.compare(3, "sums_repeat", deterministic="true")
        self.assertEqual(self.passed_on(), {})

    def test_a_revoked_communicator(self):
        self.compare(3, "revoked")
        self.assertEqual(self.passed_on()["MPI_Barrier", "the communicator has been revoked"], 1)

    def test_revocation_and_death_with_fault_tolerance(self):
        job = self.compare(3, "revoked_meanwhile", "death", options=["--with-ft", "ulfm"])
        self.assertEqual(job.stderr.count("runs with fault tolerance, so it keeps every call"), 1)


if __name__ == "__main__":
    unittest.main()
