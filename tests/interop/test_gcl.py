"""GCL's options and variables. Defaults and fallbacks are those of the GCL User Guide and of PopLibs."""

import json
import re
import unittest

from jobs import FULL, SAMPLES, Case, saved_forms

RINGS = {
    "clockwise_ring": "ring",
    **{
        name: name
        for name in (
            "anticlockwise_ring",
            "bidirectional_ring_pair",
            "meet_in_middle_ring",
            "quad_directional_ring",
        )
    },
}
SAMPLE = (SAMPLES / "gcl-options.json").read_text()
LIMIT = "syncful.maxBroadcastSize"
FORWARDING = "syncful.useForwardingToSupportStridedGroups"
LAYOUT = "syncful.useOptimisedLayout"


def options(pairs):
    return {"GCL_OPTIONS": json.dumps(pairs)}


class Options(Case):
    def test_each_method_runs(self):
        for method, algorithm in {**RINGS, "broadcast": "one_shot"}.items():
            size_class = self.ran("allreduce", 4, 4096, **options({"method": method}))
            self.assertEqual(size_class["algorithm"], algorithm)
            self.assertEqual(size_class["reason"], f"forced by method={method} in GCL_OPTIONS")

    def test_rings_also_serve_both_phases_but_broadcast_does_not(self):
        for operation in ("allgather", "reduce_scatter", "reduce_scatter_padded"):
            for method, algorithm in {**RINGS, "broadcast": None}.items():
                self.assertEqual(self.forced(operation, 8, 4096, **options({"method": method})), algorithm)

    def test_a_call_takes_pairs_or_json(self):
        for text in ("method=anticlockwise_ring", '{"method": "anticlockwise_ring"}'):
            self.assertEqual(self.probe(3, "choice", text), ["anticlockwise_ring"] * 3)

    def test_the_variable_overrides_the_program_and_yields_to_tuttis_own(self):
        call = (3, "choice", "method=anticlockwise_ring")
        self.assertEqual(self.probe(*call, GCL_OPTIONS=SAMPLE), ["meet_in_middle_ring"] * 3)
        self.assertIn("GCL_OPTIONS overrides the program's value", self.last.stderr)
        self.assertEqual(self.probe(*call, GCL_OPTIONS=SAMPLE, TUTTI_ALLREDUCE="linear"), ["linear"] * 3)

    def test_auto_broadcasts_while_group_size_times_bytes_is_within_the_limit(self):
        for pairs, most in (({"method": "auto"}, 256), ({LIMIT: "8192", "method": "auto"}, 1024)):
            self.assertEqual(self.ran("allreduce", 8, most, **options(pairs))["algorithm"], "one_shot")
            self.assertNotEqual(self.ran("allreduce", 8, most + 4, **options(pairs))["algorithm"], "one_shot")
        auto = options({"method": "auto"})
        self.assertEqual(self.forced("allreduce", 8, 1024, "--group-size", 2, **auto), "one_shot")
        strided = self.explain("allreduce", 8, 4, "--group-size", 2, "--group-stride", 2, **auto)
        self.assertNotEqual(strided["algorithm"], "one_shot")

    def test_the_limit_is_mentioned_and_yields_to_tuttis_own(self):
        for name, value in (("method", "auto"), (LIMIT, 2048)):
            info = self.info(**options({name: value}))
            (warning,) = info["warnings"]
            self.assertIn(f"{name}={value} in GCL_OPTIONS overrides the tuner", warning)
            self.assertRegex(str(info["inherited"]), "sets one_shot_limit=2 KiB")
            own = {"TUTTI_ALLREDUCE": "auto", **options({name: value})}
            self.assertIsNone(self.forced("allreduce", 8, 256, **own))
            self.assertEqual(self.info(**own)["warnings"], [])

    def test_the_tuner_keeps_to_the_limit(self):
        size_class = self.ran("allreduce", 2, 2048, TUTTI_TUNER="model", **options({LIMIT: 2048}))
        self.assertNotIn("one_shot", [candidate["algorithm"] for candidate in size_class["candidates"]])
        size_class = self.ran("allreduce", 2, 2048, TUTTI_TUNER="model")
        self.assertIn("one_shot", [candidate["algorithm"] for candidate in size_class["candidates"]])

    def test_two_ranks_meet_in_the_middle_on_the_clockwise_ring(self):
        size_class = self.ran("allreduce", 2, 4096, GCL_OPTIONS=SAMPLE)
        self.assertEqual(size_class["algorithm"], "ring")
        self.assertIn("falls back from meet_in_middle_ring, as GCL does", size_class["reason"])

    def test_four_rings_need_an_even_number_of_ranks(self):
        self.assert_all_refuse("an even number of ranks", "method=quad_directional_ring")

    def test_forwarding_sends_only_to_neighbours(self):
        for value, distance in (("true", 1), ("false", 2)):
            graphs = {"GCL_CROSS_REPLICA_COPY_GRAPH_PATH": value, **options({FORWARDING: value})}
            self.assertEqual(self.probe(4, "strided", **graphs), ["2", "4", "2", "4"])
            (graph,) = (self.folder / value).glob("*.dot")
            edges = re.findall(r"(\d+) -> (\d+)", graph.read_text())
            self.assertEqual({abs(int(one) - int(other)) for one, other in edges}, {distance})

    def test_the_layout_says_whose_buffers_are_used(self):
        self.assertIn("own", self.probe(2, "buffers", **options({LAYOUT: "true"})))
        self.assertEqual(self.probe(2, "buffers", **options({LAYOUT: "false"})), ["staged"] * 2)

    def test_every_collective_is_right_when_it_is_staged(self):
        names = [
            one["name"] for one in self.info()["settings"] if one["meaning"].startswith("The algorithm of")
        ]
        self.assertEqual(len(names), 17)
        for name in set(names) - {"barrier"}:
            for way in (["--shared"], ["--in-place"]) if FULL and name != "broadcast" else ([],):
                with self.subTest(name=name, way=way):
                    bench = ["bench", name, "-n", 3, "--sizes", "12,60K", "--time", "1ms", *way]
                    self.tutti(*bench, TUTTI_SLICE_SIZE="8K", **options({LAYOUT: False}))

    def test_options_read_alike_however_they_were_typed(self):
        right = {"one_shot_limit": "8 KiB"} | dict.fromkeys(
            ("allreduce", "allgather", "reduce_scatter"), "meet_in_middle_ring (GCL)"
        )
        forms = saved_forms(SAMPLE) | {
            "clean": SAMPLE,
            "trailing comma": SAMPLE.replace("}", ",}"),
            "single quotes": SAMPLE.replace('"', "'"),
            "quotes kept": f"'{SAMPLE.strip()}'",
            "bare number": SAMPLE.replace('"8192"', "8192"),
        }
        for name, text in forms.items():
            with self.subTest(name):
                self.assertEqual(self.values(GCL_OPTIONS=text), right)

    def test_a_bad_option_raises_invalid_option_on_every_rank(self):
        for name, value, words in (
            ("method", "clockwise", 'method cannot be "clockwise": expected one of auto, clockwise_ring'),
            ("syncful.maxBroadcastSise", "1", f"(did you mean {LIMIT}?)"),
            (LIMIT, "-1", "expected a number of bytes"),
            (LAYOUT, "auto", "expected true or false"),
            (LAYOUT, "7", "expected true or false"),
            (FORWARDING, "2", "expected one of auto, true, false"),
        ):
            self.assert_all_refuse(words, f"{name}={value}")
            self.assert_all_refuse(words, **options({name: value}))

    def test_malformed_json_is_placed(self):
        for text, words in (
            ('{"method": "auto"\n "x": 1}', "line 2, column 4"),
            ("{method:auto}", "put single quotes round it"),
            ("{\u201cmethod\u201d}", "last read: '{\\xe2'"),
            ('["auto"]', "GCL_OPTIONS: expected a JSON object"),
            ("[" * 100000, "nested over 16 deep"),
        ):
            self.assert_refused(words, GCL_OPTIONS=text)

    def test_an_option_without_meaning_is_listed(self):
        self.assertIn(
            "no meaning here", self.outcomes(**options({"syncful.allToAll": "auto"}))["syncful.allToAll"]
        )

    def test_options_of_other_versions_stop_nothing(self):
        old = {"useSynclessCollectives": "true", "maxBytesPerTile": 4096, "useReplicatedImplementation": True}
        pairs = old | {"syncful.allToAll": "other", "method": "anticlockwise_ring"}
        self.assertEqual(self.probe(3, "choice", json.dumps(pairs)), ["anticlockwise_ring"] * 3)
        unlisted = options({"ioTiles.count": 32} | pairs)
        self.assertEqual(self.probe(3, "choice", GCL_NUM_IO_TILES=32, **unlisted), ["anticlockwise_ring"] * 3)
        (line,) = [line for line in self.last.stderr.splitlines() if "unknown" in line]
        self.assertIn("ioTiles.count=32 in GCL_OPTIONS is unknown", line)


