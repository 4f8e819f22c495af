"""The parameters and files of Open MPI's coll/tuned, with the ids of version 6 and the precedence of 5."""

import json
import unittest

from jobs import FULL, SAMPLES, Case, saved_forms

IDS = {
    ("allgather", "allgather"): "linear bruck recursive_doubling ring neighbor two_proc sparbit "
    "direct-messaging=one_shot",
    ("allgatherv", "allgatherv"): "default=linear bruck ring neighbor two_proc sparbit",
    ("allreduce", "allreduce"): "basic_linear=linear nonoverlapping recursive_doubling ring "
    "segmented_ring=ring rabenseifner allgather_reduce=one_shot",
    ("alltoall", "alltoall"): "linear pairwise modified_bruck=bruck linear_sync two_proc",
    ("alltoallv", "alltoallv"): "basic_linear=linear pairwise",
    ("barrier", "barrier"): "linear double_ring recursive_doubling bruck=dissemination two_proc tree",
    ("bcast", "broadcast"): "basic_linear=linear chain pipeline split_binary_tree binary_tree binomial "
    "knomial scatter_allgather scatter_allgather_ring",
    ("exscan", "exscan"): "linear recursive_doubling",
    ("scan", "scan"): "linear recursive_doubling",
    ("gather", "gather"): "basic_linear=linear binomial linear_sync",
    ("reduce", "reduce"): "linear chain pipeline binary binomial in-order_binary=in_order_binary "
    "rabenseifner knomial",
    ("reduce_scatter", "reduce_scatterv"): "non-overlapping=nonoverlapping recursive_halving ring butterfly",
    ("reduce_scatter_block", "reduce_scatter"): "basic_linear=linear recursive_doubling recursive_halving "
    "butterfly",
    ("scatter", "scatter"): "basic_linear=linear binomial linear_nb",
}
"""From id 1: Open MPI's name, and after = tutti's where that differs."""

KIB = 1024
PARAMETERS = (SAMPLES / "mca-params.conf").read_text()
CLASSIC = (SAMPLES / "rules.conf").read_text()
JSON = (SAMPLES / "rules.json").read_text()
USERS_FILE = ".openmpi/mca-params.conf"
LAUNCHED = {"OMPI_COMM_WORLD_SIZE": 1}


def tuned(use_dynamic_rules=1, **parameters):
    parameters["use_dynamic_rules"] = use_dynamic_rules
    return {f"OMPI_MCA_coll_tuned_{name}": value for name, value in parameters.items()}


