"""Programs that were compiled against release 0.1.0, and files that it wrote, on today's build."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASED = HERE / "0.1.0"
BUILD = Path(os.environ.get("BUILD", HERE.parents[1] / "build" / "release"))
TUTTI = BUILD / "bin" / "tutti"
CLEAN = {name: value for name, value in os.environ.items() if not re.match("(TUTTI|GCL|CCL|OMPI)_", name)}


def run(*command, **variables):
    environment = CLEAN | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        [*map(str, command)], env=environment, capture_output=True, text=True, timeout=300
    )
    if result.returncode != 0:
        raise AssertionError(f"{command} gave {result.returncode}\n{result.stdout}\n{result.stderr}")
    return result


def members(value, path=""):
    """The path and the type of everything but null. The entries of a list share a path."""
    if isinstance(value, dict):
        return {(path, dict)}.union(*(members(one, f"{path}.{key}") for key, one in value.items()))
    if isinstance(value, list):
        return {(path, list)}.union(*(members(one, f"{path}[]") for one in value))
    return set() if value is None else {(path, type(value))}


def only(names, value):
    return {name: value[name] for name in names.split()}


class Programs(unittest.TestCase):
    def test_the_library_has_the_name_that_they_load(self):
        self.assertTrue((BUILD / "lib" / "libtutti.so.0").exists())

    def test_every_struct_is_read_within_its_size(self):
        self.assertEqual(run(BUILD / "bin" / "released_structs").stdout, "all is right\n")


class Report(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        rank = ["sh", "-c", 'TUTTI_HOST=host$TUTTI_RANK exec "$0"', BUILD / "bin" / "released_reported"]
        cls.today = json.loads(run(TUTTI, "run", "-n", 4, "--bind", "none", "--grace", 60, *rank).stdout)
        cls.released = json.loads((RELEASED / "report.json").read_text())

    def size_class(self, communicator, operation):
        size_classes = self.today["communicators"][communicator]["collectives"]
        return next(size_class for size_class in size_classes if size_class["operation"] == operation)

    def test_every_member_is_there_with_its_type(self):
        # Loopback has no racks, so files.cpp looks at those.
        released = {member for member in members(self.released) if ".racks[]" not in member[0]}
        self.assertGreater(len(released), 60)
        self.assertEqual(released - members(self.today), set())

    def test_what_does_not_depend_on_timing_is_equal(self):
        def facts(report):
            return only("format rank left_out passed_on", report), [
                (
                    only("name ranks hosts transport", section),
                    [
                        only("operation arithmetic tuner smallest largest calls clocked_calls", size_class)
                        for size_class in section["collectives"]
                    ],
                )
                for section in report["communicators"]
            ]

        self.assertEqual(facts(self.today), facts(self.released))
        forced = "name algorithm settings reason settled candidates switches switch_count gain"
        released = self.released["communicators"][0]["collectives"][0]
        self.assertEqual(only(forced, self.size_class(0, "allreduce")), only(forced, released))

    def test_times_are_seconds_and_hold_the_wait_for_a_late_rank(self):
        barrier = self.size_class(0, "barrier")
        self.assertTrue(0.4 < barrier["seconds"] < 300, barrier)
        (late,) = [one for one in barrier["late"] if one["rank"] == 2]
        self.assertTrue(0 < late["seconds"] < 300 and 0 < late["calls"] <= barrier["compared_calls"], barrier)

    def test_switches_lead_to_the_leader(self):
        size_class = self.size_class(1, "allgather")
        self.assertEqual(size_class["switches"][-1]["to"], size_class["name"])
        self.assertEqual(size_class["switch_count"], len(size_class["switches"]))
        self.assertEqual(size_class["gain"]["over"], "nothing")
        self.assertIn(
            size_class["settings"], [one["settings"] for one in size_class["candidates"] if one["calls"] > 0]
        )


class TuningFile(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.path = self.folder / "tuning.json"
        self.released = json.loads((RELEASED / "tuning.json").read_text())

    def tune(self, ranks):
        return run(
            TUTTI, "tune", "gather", "-n", ranks, "--sizes", "1K", "--time", "50ms", "--file", self.path
        )

    def test_a_job_on_one_host_follows_each_lesson(self):
        self.tune(2)
        here = only("hardware transport", json.loads(self.path.read_text())["venues"][0])
        platform = self.released["venues"][0]
        platform.update(here)
        self.path.write_text(json.dumps(self.released))
        report = self.folder / "report.json"
        for lesson in platform["lessons"]:
            with self.subTest(lesson):
                kind = "float16" if lesson["arithmetic"] == "float16" else "float32"
                data = ["--sizes", lesson["bytes"], "--type", kind] if lesson["bytes"] else []
                job = run(
                    *(TUTTI, "bench", lesson["operation"], "-n", 2, "--calls", 5, *data),
                    TUTTI_DETERMINISTIC=lesson["arithmetic"] == "deterministic",
                    TUTTI_REORDER="on",
                    TUTTI_TUNING_FILE=self.path,
                    TUTTI_TUNING_MODE="freeze",
                    TUTTI_REPORT_FILE=report,
                )
                self.assertNotIn("tuning", job.stderr)
                (size_class,) = [
                    size_class
                    for size_class in json.loads(report.read_text())["communicators"][0]["collectives"]
                    if size_class["operation"] == lesson["operation"]
                    and size_class["smallest"] <= lesson["bytes"] <= size_class["largest"]
                ]
                self.assertEqual(size_class["settings"], lesson["settings"])
                self.assertIn("in the tuning file", size_class["reason"])

    def test_every_lesson_survives_a_jobs_save(self):
        self.path.write_text((RELEASED / "tuning.json").read_text())
        # No platform of the file has three ranks on one host, so this job replaces nothing.
        self.assertNotIn("left out", self.tune(3).stderr)
        saved = json.loads(self.path.read_text())
        self.assertEqual(only("format version", saved), only("format version", self.released))
        self.assertIn('"gather"', self.path.read_text())
        self.assertEqual(saved["venues"][: len(self.released["venues"])], self.released["venues"])


if __name__ == "__main__":
    unittest.main()
