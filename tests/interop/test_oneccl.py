"""oneCCL's variables. Names, sizes and fallbacks are those of oneCCL 2021.14."""

import ctypes.util
import os
import re
import unittest

from jobs import FULL, TWO_A_HOST, Case

GATHERS = "naive=one_shot ring flat=one_shot multi_bcast topo"
BROADCASTS = "ring=scatter_allgather_ring double_tree naive=linear topo"
NAMES = {
    ("CCL_ALLREDUCE", "allreduce"): "rabenseifner nreduce=two_shot ring ring_rma=ring double_tree "
    "recursive_doubling 2d topo",
    ("CCL_ALLGATHER", "allgather"): GATHERS,
    ("CCL_ALLGATHERV", "allgatherv"): GATHERS,
    ("CCL_ALLTOALL", "alltoall"): "naive=linear scatter=linear topo",
    ("CCL_ALLTOALLV", "alltoallv"): "naive=linear scatter=linear",
    ("CCL_BARRIER", "barrier"): "ring=dissemination",
    ("CCL_BCAST", "broadcast"): BROADCASTS,
    ("CCL_BROADCAST", "broadcast"): BROADCASTS,
    ("CCL_REDUCE", "reduce"): "rabenseifner ring tree=binomial double_tree topo",
    ("CCL_REDUCE_SCATTER", "reduce_scatter"): "naive=one_shot ring topo",
}
"""oneCCL's name, and after = tutti's where that differs."""

MIB = 1 << 20
TWO_RANGES = "direct:0-1048576;rabenseifner:1048577-max"
# From Argonne's guide to oneCCL on Aurora.
AURORA = {
    "CCL_PROCESS_LAUNCHER": "pmix",
    "CCL_ATL_TRANSPORT": "mpi",
    "CCL_KVS_MODE": "mpi",
    "CCL_KVS_USE_MPI_RANKS": 1,
    "CCL_KVS_CONNECTION_TIMEOUT": 600,
    "CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD": 1024,
    "CCL_CONFIGURATION": "cpu_gpu_dpcpp",
    "CCL_CONFIGURATION_PATH": "",
    "CCL_BCAST": "double_tree",
    "CCL_ALLREDUCE": "topo",
    "CCL_ALLREDUCE_SCALEOUT": TWO_RANGES,
    "CCL_OP_SYNC": 1,
    "CCL_ATL_SYNC_COLL": 1,
    "CCL_WORKER_AFFINITY": "42,43,44,45,46,47,94,95,96,97,98,99",
}
CORES = sorted(os.sched_getaffinity(0))


def slice_size(size_class):
    return int(re.search(r"slice_size=(\d+)", size_class["settings"])[1])