class Parameters(Case):
    def test_each_id_runs_and_has_its_name(self):
        for (collective, operation), names in IDS.items():
            for number, name in enumerate(names.split(), 1):
                with self.subTest(collective=collective, id=number):
                    theirs, ours = name.split("=")[0], name.split("=")[-1]
                    ranks, parameter = 2 if name == "two_proc" else 4, f"{collective}_algorithm"
                    for value in (number, theirs.upper()):
                        self.assertEqual(
                            self.forced(operation, ranks, 4096, **tuned(**{parameter: value})), ours
                        )
                    if FULL or number == 2:
                        size_class = self.ran(operation, ranks, 4096, **tuned(**{parameter: number}))
                        self.assertEqual(size_class["algorithm"], ours)
                        self.assertIn(
                            f"forced by OMPI_MCA_coll_tuned_{parameter}={number}", size_class["reason"]
                        )

    def test_an_unfit_algorithm_falls_back_and_the_report_says_so(self):
        for operation, name, ranks, size, algorithm in (
            ("allgather", "neighbor", 5, 4000, "ring"),
            ("allgatherv", "neighbor", 3, 4800, "ring"),
            ("allgather", "recursive_doubling", 6, 4800, "bruck"),
            ("allreduce", "ring", 5, 4 * 4, "recursive_doubling"),
            ("allreduce", "segmented_ring", 5, 4 * 4, "recursive_doubling"),
            ("allreduce", "rabenseifner", 5, 3 * 4, "linear"),
        ):
            size_class = self.ran(
                operation, ranks, size, TUTTI_REPORT="on", **tuned(**{f"{operation}_algorithm": name})
            )
            self.assertEqual(size_class["algorithm"], algorithm)
            self.assertIn(f"falls back from {name}, as Open MPI does", self.last.stderr)

    def test_tuttis_own_spelling_and_two_proc_do_not_fall_back(self):
        for variables in ({"TUTTI_ALLGATHER": "neighbor"}, tuned(allgather_algorithm=6)):
            job = self.tutti("bench", "allgather", "-n", 3, "--sizes", 12, status=1, **variables)
            self.assertIn("cannot serve this allgather", job.stderr)

    def test_fan_outs_segments_and_requests(self):
        for operation, parameters, settings in (
            ("bcast", {"": 2, "_chain_fanout": 3, "_tree_fanout": 5}, "chain radix=3 "),
            ("bcast", {"": 3, "_segmentsize": 2048}, "pipeline slice_size=2048 "),
            ("bcast", {"": 3, "_segmentsize": 1}, "pipeline slice_size=1 "),
            ("bcast", {"": 7, "_knomial_radix": 3}, "knomial radix=3 "),
            ("reduce", {"": 8, "_chain_fanout": 3, "_segmentsize": 1024}, "knomial radix=3 slice_size=1024 "),
            ("allgather", {"": 2, "_tree_fanout": 3}, "bruck radix=3 "),
            ("allgather", {"": 2, "_tree_fanout": 1}, "bruck radix=1 "),
            ("allreduce", {"": 5, "_segmentsize": 256}, "ring slice_size=1024 "),
            ("alltoall", {"": 4, "_max_requests": 2}, "linear_sync max_transfers=2 "),
            ("alltoall", {"": 4}, "linear_sync max_transfers=32768 "),
            ("scatter", {"": 3, "_max_requests": 1}, "linear_nb max_transfers=1 "),
        ):
            variables = tuned(**{f"{operation}_algorithm{end}": value for end, value in parameters.items()})
            self.assertIn(
                settings, self.ran(operation.replace("bc", "broadc"), 4, 4096, **variables)["settings"]
            )
        chains = tuned(reduce_algorithm=2, init_chain_fanout=2)
        self.assertEqual(self.explain("reduce", 8, 64, **chains)["parameters"], "radix 2")
        self.assertEqual(self.explain("reduce", 8, 64, TUTTI_RADIX=3, **chains)["parameters"], "radix 3")
        idle = self.outcomes(**tuned(bcast_algorithm_segmentsize=64))
        self.assertIn("does nothing", idle["OMPI_MCA_coll_tuned_bcast_algorithm_segmentsize"])

    def test_what_becomes_of_a_knob(self):
        chain = tuned(
            bcast_algorithm=2,
            bcast_algorithm_segmentsize=0,
            bcast_algorithm_chain_fanout=3,
            init_chain_fanout=2,
        )
        outcomes = self.outcomes(**chain)
        self.assertIn(
            "leaves the value to tutti", outcomes["OMPI_MCA_coll_tuned_bcast_algorithm_segmentsize"]
        )
        self.assertIn("yields to", outcomes["OMPI_MCA_coll_tuned_init_chain_fanout"])
        segments = tuned(bcast_algorithm=2, bcast_algorithm_segmentsize=1024)
        self.assertRegex(
            self.explain("broadcast", 4, "128K", TUTTI_SLICE_COUNT=2, **segments)["slices"], "^2,"
        )

    def test_numbers_are_read_as_open_mpi_reads_them(self):
        for value, size, warns in (
            ("0100000", 32768, False),
            ("0x8000", 32768, False),
            ("+32k", 32768, False),
            ("32KB", 32768, False),
            ("0x2M", 2 << 20, False),
            ("1.5K", 1, True),
            ("32 K", 32, True),
            ("4,096", 4, True),
            ("abc", 0, True),
            ("-1", 0, False),
            ("4G", 0, True),
        ):
            variables = tuned(bcast_algorithm=3, bcast_algorithm_segmentsize=value) | {"TUTTI_TUNER": "off"}
            rule = f"pipeline{f' slice_size {size}' if size else ''} (Open MPI)"
            self.assertEqual(self.values(**variables)["broadcast"], rule, value)
            self.assertEqual(len(self.info(**variables)["warnings"]), warns, value)
        for gate, algorithm in (("-1", "4"), ("+2", "0x4"), ("007", "04"), ("9" * 30, "+4")):
            self.assertEqual(
                self.forced("allreduce", 4, 64, **tuned(gate, allreduce_algorithm=algorithm)), "ring"
            )
        self.assertEqual(self.forced("broadcast", 4, 64, **tuned(bcast_algorithm="010")), "scatter_allgather")
        for value, chains in ((0, 1), (-3, 1), ("1K", 32)):
            chain = tuned(bcast_algorithm=2, bcast_algorithm_chain_fanout=value)
            self.assertEqual(self.values(**chain), {"broadcast": f"chain radix {chains} (Open MPI)"})

    def test_a_name_may_start_with_its_project(self):
        long = {"OMPI_MCA_ompi_coll_tuned_allreduce_algorithm": 4}
        self.assertEqual(self.forced("allreduce", 4, 64, **tuned(allreduce_algorithm=1), **long), "ring")

    def test_without_dynamic_rules_there_is_a_warning(self):
        for gate in ("", 0, "disabled"):
            self.assertEqual(self.probe(3, "choice", **tuned(gate, allreduce_algorithm=4)), ["one_shot"] * 3)
            (line,) = self.last.stderr.splitlines()
            self.assertIn("is ignored, as in Open MPI, since coll_tuned_use_dynamic_rules is not 1", line)
        self.assertIn("is ignored", self.info(**tuned(0, dynamic_rules_filename="none"))["warnings"][0])

    def test_bad_and_misspelt_parameters(self):
        self.assertEqual(self.probe(3, "choice", **tuned(allreduce_algorithm=8)), ["one_shot"] * 3)
        (line,) = self.last.stderr.splitlines()
        self.assertIn("expected 0 (ignore), 1 (basic_linear)", line)
        self.assert_warned("(did you mean neighbor?)", **tuned(allgather_algorithm="neighbour"))
        self.assert_warned("expected true or false", **tuned("perhaps"))
        (warning,) = self.info(OMPI_MCA_btl="tcp", **tuned(algather_algorithm=4))["warnings"]
        self.assertIn("(did you mean coll_tuned_allgather_algorithm?)", warning)

    def test_a_misspelt_prefix_is_told_from_other_components(self):
        slips = [f"{stem}_allgather_algorithm" for stem in ("coll_tune", "col_tuned", "colltuned", "tuned")]
        real = [
            "coll",
            "coll_han_dynamic_rules_filename",
            "fcoll_vulcan_priority",
            "coll_libnbc_ibcast_algorithm",
        ]
        real += [f"coll_{name}_priority" for name in ("cuda", "sync", "inter", "ucc", "basic", "self", "sm")]
        self.write(USERS_FILE, "".join(f"{name} = 4\n" for name in slips + real))
        for variables in (LAUNCHED, {f"OMPI_MCA_{name}": 4 for name in slips + real}):
            warnings = self.info(**variables)["warnings"]
            self.assertEqual(len(warnings), len(slips), warnings)
            for warning in warnings:
                self.assertIn("(did you mean coll_tuned_allgather_algorithm?)", warning)


