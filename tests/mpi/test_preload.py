"""The preload in corners, and native programs over MPI."""

import os
import subprocess
import unittest

import mpis
from served import HERE, Case, for_each_mpi

PRELOAD = mpis.BUILD / "lib" / "libtutti_mpi.so"


class OnEveryMpi:
    def test_corners(self):
        corners = "absolute_addresses reused_handles large_counts other_calls forking calls_while_freeing"
        job = self.serve(
            3, "scenarios", *corners.split(), "calls_in_finalize", "overlapping_buffers", tuner="off"
        )
        self.assertNotIn("tutti", job.stderr)
        passed = self.passed_on()
        self.assertEqual(passed["MPI_Allreduce", "it is on an inter-communicator"], 1)
        self.assertNotIn("MPI_Iallreduce", [call for call, _ in passed])
        self.assertEqual(
            sum(
                size_class["calls"]
                for size_class in self.size_classes()
                if size_class["operation"] == "broadcast"
            ),
            6,
        )

    def test_invalid_arguments_get_the_errors_of_the_mpi(self):
        if self.mpi is mpis.MPICH:
            self.skipTest("MPICH 5 does not check all of these")
        self.serve(2, "scenarios", "invalid_arguments")
        self.assertEqual(self.passed_on()["MPI_Bcast", "an argument is invalid, which MPI reports"], 3)

    def test_a_mismatch_reaches_the_error_handler_and_spares_other_communicators(self):
        job = self.serve(2, "scenarios", "mismatch")
        self.assertRegex(job.stderr, r"tutti error .*MPI_Allreduce on rank 0: .*8 x float32")

    def test_a_rank_that_exits_is_left_for_the_launcher_to_report(self):
        job = self.attempt(2, "scenarios", "sum", "exit")
        self.assertNotEqual(job.returncode, 0)
        self.assertNotRegex(job.stderr, "Abort|MPI_ERRORS_ARE_FATAL")

    def test_threads_do_not_wait_for_each_others_sends(self):
        self.serve(3, "scenarios", "crossing_threads", transport="mpi", timeout="20s")

    def test_mpi_keeps_moving_in_a_barrier_and_a_broadcast_goes_by_bytes(self):
        scenarios = ("messages_beneath_a_barrier", "broadcast_in_other_units")
        self.serve(2, "scenarios", *scenarios, tuner="off", timeout="20s")
        calls = {size_class["operation"]: size_class["calls"] for size_class in self.size_classes()}
        self.assertEqual(calls, {"barrier": 2, "broadcast": 1})

    def test_freed_communicators_are_reused(self):
        self.serve(2, "scenarios", "many_communicators")
        report = self.report()
        self.assertLess(len(report["communicators"]) + report["left_out"], 200)  # of 970

    def test_open_mpis_parameters_arrive_from_its_options_and_files(self):
        if self.mpi not in (mpis.OPEN_MPI, mpis.DEBIAN_OPEN_MPI):
            self.skipTest("only Open MPI has them")
        gate, name = "coll_tuned_use_dynamic_rules", "coll_tuned_allreduce_algorithm"
        (self.folder / ".openmpi").mkdir()
        (self.folder / "tune").write_text(f"--mca {name} 2\n")
        for line, options, algorithm in (
            (f"{name} = basic_linear", [], "linear"),
            ("", ["--tune", self.folder / "tune"], "nonoverlapping"),
            (f"{name} = basic_linear", ["--mca", name, 3], "recursive_doubling"),
        ):
            (self.folder / ".openmpi" / "mca-params.conf").write_text(f"{gate} = 1\n{line}\n")
            words = self.words("scenarios", "sum")
            job = self.mpi.run(2, *options, *words, settings={"HOME": str(self.folder)})
            self.assertEqual(job.returncode, 0, job.stderr)
            self.assertEqual([size_class["algorithm"] for size_class in self.size_classes()], [algorithm])

    def test_native_programs(self):
        program = self.mpi.compile(HERE / "native.cpp", "-ltutti")
        for level, transport in (
            ("single", "auto"),
            ("single", "mpi"),
            ("multiple", "mpi"),
            ("single", "tcp"),
        ):
            with self.subTest(level=level, transport=transport):
                job = self.mpi.run(3, program, level, settings={"TUTTI_TRANSPORT": transport})
                self.assertEqual((job.returncode, job.stdout), (0, "hosts: 1\n"), job.stderr)
                self.assertNotIn("tutti", job.stderr)

    def test_between_hosts_it_goes_over_the_mpi(self):
        # tutti's own TCP would fail on this interface.
        self.serve_on_two_hosts(2, "differential", 7, 150, 1, "plain", interface="nowhere")
        self.assertEqual(self.report()["communicators"][0]["hosts"], 2)

    def test_between_hosts_the_mpi_keeps_every_size_that_tutti_would_run_as_linear(self):
        self.serve_on_two_hosts(1, "scenarios", "roots_at_64_kib_and_above")
        reason = "between hosts, tutti's algorithms could make a rank wait that MPI lets go"
        self.assertEqual(self.passed_on(), {("MPI_Bcast", reason): 1, ("MPI_Reduce", reason): 1})
        calls = {one["operation"]: (one["largest"], one["calls"]) for one in self.size_classes()}
        self.assertEqual(calls, {"broadcast": (1 << 17, 1), "reduce": (1 << 17, 1)})

    @unittest.skipUnless(mpis.FULL, "it takes 8 GiB, so only FULL_TESTS=1 runs it")
    def test_an_element_of_over_two_gibibytes(self):
        self.serve(2, "scenarios", "huge_element")
        self.assertEqual([size_class["largest"] for size_class in self.size_classes()], [1 << 32])