class Algorithms(Case):
    def test_each_name_runs(self):
        for (variable, operation), names in NAMES.items():
            for name in names.split():
                with self.subTest(variable=variable, name=name):
                    theirs, ours = name.split("=")[0], name.split("=")[-1]
                    self.assertEqual(self.forced(operation, 4, 4096, **{variable: theirs}), ours)
                    if FULL or name == names.split()[0]:
                        size_class = self.ran(operation, 4, 4096, first=TWO_A_HOST, **{variable: theirs})
                        self.assertEqual(size_class["algorithm"], ours)
                        self.assertEqual(size_class["reason"], f"forced by {variable}={theirs}")

    def test_direct_without_an_mpi_is_tuttis_choice(self):
        for variable, operation in NAMES:
            self.assertIsNone(self.forced(operation, 4, 4096, **{variable: "direct"}))
        self.assertEqual(self.ran("allreduce", 2, 4096, CCL_ALLREDUCE="direct")["tuner"], "auto")
        self.assertEqual(self.last.stderr, "")

    def test_ranges_include_both_ends_and_the_later_wins(self):
        for value, size, algorithm in (
            (TWO_RANGES, MIB, None),
            (TWO_RANGES, MIB + 1, "rabenseifner"),
            ("ring;recursive_doubling:0-4096", 4096, "recursive_doubling"),
            ("ring;recursive_doubling:0-4096", 4097, "ring"),
            ("recursive_doubling:0-4096;ring", 4096, "ring"),
            (" 'Ring : 0 - 8K ; 2D:8193-MAX; ' ", 8192, "ring"),
        ):
            self.assertEqual(self.forced("allreduce", 4, size, CCL_ALLREDUCE=value), algorithm)

    def test_ranges_compare_one_ranks_block(self):
        for operation in ("allgather", "allgatherv", "alltoall", "reduce_scatter"):
            rules = {f"CCL_{operation.upper()}": "naive;topo:1025-max"}
            self.assertNotEqual(self.forced(operation, 4, 4 * 1024, **rules), "topo")
            self.assertEqual(self.forced(operation, 4, 4 * 1028, **rules), "topo")

    def test_scale_out_names_the_phase_between_hosts(self):
        for stem, operation, name, ours in (
            ("CCL_ALLREDUCE", "allreduce", "rabenseifner", "rabenseifner"),
            ("CCL_ALLREDUCE", "allreduce", "2d", "recursive_doubling"),
            ("CCL_ALLGATHER", "allgather", "multi_bcast", "multi_bcast"),
            ("CCL_ALLGATHERV", "allgatherv", "flat", "one_shot"),
            ("CCL_ALLTOALL", "alltoall", "scatter", "linear"),
            ("CCL_REDUCE", "reduce", "tree", "binomial"),
            ("CCL_REDUCE_SCATTER", "reduce_scatter", "naive", "one_shot"),
        ):
            size_class = self.ran(
                operation, 6, 4800, first=TWO_A_HOST, **{stem: "topo", f"{stem}_SCALEOUT": name}
            )
            self.assertIn(f"_scale_out={ours} ", size_class["settings"])
            self.assertIn(f"by {stem}_SCALEOUT={name}", size_class["reason"])

    def test_an_unfit_algorithm_falls_back_and_the_report_says_so(self):
        for variable, name, size, algorithm in (
            ("CCL_ALLREDUCE", "rabenseifner", 3 * 4, "recursive_doubling"),
            ("CCL_ALLREDUCE", "nreduce", 4 * 4, "recursive_doubling"),
            ("CCL_REDUCE", "rabenseifner", 3 * 4, "binomial"),
            ("CCL_ALLTOALLV", "topo", 4000, "linear"),
        ):
            size_class = self.ran(variable[4:].lower(), 5, size, TUTTI_REPORT="on", **{variable: name})
            self.assertEqual(size_class["algorithm"], algorithm)
            self.assertIn(f"{variable}={name} falls back from {name}, as oneCCL does", self.last.stderr)
        self.assertEqual(self.forced("allreduce", 5, 4 * 4, CCL_ALLREDUCE="rabenseifner"), "rabenseifner")

    def test_without_fallback_it_is_an_error(self):
        variables = {"CCL_ALLREDUCE": "nreduce", "CCL_ALGO_FALLBACK": 0}
        self.assert_all_refuse("it needs at least 9 elements", ranks=9, **variables)
        self.assertNotIn(" two_shot", self.last.stdout)

    def test_the_benchmark_makes_no_allreduce_of_its_own(self):
        variables = {"CCL_ALLREDUCE": "rabenseifner", "CCL_ALGO_FALLBACK": 0}
        self.tutti("bench", "allreduce", "-n", 5, "--sizes", "4K", "--calls", 1, **variables)
        job = self.tutti("bench", "allreduce", "-n", 4, "--sizes", 4, status=1, **variables)
        self.assertRegex(job.stderr, "these can: (?!.*rabenseifner)")

    def test_chunks(self):
        for variables, size in (
            ({"CCL_CHUNK_COUNT": 4}, 65536),
            ({"CCL_CHUNK_COUNT": 16}, 65536),
            ({"CCL_CHUNK_COUNT": 16, "CCL_MIN_CHUNK_SIZE": 1024}, 16384),
            ({"CCL_ALLREDUCE": "ring", "CCL_RS_CHUNK_COUNT": 8, "CCL_RS_MIN_CHUNK_SIZE": 1024}, 32768),
            (
                {
                    "CCL_ALLREDUCE": "2d",
                    "CCL_ALLREDUCE_2D_CHUNK_COUNT": 64,
                    "CCL_ALLREDUCE_2D_MIN_CHUNK_SIZE": 8192,
                },
                8192,
            ),
        ):
            self.assertEqual(slice_size(self.ran("allreduce", 2, 262144, **variables)), size, variables)
        self.assertIn("does nothing", self.outcomes(CCL_RS_CHUNK_COUNT=8)["CCL_RS_CHUNK_COUNT"])
        between = self.outcomes(CCL_RS_CHUNK_COUNT=8, CCL_ALLREDUCE_SCALEOUT="ring")
        self.assertIn("does not shape a _SCALEOUT", between["CCL_RS_CHUNK_COUNT"])

    def test_tuttis_own_slices_win(self):
        ring = {"CCL_ALLREDUCE": "ring", "CCL_RS_CHUNK_COUNT": 8, "CCL_RS_MIN_CHUNK_SIZE": 1024}
        for variables, count in (
            ({"TUTTI_SLICE_COUNT": 2}, 2),
            ({"TUTTI_MIN_SLICE_SIZE": "64K"}, 4),
            ({"CCL_CHUNK_COUNT": 2}, 8),
        ):
            self.assertRegex(
                self.explain("allreduce", 4, "256K", **ring, **variables)["slices"], f"^{count},"
            )

    def test_a_cap_on_scatter(self):
        size_class = self.ran("alltoall", 4, 4096, CCL_ALLTOALL="scatter", CCL_ALLTOALL_SCATTER_MAX_OPS=2)
        self.assertIn("alltoall=linear_sync max_transfers=2", size_class["settings"])

    def test_tuttis_own_settings_and_the_program_win(self):
        ring = {"CCL_ALLREDUCE": "ring"}
        self.assertEqual(self.probe(2, "choice", "allreduce=linear", **ring), ["linear"] * 2)
        self.assertEqual(self.probe(2, "choice", TUTTI_ALLREDUCE="linear", **ring), ["linear"] * 2)
        self.assertEqual(self.last.stderr, "")
        self.assertIsNone(self.forced("allreduce", 4, 4096, TUTTI_ALLREDUCE="auto", **ring))
        self.assertIsNone(self.forced("allreduce", 4, 4096, TUTTI_FOREIGN_SETTINGS="false", **ring))

    def test_overriding_the_tuner_is_mentioned_once(self):
        self.ran("allreduce", 4, 4096, CCL_ALLREDUCE="ring", CCL_BCAST="naive")
        (line,) = self.last.stderr.splitlines()
        self.assertIn("CCL_ALLREDUCE=ring, CCL_BCAST=naive override the tuner", line)

    def test_a_list_that_the_shell_has_cut_gets_a_warning(self):
        self.probe(3, "choice", first=f"export CCL_ALLREDUCE_SCALEOUT={TWO_RANGES} 2>/dev/null")
        self.assertEqual(
            self.last.stderr.count("covers only some sizes, so tutti chooses at 1048577 bytes"), 1
        )
        self.assertEqual(self.info(CCL_ALLREDUCE_SCALEOUT=TWO_RANGES)["warnings"], [])


