"""Each call ends as it does without the preload: the same errors and bytes on each rank, and no hang."""

import subprocess
import sys
import unittest

import mpis
from served import HERE, Case, for_each_mpi

sys.path.insert(0, str(mpis.ROOT / "bench" / "network"))

from mpirun import mpirun
from testnet import Network, Unavailable

TIMEOUT = 120


class Compared:
    def launch(self, ranks, *words):
        return self.mpi.run(ranks, *words, timeout=TIMEOUT)

    def transcripts(self, name, ranks, options, words):
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        job = self.launch(ranks, *options, *words(folder))
        return job, [path.read_text().splitlines() for path in sorted(folder.iterdir())]

    def compare(self, ranks, *scenarios, options=(), **settings):
        """Returns the job with the preload."""
        program = self.mpi.compile(HERE / "outcomes" / "outcomes.cpp")
        alone, expected = self.transcripts("alone", ranks, options, lambda at: [program, at, *scenarios])
        self.assertEqual((alone.returncode, len(expected)), (0, ranks), alone.stderr)
        self.assertTrue(expected[0])
        job, got = self.transcripts(
            "preloaded",
            ranks,
            options,
            lambda at: self.words("outcomes/outcomes", at, *scenarios, **settings),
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
        return {size_class["operation"] for size_class in self.size_classes()}


class OnEveryMpi(Compared):
    def test_bad_arguments(self):
        job = self.compare(
            self.ranks, "bad_on_all_ranks", "bad_calls_in_a_row", "refused_every_time", "too_little_room"
        )
        self.assertNotIn("tutti", job.stderr)

    def test_a_call_that_only_its_receiver_gets_wrong(self):
        if self.mpi is mpis.INTEL_MPI:
            self.skipTest("Intel MPI itself hangs after such a call")
        job = self.compare(self.ranks, "bad_on_some_ranks")
        self.assertNotIn("tutti", job.stderr)

    def test_the_mpis_own_preparations_wait_where_they_did(self):
        if self.mpi is not mpis.MPICH:
            self.skipTest("on one host, only MPICH is known to make any")
        self.compare(2, "steady_broadcasts", tuner="star")
        tried = [
            one
            for size_class in self.size_classes()
            if size_class["operation"] == "broadcast"
            for one in size_class["candidates"]
        ]
        self.assertGreater(sum(one["calls"] for one in tried if one["algorithm"] == "direct"), 5)

    def test_a_receive_count_may_be_an_upper_bound(self):
        job = self.compare(2, "upper_bounds")
        self.assertRegex(job.stderr, r"\Atutti warning .*MPI_Gather on rank 0 had room for 400 bytes.*\n\Z")
        self.assertLessEqual({"gather", "gatherv", "scatter", "scatterv"}, self.taken())

    def test_it_writes_and_frees_only_what_the_mpi_does(self):
        scenarios = ["read_only_inputs", "lone_truth_values", "predefined_types"]
        # Intel MPI itself writes behind the result.
        scenarios += [] if self.mpi is mpis.INTEL_MPI else ["tails_in_place"]
        self.compare(self.ranks, *scenarios, tuner="off")
        self.assertLessEqual({"broadcast", "reduce_scatter", "reduce_scatterv"}, self.taken())


for_each_mpi(OnEveryMpi, globals(), sample=[mpis.OPEN_MPI, mpis.MPICH])


class OnOpenMpi(Compared, Case):
    """Of the MPIs here it waits least, and alone has fault tolerance."""

    ROOTED = frozenset({"broadcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "scan", "exscan"})

    def test_first_calls_and_empty_blocks_add_no_wait(self):
        self.compare(3, "first_calls", "empty_blocks")
        self.assertLessEqual(self.ROOTED | {"alltoallv"}, self.taken())

    def test_another_librarys_algorithms_add_no_wait(self):
        self.variables = ("CCL_BCAST=ring", "CCL_REDUCE=rabenseifner")
        self.compare(3, "first_calls")
        passed = {call for call, reason in self.passed_on() if "another library" in reason}
        self.assertEqual(passed, {"MPI_Bcast", "MPI_Reduce"})

    def test_an_alltoallv_may_have_far_more_room_than_data(self):
        self.compare(3, "roomy_alltoallv")
        self.assertIn("alltoallv", self.taken())

    def test_small_calls_run_far_ahead_of_a_late_rank(self):
        self.compare(3, "long_runs")
        self.assertEqual(self.ROOTED, self.taken())

    def test_the_tuner_adds_no_wait_and_still_learns(self):
        self.compare(3, "steady_calls", tuner="star", tuner_trials=2)
        tried = [
            one
            for size_class in self.size_classes()
            if size_class["operation"] == "broadcast"
            for one in size_class["candidates"]
        ]
        self.assertGreater(sum(one["calls"] for one in tried if one["algorithm"] == "direct"), 0)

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


class BetweenHosts(Compared, Case):
    """Two hosts of two ranks."""

    # In a mount namespace of the rank's own. $0 is a pattern of the hosts that get a device.
    WITH_DEVICE = """mount -t tmpfs none /sys/class || exit
        case $(hostname) in $0) mkdir -p /sys/class/infiniband/mlx5_0; esac
        exec "$@" """

    def setUp(self):
        super().setUp()
        self.mpi.install()
        try:
            self.network = self.enterContext(Network(2, rate=2_000_000_000))
        except Unavailable as why:
            self.skipTest(str(why))

    def launch(self, ranks, *words):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with mpirun(self.mpi.peer, self.network, list(map(str, words)), ranks // 2, **pipes) as job:
            out, err = job.communicate(timeout=TIMEOUT)
        return subprocess.CompletedProcess(words, job.returncode, out, err)

    def test_small_calls_add_no_wait(self):
        self.compare(4, "steady_broadcasts", "long_run_on_a_host", "empty_blocks")
        self.assertCountEqual(
            [
                size_class["calls"]
                for size_class in self.size_classes()
                if size_class["operation"] == "broadcast"
            ],
            [1, 2000],
        )

    def test_float_sums_are_the_mpis_only_if_every_host_has_an_rdma_device(self):
        for hosts, is_direct in ("host?", True), ("host0", False):
            with self.subTest(hosts=hosts):
                self.compare(
                    4, "sums_repeat", options=["unshare", "--mount", "sh", "-c", self.WITH_DEVICE, hosts]
                )
                sums = [
                    size_class["algorithm"]
                    for size_class in self.size_classes()
                    if size_class["operation"] == "allreduce"
                ]
                self.assertEqual({algorithm == "direct" for algorithm in sums}, {is_direct})


if __name__ == "__main__":
    unittest.main()