class Log(Case):
    def test_the_level(self):
        for level, warns, informs in (
            ("OFF", 0, 0),
            ("ERR", 0, 0),
            ("WARN", 1, 0),
            ("INFO", 1, 1),
            ("TRACE", 1, 1),
        ):
            self.probe(2, "choice", GCL_LOG_LEVEL=level, GCL_LOG_LEVL="1")
            self.assertEqual(
                len(re.findall(r"warning.*did you mean GCL_LOG_LEVEL\?", self.last.stderr)), warns
            )
            self.assertEqual(self.last.stderr.count("on 2 ranks runs"), informs)
        self.assert_refused('GCL_LOG_LEVEL cannot be "LOUD": expected one of TRACE', GCL_LOG_LEVEL="LOUD")

    def test_a_line_for_each_call(self):
        size_class = self.ran("allgather", 2, 64, GCL_API_LOG_LEVEL="INFO")
        self.assertGreater(size_class["calls"], 1)
        for rank in range(2):
            line = f"rank {rank} calls allgather 8 x float32 on 2 ranks: one_shot"
            self.assertEqual(self.last.stderr.count(line), size_class["calls"])
        self.probe(2, "choice", GCL_API_LOG_LEVEL="WARN")
        self.assertEqual(self.last.stderr, "")

    def test_the_destination(self):
        for destination in ("stderr", "stdout", "gcl.log"):
            self.probe(3, "choice", GCL_API_LOG_LEVEL="DEBUG", GCL_LOG_DEST=destination)
            file = self.folder / "gcl.log"
            texts = {**vars(self.last), "gcl.log": file.read_text() if file.exists() else ""}
            for name in ("stderr", "stdout", "gcl.log"):
                self.assertEqual(texts[name].count("calls allreduce"), 3 if name == destination else 0)
        self.assert_all_refuse("GCL_LOG_DEST=gcl.log/x: cannot write the log file", GCL_LOG_DEST="gcl.log/x")


if __name__ == "__main__":
    unittest.main()