class Others(Case):
    @unittest.skipIf(len(CORES) < 2, "it needs two cores")
    def test_worker_affinity(self):
        one, two = map(str, CORES[:2])
        backwards = "=$((1 - TUTTI_RANK))"
        for first, variables, cores in (
            (":", {"CCL_WORKER_AFFINITY": f"{two},{one}"}, [two, one]),
            (":", {"CCL_WORKER_AFFINITY": f"{one},{one},{two},{one}", "CCL_WORKER_COUNT": 2}, [one, two]),
            (":", {"CCL_WORKER_AFFINITY": "auto"}, [",".join(map(str, CORES))] * 2),
            ("export TUTTI_HOST=host$TUTTI_RANK", {}, [one, one]),
            (f"export MPI_LOCALRANKID{backwards}", {"CCL_PROCESS_LAUNCHER": "hydra"}, [two, one]),
            (f"export LOCAL_RANK{backwards}", {"CCL_PROCESS_LAUNCHER": "torchrun"}, [two, one]),
            (f"export CCL_LOCAL_RANK{backwards}", {"CCL_PROCESS_LAUNCHER": "none"}, [two, one]),
            (f"export CCL_LOCAL_RANK{backwards}", {"CCL_PROCESS_LAUNCHER": "pmix"}, [one, two]),
        ):
            variables = {"CCL_WORKER_AFFINITY": f"{one},{two}", **variables}
            self.assertEqual(self.probe(2, "background", first=first, **variables), cores, variables)
            self.assertEqual(self.last.stderr, "")

    @unittest.skipIf(len(CORES) < 2, "it needs two cores")
    def test_worker_count(self):
        one, two = map(str, CORES[:2])
        seen = self.probe(2, "worker", CCL_WORKER_COUNT=2, CCL_WORKER_AFFINITY=f"{one},{two},{two},{one}")
        self.assertEqual(seen, [two, one])
        for ranks, cores, warns in ((1, one, True), (2, f"{one},{two}", True), (1, f"{one},{two}", False)):
            self.probe(ranks, "background", first=f"taskset -pc {cores} $$ >/dev/null", CCL_WORKER_COUNT=2)
            self.assertEqual("CCL_WORKER_COUNT=2: using fewer workers" in self.last.stderr, warns)

    def test_cores_that_this_host_lacks_get_a_warning(self):
        seen = self.probe(3, "background", CCL_WORKER_AFFINITY=f"{CORES[0]},60000")
        self.assertEqual(seen, [str(CORES[0]), *[",".join(map(str, CORES))] * 2])
        self.assertIn("local rank 1 has core 60000, which this host lacks", self.last.stderr)
        self.assertIn("local rank 2 has no entry", self.last.stderr)

    def test_op_sync_finishes_a_call_before_its_start_returns(self):
        self.assertEqual(self.probe(2, "start", CCL_OP_SYNC=1)[0], "finished")
        self.assertEqual(self.probe(2, "start", CCL_OP_SYNC=0)[0], "running")

    def test_the_timeout_limits_the_start(self):
        alone = "export TUTTI_SIZE=2 TUTTI_TIMEOUT=none"
        self.probe(1, "choice", first=alone, status=1, CCL_KVS_CONNECTION_TIMEOUT=0.2)
        self.assertRegex(self.last.stdout, "rank 1.* 200 ms|200 ms.*rank 1")
        self.assertEqual(self.values(CCL_KVS_CONNECTION_TIMEOUT=600), {"join_timeout": "10 min"})

    def test_the_transport_mpi_needs_no_mpi(self):
        self.ran("allreduce", 4, 4096, first=TWO_A_HOST, CCL_ATL_TRANSPORT="mpi")
        self.assertIn("tcp", self.report["transport"])

    @unittest.skipUnless(ctypes.util.find_library("fabric"), "it needs libfabric")
    def test_the_transport_ofi(self):
        self.ran("allreduce", 3, 4096, first=TWO_A_HOST, CCL_ATL_TRANSPORT="ofi", FI_PROVIDER="tcp")
        self.assertIn("ofi", self.report["transport"])

    def test_info_logs_the_settings_in_effect(self):
        self.probe(2, "choice", CCL_LOG_LEVEL="info", CCL_OP_SYNC=1)
        self.assertEqual(self.last.stderr.count("CCL_OP_SYNC=1 sets synchronous=true"), 1)
        self.probe(2, "choice", CCL_LOG_LEVEL="error", CCL_ALLREDUCE="ring")
        self.assertEqual(self.last.stderr, "")

    def test_auroras_set_works_as_a_whole(self):
        for size, between in ((MIB, "ring"), (MIB + 4, "rabenseifner")):
            size_class = self.ran("allreduce", 6, size, "--mode", "nonblocking", first=TWO_A_HOST, **AURORA)
            self.assertIn(f"allreduce=topo allreduce_scale_out={between}", size_class["settings"])
            for line in self.last.stderr.splitlines():
                self.assertRegex(line, "override the tuner|which this host lacks")
        self.assertEqual(self.ran("broadcast", 3, 4096, **AURORA)["algorithm"], "double_tree")
        outcomes = self.outcomes(**AURORA)
        self.assertCountEqual(outcomes, [name for name, value in AURORA.items() if value != ""])
        self.assertEqual(
            outcomes["CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD"],
            "sets ipc_cache_size=1024, which host buffers do not use",
        )

    def test_a_name_that_is_misspelt_on_some_ranks_only(self):
        self.probe(3, "choice", first="[ $TUTTI_RANK = 0 ] || export CCL_ALREDUCE=ring")
        (line,) = self.last.stderr.splitlines()
        self.assertIn("CCL_ALLREDUCE?", line)

    def test_names_without_meaning_and_misspelt_ones(self):
        variables = {
            "CCL_FUSION": 1,
            "CCL_FUSION_CYCLE_MS": 0.2,
            "CCL_KVS_MODE": "pmi",
            "CCL_ALREDUCE": "ring",
        }
        outcomes = self.outcomes(**variables)
        for name in ("CCL_FUSION", "CCL_FUSION_CYCLE_MS"):
            self.assertIn("has no meaning here: use fused calls", outcomes[name])
        self.assertIn("in any mode", outcomes["CCL_KVS_MODE"])
        self.probe(3, "choice", **variables)
        (line,) = self.last.stderr.splitlines()
        self.assertIn("CCL_ALREDUCE=ring is unknown (did you mean CCL_ALLREDUCE?)", line)

    def test_not_every_operation_has_a_scale_out(self):
        for stem in ("CCL_SEND", "CCL_BARRIER", "CCL_BCAST"):
            (warning,) = self.info(**{f"{stem}_SCALEOUT": "ring"})["warnings"]
            self.assertIn(f"oneCCL has no _SCALEOUT variable for {stem}", warning)

    def test_a_malformed_value_is_named(self):
        for name, value, words in (
            ("CCL_ALLREDUCE", "rabenseifer", "(did you mean rabenseifner?)"),
            (
                "CCL_ALLREDUCE",
                "ring:0-8;2d:9",
                'block 2 of CCL_ALLREDUCE cannot be "2d:9": expected NAME:SMALL',
            ),
            ("CCL_ALLREDUCE", "ring:9-8", "first bound is not above its second"),
            ("CCL_BARRIER", "topo", "expected one of direct, ring"),
            ("CCL_WORKER_AFFINITY", "3-1", "expected auto, or cores such as 3,8-11"),
            ("CCL_WORKER_AFFINITY", "0-99999999999", "expected auto, or cores"),
            ("CCL_OP_SYNC", "maybe", "expected true or false"),
            ("CCL_KVS_MODE", "tcp", "expected one of pmi, mpi"),
            ("CCL_ATL_TRANSPORT", "ucx", "expected one of mpi, ofi"),
            ("CCL_PROCESS_LAUNCHER", "slurm", "expected one of hydra"),
        ):
            self.assert_refused(words, **{name: value})

    def test_values_that_oneccl_takes_are_read_as_it_reads_them(self):
        for name, value, given, words in (
            ("CCL_WORKER_COUNT", "0", [], ""),
            ("CCL_WORKER_COUNT", "1000", ["256"], ""),
            ("CCL_WORKER_COUNT", "+010", ["10"], ""),
            ("CCL_WORKER_COUNT", "2.0", ["2"], "is read as 2"),
            ("CCL_WORKER_AFFINITY", "+3,08-9;", ["3,8,9"], ""),
            ("CCL_CHUNK_COUNT", "100000", ["32768"], ""),
            ("CCL_MIN_CHUNK_SIZE", "64K", ["64 B"], "is read as 64"),
            ("CCL_MIN_CHUNK_SIZE", "9" * 11, ["1 GiB"], ""),
            ("CCL_ALLTOALL_SCATTER_MAX_OPS", "-1", [], ""),
            ("CCL_KVS_CONNECTION_TIMEOUT", "soon", [], "it is no number"),
            ("CCL_KVS_CONNECTION_TIMEOUT", "-1", [], ""),
            ("CCL_KVS_CONNECTION_TIMEOUT", "90sec", ["90 s"], "is read as 90"),
            ("CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD", "0", [], ""),
            ("CCL_KVS_MODE", "pmix_ofi", [], ""),
            ("CCL_UNORDERED_COLL", "1", [], "in one order"),
            ("CCL_ALLREDUCE", "starlike", ["nreduce (oneCCL)"], ""),
            ("CCL_ALLTOALL", "scatter_barrier", ["scatter (oneCCL)"], ""),
            ("CCL_ALLREDUCE", "2d;ring:0-8K", ["2d;ring:0-8 (oneCCL)"], '"8K" is read as 8'),
            ("CCL_ALLREDUCE", "2d;ring:-9-10", ["2d;ring:0-9 (oneCCL)"], ""),
            ("CCL_ALLREDUCE", "2d;ring:8K-1M", ["2d;ring:8192-1048576 (oneCCL)"], ""),
            ("CCL_ALLREDUCE", "ring # why", ["ring (oneCCL)"], "only its first word"),
        ):
            with self.subTest(name=name, value=value):
                info = self.info(TUTTI_TUNER="off", **{name: value})
                self.assertEqual([one["value"] for one in info["settings"] if one["given_as"]], given)
                self.assertIn(words, info["warnings"][0]) if words else self.assertEqual(info["warnings"], [])
        for rank, given in ((1, {"local_rank": "1"}), (-1, {})):
            self.assertEqual(self.values(CCL_PROCESS_LAUNCHER="torch", LOCAL_RANK=rank), given)
        self.assertEqual(self.forced("allreduce", 4, 64, CCL_ALLREDUCE="2d;" * 5000 + "ring"), "ring")

    def test_the_transport_ofi_gives_way_to_tcp_where_it_cannot_start(self):
        self.ran("allreduce", 3, 4096, first=TWO_A_HOST, CCL_ATL_TRANSPORT="ofi", FI_PROVIDER="none")
        self.assertIn("tcp", self.report["transport"])
        self.assertIn("CCL_ATL_TRANSPORT=ofi: using TCP", self.last.stderr)

    def test_one_ranks_bad_value_stops_all_and_a_different_one_is_dropped(self):
        on_rank_1 = "[ $TUTTI_RANK != 1 ] || export CCL_ALLREDUCE="
        self.assert_all_refuse('rank 1 cannot start: CCL_ALLREDUCE cannot be "rng"', first=on_rank_1 + "rng")
        self.assertEqual(self.probe(3, "choice", first=on_rank_1 + "ring"), ["one_shot"] * 3)
        self.assertIn('but "ring (oneCCL)" on rank 1', self.last.stderr)
        own = "[ $TUTTI_RANK != 1 ] || export TUTTI_ALLREDUCE=ring"
        self.assert_all_refuse("the ranks' settings differ; allreduce is", first=own, CCL_ALLREDUCE="2d")


if __name__ == "__main__":
    unittest.main()