for_each_mpi(OnEveryMpi, globals(), sample=[mpis.OPEN_MPI, mpis.MPICH])


class OnOneMpi(Case):
    def test_the_report_gives_the_gain_whatever_the_programs_rounding_and_traps(self):
        job = self.serve(3, "scenarios", "odd_floats", "steady_calls", report="on")
        size_classes = {size_class["operation"]: size_class for size_class in self.size_classes()}
        for size_class in size_classes.values():
            self.assertEqual((size_class["calls"], size_class["gain"]["over"]), (3000, "direct"))
        # On one host sums must repeat, so there the MPI's own is only timed.
        competes = {
            name: "direct" in [one["algorithm"] for one in size_class["candidates"]]
            for name, size_class in size_classes.items()
        }
        self.assertEqual(competes, {"broadcast": True, "allreduce": False})
        self.assertRegex(job.stderr, r"gain: without waits for late ranks, 6000 calls take .* with direct")

    def test_the_report_stays_where_the_job_started(self):
        words = self.words("scenarios", "change_folder", "sum", report_file="report.json")
        self.assertEqual(self.mpi.run(2, *words, cwd=self.folder).returncode, 0)
        self.assertEqual(len(self.size_classes()), 1)

    def test_deterministic_keeps_sums_from_direct(self):
        self.serve(2, "scenarios", "steady_calls", deterministic="true")
        size_class = next(
            size_class for size_class in self.size_classes() if size_class["operation"] == "allreduce"
        )
        self.assertNotIn("direct", [one["algorithm"] for one in size_class["candidates"]])
        self.assertGreater(len(size_class["candidates"]), 0)

    def test_direct_can_be_forced_for_some_sizes(self):
        self.serve(2, "scenarios", "sum", "steady_calls", allreduce="direct:1K-max;two_shot:0-8")
        sums = [
            size_class["algorithm"]
            for size_class in self.size_classes()
            if size_class["operation"] == "allreduce"
        ]
        self.assertEqual(sums, ["two_shot", "direct"])

    def test_oneccls_direct_is_the_mpis(self):
        ranges = {"CCL_ALLREDUCE": "direct;ring:0-8"}
        job = self.mpi.run(2, *self.words("scenarios", "sum", "steady_calls"), settings=ranges)
        self.assertEqual(job.returncode, 0, job.stderr)
        sums = [
            size_class["algorithm"]
            for size_class in self.size_classes()
            if size_class["operation"] == "allreduce"
        ]
        self.assertEqual(sums, ["ring", "direct"])

    def test_a_collective_can_be_left_wholly_to_the_mpi(self):
        job = self.serve(2, "scenarios", "short_blocks", gather="direct")
        self.assertEqual((job.stderr, self.passed_on()), ("", {("MPI_Gather", "a setting forces direct"): 1}))

    def test_an_algorithm_that_cannot_serve_leaves_the_call_to_the_mpi(self):
        job = self.serve(3, "scenarios", "sum", "sum", allreduce="quad_directional_ring")
        self.assertEqual(job.stderr.count("tutti warning"), 1, job.stderr)
        self.assertEqual(
            self.passed_on(), {("MPI_Allreduce", "the algorithm that a setting names cannot serve it"): 2}
        )

    def test_a_bad_setting_of_a_library_that_the_program_does_not_use_stops_nothing(self):
        job = self.mpi.run(2, *self.words("scenarios", "sum"), settings={"CCL_ALLREDUCE": "ring:x-y"})
        self.assertEqual((job.returncode, len(self.size_classes())), (0, 1), job.stderr)
        self.assertIn("CCL_ALLREDUCE", job.stderr)

    def test_a_timeout_from_a_file_names_the_late_rank(self):
        (self.folder / "settings").write_text("timeout = 1s\n")
        for transport, state in (
            ("auto", "is late: it runs"),
            ("mpi", "is late"),
        ):
            job = self.attempt(
                3, "scenarios", "late", settings_file=self.folder / "settings", transport=transport
            )
            self.assertNotEqual(job.returncode, 0)
            self.assertRegex(job.stderr, rf"rank 1 \(.*\) {state}")

    @unittest.skipUnless(mpis.FULL, "it waits for a minute, so only FULL_TESTS=1 runs it")
    def test_a_long_stall_is_named_and_survived(self):
        self.assertRegex(self.serve(3, "scenarios", "very_late").stderr, r"rank 1 \(.*\) is late")

    def test_a_bad_setting_on_one_rank_stops_all_with_its_name(self):
        job = self.mpi.run(
            1, *self.words("scenarios", "sum"), ":", "-n", 1, *self.words("scenarios", "sum", tunner="off")
        )
        self.assertNotEqual(job.returncode, 0)
        self.assertRegex(job.stderr, "rank 1 cannot start: .*TUTTI_TUNNER.*TUTTI_TUNER")

    def test_an_mpi_that_takes_gpu_buffers_keeps_its_calls(self):
        aware = {"MPICH_GPU_SUPPORT_ENABLED": "1"}
        job = self.mpi.run(2, *self.words("scenarios", "sum"), settings=aware)
        self.assertIn("TUTTI_MPI_HOST_BUFFERS", job.stderr)
        self.assertEqual((job.returncode, self.size_classes()), (0, []))
        job = self.mpi.run(2, *self.words("scenarios", "sum", mpi_host_buffers=1), settings=aware)
        self.assertEqual((job.returncode, job.stderr, len(self.size_classes())), (0, "", 1))

    def test_without_the_library_mpi_keeps_its_calls(self):
        (self.folder / "alone.so").write_bytes(PRELOAD.read_bytes())
        program = self.mpi.compile(HERE / "scenarios.cpp")
        job = self.mpi.run(2, "env", f"LD_PRELOAD={self.folder / 'alone.so'}", program, "sum")
        self.assertEqual(job.returncode, 0)
        self.assertIn("tutti cannot be loaded", job.stderr)

    def test_a_program_without_mpi_can_go_over_it(self):
        for mpi in mpis.ALL:
            with self.subTest(mpi=mpi.name):
                bench = (mpis.TUTTI, "bench", "allreduce", "--sizes", "1M")
                job = mpi.run(2, *bench, settings={"TUTTI_TRANSPORT": "mpi"})
                self.assertEqual(job.returncode, 0, job.stderr)
                self.assertIn("2 ranks", job.stdout)

    def test_a_job_that_mpi_did_not_start_is_told_so(self):
        self.mpi.install()
        environment = {**os.environ, "TUTTI_TRANSPORT": "mpi", "TUTTI_MPI_LIBRARY": str(self.mpi.library)}
        job = mpis.run([mpis.TUTTI, "bench", "barrier", "-n", 2], environment)
        self.assertIn("finds no others", job.stderr)
        job = mpis.run(
            [mpis.TUTTI, "bench", "barrier", "-n", 2], {**environment, "TUTTI_MPI_LIBRARY": "libm.so.6"}
        )
        self.assertIn("libm.so.6 is no MPI", job.stderr)


class WithoutMpi(unittest.TestCase):
    def test_a_process_that_never_starts_mpi_gets_nothing_else(self):
        def state(environment):
            text = mpis.run(["cat", "/proc/self/maps", "/proc/self/status"], environment).stdout
            return {os.path.basename(word) for word in text.split() if ".so" in word}, "Threads:\t1\n" in text

        plain, _ = state({})
        for name in ("libtutti_openmpi.so", "libtutti_mpich.so"):
            environment = {"LD_PRELOAD": str(PRELOAD.with_name(name)), "TUTTI_NONSENSE": "1"}
            self.assertEqual(state(environment), (plain | {PRELOAD.name}, True))

    def test_it_exports_only_the_functions_of_mpi(self):
        table = subprocess.check_output(["nm", "--dynamic", "--defined-only", PRELOAD], text=True)
        names = {line.split()[-1] for line in table.splitlines()}
        self.assertIn("MPI_Allreduce", names)
        self.assertEqual(
            {name for name in names if not name.startswith(("MPI_", "PMPI_"))}, {"tutti_mpi_module_join"}
        )


if __name__ == "__main__":
    unittest.main()