class ParameterFiles(Case):
    def test_an_absent_file_gets_a_warning_unless_it_is_a_usual_one(self):
        (warning,) = self.info(OMPI_MCA_mca_base_param_files="absent.conf")["warnings"]
        self.assertIn('does not exist: "absent.conf"', warning)
        for usual in (f"~/{USERS_FILE},~/etc/openmpi-mca-params.conf", "none"):
            self.assertEqual(self.info(OMPI_MCA_mca_base_param_files=usual)["warnings"], [])

    def test_the_users_file_counts_only_in_jobs_of_open_mpi(self):
        self.write(USERS_FILE, PARAMETERS)
        size_class = self.ran("allgather", 4, 4096, **LAUNCHED)
        self.assertEqual(size_class["algorithm"], "neighbor")
        self.assertIn("mca-params.conf:4", size_class["reason"])
        self.assertEqual(self.values(), {})

    def test_the_environment_beats_named_files_and_those_replace_the_users(self):
        self.write(USERS_FILE, PARAMETERS)
        self.write("left", "coll_tuned_allgather_algorithm = 4")
        self.write("right", "coll_tuned_allgather_algorithm = 2\ncoll_tuned_use_dynamic_rules = yes")
        self.write("tune", "-x A=1 --mca coll_tuned_allgather_algorithm 7")
        files = {"OMPI_MCA_mca_base_param_files": "~/left,right", **LAUNCHED}
        self.assertEqual(self.values(**files), {"allgather": "ring (Open MPI)"})
        files["OMPI_MCA_mca_base_envar_file_prefix"] = "tune"
        self.assertEqual(self.forced("allgather", 4, 64, **files), "sparbit")
        self.assertEqual(self.forced("allgather", 4, 64, **files, **tuned(allgather_algorithm=1)), "linear")

    def test_it_reads_alike_however_it_was_saved(self):
        right = {"allgather": "neighbor (Open MPI)", "broadcast": "chain radix 3 slice_size 32768 (Open MPI)"}
        forms = saved_forms(PARAMETERS) | {
            "clean": PARAMETERS,
            "quotes": PARAMETERS.replace("neighbor", '"neighbor"'),
            "trailing commas": PARAMETERS.replace("\n", ",\n"),
            "trailing comments": PARAMETERS.replace("\n", " # why\n"),
            "comments with no space": PARAMETERS.replace("\n", "#why\n"),
            "C comments": PARAMETERS + "// a = 1\n/* old:\ncoll_tuned_allgather_algorithm = 1\n*/\n",
            "exports": PARAMETERS.replace("coll_", "export OMPI_MCA_coll_").replace(" = ", "="),
        }
        for name, text in forms.items():
            with self.subTest(name):
                self.write(USERS_FILE, text)
                self.assertEqual(self.values(**LAUNCHED), right)

    def test_a_fault_is_placed(self):
        for text, words in (
            (PARAMETERS.replace("= 2", "= 20"), 'conf:5: coll_tuned_bcast_algorithm cannot be "20"'),
            (PARAMETERS.replace("= 2", "2"), "conf:5: expected NAME = VALUE"),
            (PARAMETERS.replace("btl", "/* btl"), "conf:2: expected */"),
            (PARAMETERS + " " * 16 * KIB * KIB, "limited to 16 MiB"),
        ):
            self.write(USERS_FILE, text)
            self.assert_warned(words, **LAUNCHED)

    def test_a_bad_line_does_not_void_the_others(self):
        self.write(USERS_FILE, "coll_tuned_bcast_algorithm 2\n" + PARAMETERS + "/* unended")
        self.assertEqual(self.forced("allgather", 4, 64, **LAUNCHED), "neighbor")

    def test_each_variable_that_lists_files(self):
        self.write("my rules", CLASSIC)
        self.write(
            "file", "-mca coll_tuned_dynamic_rules_filename 'my rules' -mca coll_tuned_use_dynamic_rules 1"
        )
        for name in ("base_param_files", "param_files", "base_param_file_prefix", "base_envar_file_prefix"):
            self.assertEqual(self.forced("allgather", 12, 64, **{f"OMPI_MCA_mca_{name}": "file"}), "bruck")


