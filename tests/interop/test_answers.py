"""What `tutti info` and `tutti explain` say of other libraries' names."""

import re
import unittest

from jobs import HERE, SAMPLES, Case


class Info(Case):
    def test_one_line_has_the_value_its_source_its_choices_and_its_spellings(self):
        text = self.tutti("info", CCL_ALLGATHER="ring").stdout
        (line,) = [line for line in text.splitlines() if line.startswith("  TUTTI_ALLGATHER=")]
        for words in ("=ring", "[CCL_ALLGATHER=ring]", "sparbit", "coll_tuned_allgather_algorithm", "method"):
            self.assertIn(words, line)
        self.assertRegex(text, r"coll_tuned_allgather_algorithm .*5 \(neighbor\)")
        self.assertRegex(text, r"CCL_FUSION\* +No meaning here: use fused calls")

    def test_json_has_the_same(self):
        info = self.info(CCL_BCAST="ring", TUTTI_BROADCAST="binomial", TUTTI_JOB_KEY="secret")
        settings = {one["name"]: one for one in info["settings"]}
        broadcast = settings["broadcast"]
        self.assertEqual((broadcast["value"], broadcast["source"]), ("binomial", "environment"))
        self.assertEqual(broadcast["overruled"], ["CCL_BCAST=ring"])
        self.assertIn("CCL_BCAST", broadcast["foreign_spellings"])
        algorithms = [one["name"] for one in info["algorithms"] if one["operation"] == "broadcast"]
        self.assertEqual(broadcast["choices"], ["auto", *algorithms])
        self.assertEqual(settings["tuning_mode"]["choices"], ["start", "save", "freeze"])
        self.assertEqual(
            info["inherited"], [{"given": "CCL_BCAST=ring", "outcome": "yields to TUTTI_BROADCAST=binomial"}]
        )
        self.assertNotIn("'secret'", str(info))
        for name in info["foreign_names"]:
            self.assertLessEqual(set(name["settings"]), set(settings), name)

    def test_a_bad_value_hides_no_other(self):
        others = {"CCL_BCAST": "ring", "CCL_FUSION": 1, "CCL_CHUNK_COUNT": 2, "GCL_LOG_LEVEL": "WARN"}
        for name in (
            "CCL_OP_SYNC",
            "CCL_ALLREDUCE",
            "CCL_LOG_LEVEL",
            "GCL_OPTIONS",
            "TUTTI_RADIX",
        ):
            result = self.tutti("info", status=1, **others, **{name: "maybe"})
            for other, value in others.items():
                self.assertRegex(result.stdout, f"\n  {other}={value} (sets|has no meaning)")
            self.assertEqual(result.stdout.count(f"\n  refused: {name}"), name != "TUTTI_RADIX")
            self.assertRegex(result.stderr, f"(?s)overrides the tuner.*{name}")

    def test_a_users_text_stays_on_its_line(self):
        text = self.tutti("info", GCL_LOG_DEST="a\n\x1b[2Jb", CCL_FUSION="\x1b[2J").stdout
        self.assertNotIn("\x1b", text)

    def test_the_manual_names_only_variables_that_exist(self):
        known = [one["name"] for one in self.info()["foreign_names"]]
        text = (HERE.parents[1] / "docs/migration.md").read_text()
        names = set(re.findall(r"\b((?:GCL_|CCL_|coll_tuned_|syncful\.)\w+\*?)", text))
        self.assertGreater(len(names), 10)
        self.assertEqual(names - set(known), {"CCL_ENABLE_SYCL"})  # a macro


class Explain(Case):
    CALL = ("allgather", 6, "64K")

    def test_it_says_what_lost(self):
        text = self.tutti("explain", "allgather", "--ranks", 6, "--bytes", "64K").stdout
        self.assertRegex(text, r"algorithm +one_shot\n +why +each rank gives its block straight to all")
        self.assertRegex(text, r"(?s)lost .*\bring +5 steps, 53.3 KiB")
        self.assertRegex(
            text, r"recursive_doubling +unfit: it needs a number of ranks that is a power of two"
        )

    def test_it_names_the_variable_and_those_that_it_overrules(self):
        rows = self.explain(*self.CALL, CCL_ALLGATHER="ring", TUTTI_ALLGATHER="bruck")
        self.assertEqual(
            (rows["why"], rows["overruled"]), ("forced by TUTTI_ALLGATHER=bruck", "CCL_ALLGATHER=ring")
        )

    def test_it_names_the_rule_of_a_file(self):
        rows = self.explain(
            "allgather",
            12,
            "1M",
            OMPI_MCA_coll_tuned_use_dynamic_rules=1,
            OMPI_MCA_coll_tuned_dynamic_rules_filename=SAMPLES / "rules.conf",
        )
        self.assertIn("rules.conf, rule ring:262144-max from 12 ranks", rows["why"])

    def test_it_names_the_variable_that_chose_between_hosts(self):
        rows = self.explain("allreduce", 16, "8M", "--hosts", 4, CCL_ALLREDUCE_SCALEOUT="recursive_doubling")
        self.assertIn("over recursive_doubling by CCL_ALLREDUCE_SCALEOUT=", rows["why"])

    def test_it_says_that_a_job_follows_the_tuning_file(self):
        for mode, words in (
            ("start", "starts from that file's"),
            ("freeze", "no trials and runs that file's"),
        ):
            rows = self.explain(*self.CALL, TUTTI_TUNING_FILE="tuning.json", TUTTI_TUNING_MODE=mode)
            self.assertRegex(rows["tuner"], f'"tuning.json" fits .*{words}')
        for variables in ({"TUTTI_TUNING_MODE": "freeze"}, {"TUTTI_TUNER": "model"}):
            self.assertIn("no trials", self.explain(*self.CALL, **variables)["tuner"])

    def test_it_names_the_models_choice_on_a_network(self):
        self.assertIn("its model's choice is", self.explain(*self.CALL, "--hosts", 6)["tuner"])


if __name__ == "__main__":
    unittest.main()