class RulesFiles(Case):
    def rules(self, text, **parameters):
        return tuned(dynamic_rules_filename=self.write("rules", text), **parameters)

    def test_classic_rules_select(self):
        rules = self.rules(CLASSIC)
        for operation, ranks, size, algorithm in (
            ("allgather", 8, 1024 * KIB, "recursive_doubling"),
            ("allgather", 11, 1024 * KIB, "bruck"),
            ("allgather", 12, 256 * KIB - 1, "bruck"),
            ("allgather", 12, 256 * KIB, "ring"),
            ("alltoall", 4, 64 * KIB - 1, None),
            ("alltoall", 4, 64 * KIB, "linear_sync"),
            ("allreduce", 4, 64, None),
        ):
            self.assertEqual(self.forced(operation, ranks, size, **rules), algorithm)
        self.assertIn("bruck radix=2 ", self.ran("allgather", 12, 4800, **rules)["settings"])
        self.assertIn("linear_sync max_transfers=8 ", self.ran("alltoall", 4, 64 * KIB, **rules)["settings"])

    def test_the_first_block_serves_smaller_communicators_and_numbers_are_cs(self):
        rules = self.rules("1 2 1 64 3  0 1 0 0  010 3 0 0  0x100 4 0 0")
        for size, algorithm in ((4, "linear"), (8, "recursive_doubling"), (256, "ring")):
            self.assertEqual(self.forced("allreduce", 2, size, **rules), algorithm)

    def test_a_forced_algorithm_beats_the_file_unless_it_is_zero(self):
        self.assertEqual(
            self.forced("allgather", 4, 64, **self.rules(CLASSIC, allgather_algorithm=4)), "ring"
        )
        rules = self.rules(CLASSIC, allgather_algorithm=0)
        self.assertEqual(self.forced("allgather", 4, 64, **rules), "recursive_doubling")

    def test_a_no_break_space_is_one_space(self):
        self.write("my rules", CLASSIC)
        self.write(USERS_FILE, "coll_tuned_dynamic_rules_filename = my\u00a0rules")
        self.assertEqual(self.forced("allgather", 12, 64, **tuned(), **LAUNCHED), "bruck")

    def test_a_path_may_start_at_home(self):
        self.write("rules", CLASSIC)
        self.assertEqual(self.forced("allgather", 12, 64, **tuned(dynamic_rules_filename="~/rules")), "bruck")

    def test_json_rules_select(self):
        rules = self.rules(JSON)
        for ranks, size, algorithm in (
            (5, 8, None),
            (6, 16383, "binomial"),
            (48, 16384, "chain"),
            (49, 8, None),
        ):
            self.assertEqual(self.forced("broadcast", ranks, size, **rules), algorithm)
        self.assertIn(
            "chain radix=3 slice_size=32768 ", self.ran("broadcast", 6, 100 * KIB, **rules)["settings"]
        )

    def test_in_json_the_first_match_wins_and_binds_its_block(self):
        blocks = [
            {"comm_rank_distribution": "one-per-node", "rules": [{"alg": "chain"}]},
            {
                "comm_size_max": 4,
                "rules": [{"alg": "spiral"}, {"msg_size_max": 8, "alg": 1}, {"msg_size_max": 16, "alg": 3}],
            },
            {"comm_rank_distribution": "single-node", "rules": [{"alg": 6}]},
        ]
        rules = self.rules(json.dumps({"collectives": {"bcast": blocks}}))
        for ranks, size, hosts, algorithm in (
            (4, 8, 4, "chain"),
            (4, 8, 1, "linear"),
            (4, 16, 1, "pipeline"),
            (4, 17, 1, None),
            (6, 8, 1, "binomial"),
            (6, 8, 2, None),
        ):
            self.assertEqual(self.forced("broadcast", ranks, size, "--hosts", hosts, **rules), algorithm)
        self.assertIn('bcast[1].rules[0]: alg cannot be "spiral"', self.info(**rules)["warnings"][0])

    def test_an_unknown_key_is_passed_over_with_a_warning(self):
        rules = self.rules(JSON.replace("faninout", "fanout"))
        self.assertEqual(self.forced("broadcast", 6, 16384, **rules), "chain")
        self.assertIn('unknown key "fanout" (did you mean faninout?)', self.info(**rules)["warnings"][0])

    def test_a_collective_that_is_listed_twice_gets_a_warning(self):
        block = '[{"rules": [{"alg": %d}]}]'
        texts = [
            f'{{"collectives": {{"bcast": {block % 1}, "{key}": {block % 2}}}}}' for key in ("bcast", "BCAST")
        ]
        for text in (*texts, "2  7 1 2 1 0 1 0 0  7 1 2 1 0 2 0 0"):
            self.assertEqual(self.forced("broadcast", 4, 64, **self.rules(text)), "chain")
            self.assertRegex(self.info(**self.rules(text))["warnings"][0], '(?i)bcast"? is listed again')
        self.assertNotIn("again", str(self.info(**self.rules(JSON))["warnings"]))

    def test_they_read_alike_however_they_were_saved(self):
        for clean, others in (
            (CLASSIC, [CLASSIC.replace("#", "//"), CLASSIC.replace("0 3 0 0", '0, "3", 0, 0,')]),
            (JSON, [JSON.replace("768}", "768,},"), JSON.replace('"', "'"), "/* why */" + JSON]),
        ):
            right = self.values(**self.rules(clean))
            self.assertNotEqual(right, {})
            for text in [*saved_forms(clean).values(), *others]:
                with self.subTest(text):
                    self.assertEqual(self.values(**self.rules(text)), right)

    def test_allgatherv_goes_by_the_mean_block(self):
        rules = self.rules("1 1 1 2 2  0 2 0 0  1024 3 0 0")
        self.assertEqual(self.forced("allgatherv", 4, 4 * KIB - 16, **rules), "bruck")
        self.assertEqual(self.forced("allgatherv", 4, 4 * KIB, **rules), "ring")

    def test_classic_files_that_open_mpi_takes(self):
        head = "1 2 1 2 "
        for text, algorithms, words in (
            (
                f"[rules]: count={head}2 size=0 alg=1 (0/0) size=64 alg=4 (0/0)",
                ["linear", "ring", "ring"],
                "",
            ),
            (f"rule-file-version-3\n{head}2\n0 1 0 0; 64 4 0 0 8", ["linear", "ring", "ring"], ""),
            (f"{head}2  0 1 0 0  64K 4 0 0", ["linear", "ring", "ring"], 'of "64K", Open MPI reads 64'),
            (f"{head}2  0 1 0 0  64 4 0,000", ["linear", "ring", "ring"], 'of "0,000", Open MPI reads 0'),
            (f"{head}3  0 1 0 0  128 3 0 0  64 4 0 0", ["linear", "linear", "ring"], "counts only from 128"),
            ("1 2 2  8 1 0 1 0 0  2 1 0 4 0 0", ["linear"] * 3, "counts only from 8"),
            (f"{head}2  0 1 0 0  128 99 0 0", ["linear", "linear", None], "in place of allreduce 99"),
        ):
            rules = self.rules(text)
            self.assertEqual(
                [self.forced("allreduce", 4, size, **rules) for size in (32, 64, 128)], algorithms
            )
            warnings = self.info(TUTTI_TUNER="off", **rules)["warnings"]
            self.assertIn(words, warnings[0]) if words else self.assertEqual(warnings, [])
        rules = self.rules("1 3 1 2 1 0 4 0 0", alltoall_algorithm_max_requests=5)
        self.assertIn("linear_sync max_transfers 5 ", self.values(**rules)["alltoall"])
        self.assertIn("chain radix 1 ", self.values(**self.rules("1 7 1 2 1 0 2 0 0"))["broadcast"])

    def test_json_files_that_open_mpi_takes(self):
        def file(*rules, **block):
            blocks = [{"rules": rules, **block}, {"rules": [{"alg": "pairwise"}]}]
            return json.dumps({"rule_file_version": 4, "module": "han", "collectives": {"alltoall": blocks}})

        for text, algorithm in (
            (file({"alg": 4.0, "reqs": 8.0, "msg_size_max": 1e6}), "linear_sync"),
            (file({"alg": 1, "msg_size_max": -1, "reqs": "inf"}, comm_size_max="infinity"), "linear"),
            (file({"alg": 1}, comm_size_min=-1, comm_rank_distribution="sideways"), "linear"),
            (file({"alg": 1}, comm_size_min=8, comm_size_max=2), "pairwise"),
            (file({"alg": 1, "msg_size_min": 9, "msg_size_max": 8}, {"alg": 3}), "bruck"),
            (file({}, {"alg": 1}), None),
        ):
            self.assertEqual(self.forced("alltoall", 4, 64, **self.rules(text)), algorithm, text)

    def test_a_file_that_open_mpi_drops_is_dropped_and_the_fault_is_placed(self):
        for text, words in (
            (CLASSIC.replace("0 3 0 0", "8 3 0 0"), "rules:6: expected the message size 0"),
            (CLASSIC.replace("262144", "-5"), "rules:9: expected a message size, not -5"),
            (CLASSIC[: CLASSIC.index("65536")], "rules:13: expected a message size, but the file ends"),
            ("", "rules:1: expected the number of collectives"),
            ("1 0 4000000000", "expected a communicator size"),
            (JSON.replace('"tuned",', '"tuned"'), "rules: parse error at line 4"),
            (f"```json\n{JSON}```", "rules: parse error at line 1, column 1"),
            (JSON.replace("bcast", "bcats"), 'unknown key "bcats" (did you mean bcast?)'),
            (JSON.replace("16383", '"big"'), 'rules: bcast[0].rules[0]: msg_size_max cannot be "big"'),
            ('{"collectives":' + "[" * 500000, "nested over 16 deep"),
            (json.dumps(dict.fromkeys(range(50000), 0)), "limited to 256 members"),
        ):
            rules = self.rules(text, allreduce_algorithm=4)
            self.assert_warned(words, **rules)
            self.assertEqual(self.values(**rules), {"allreduce": "ring (Open MPI)"})
        for path, words in (
            ("absent", "there is none"),
            (".", "cannot read"),
            ("/dev/zero", "limited to 16 MiB"),
        ):
            self.assertEqual(self.probe(2, "choice", **tuned(dynamic_rules_filename=path)), ["one_shot"] * 2)
            self.assertIn(words, self.last.stderr)

    def test_a_file_may_hold_many_rules(self):
        sizes = range(0, 55000 * 8, 8)
        classic = f"1 7 1 2 {len(sizes)}\n" + "".join(f"{size} {1 + size % 7} 0 0\n" for size in sizes)
        listed = [{"msg_size_max": size, "alg": 1 + size % 7} for size in sizes]
        for text in (classic, json.dumps({"collectives": {"bcast": [{"rules": listed}]}})):
            self.assertEqual(self.forced("broadcast", 4, 400000, **self.rules(text)), "knomial")

    def test_a_file_that_is_missing_or_different_on_one_host_is_dropped_on_all(self):
        for rank in range(2):
            self.write(f"rules{rank}", "1 2 1 2 1 0 1 0 0")
        own = "export OMPI_MCA_coll_tuned_dynamic_rules_filename=rules$TUTTI_RANK"
        for _ in range(2):
            self.assertEqual(self.probe(3, "choice", first=own, **tuned()), ["one_shot"] * 3)
            self.assertIn('differ between ranks; allreduce is "basic_linear (Open MPI)"', self.last.stderr)
            self.write("rules2", "1 2 1 2 1 0 4 0 0")


if __name__ == "__main__":
    unittest.main()
