"""Runs the tutti command under other libraries' variables. Keyword arguments in capitals are variables."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SAMPLES = HERE / "samples"
BIN = Path(os.environ.get("BUILD", HERE.parents[1] / "build" / "release")) / "bin"
TUTTI = BIN / "tutti"
FULL = os.environ.get("FULL_TESTS") == "1"
CLEAN = {name: value for name, value in os.environ.items() if not re.match("(TUTTI|GCL|CCL|OMPI)_", name)}

TWO_A_HOST = "export TUTTI_HOST=host$((TUTTI_RANK / 2))"


def saved_forms(text):
    """The same file, as editors and people change it."""
    return {
        "CRLF": text.replace("\n", "\r\n"),
        "CR": text.replace("\n", "\r"),
        "BOM": "\ufeff" + text,
        "capitals": text.upper(),
        "comment": "# from the wiki\n" + text,
        "blank lines": "\n" + text.replace("\n", "\n\n"),
        "spaces": text.replace(" ", " \t ").replace("\n", "  \n  "),
        "no-break spaces": text.replace(" ", "\u00a0"),
        "no last newline": text.rstrip(),
    }


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, text):
        """Commands run in the folder, so the name is the path."""
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(text.encode())
        return name

    def tutti(self, *words, status=0, **variables):
        environment = {**CLEAN, "HOME": self.folder, "TUTTI_TIMEOUT": 60, **variables}
        result = subprocess.run(
            [TUTTI, *map(str, words)],
            env={name: str(value) for name, value in environment.items()},
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(result.returncode, status, f"{words} {variables}\n{result.stdout}\n{result.stderr}")
        return result

    def job(self, ranks, *program, first=":", **options):
        """Each rank runs the shell command `first`, and then the program."""
        shell = ["sh", "-c", first + '; exec "$@"', "rank"]
        return self.tutti("run", "-n", ranks, "--bind", "none", "--grace", 60, *shell, *program, **options)

    def probe(self, ranks, *words, **options):
        """What each rank of probe.cpp saw. The whole output is left in `last`."""
        self.last = self.job(ranks, BIN / "foreign_probe", *words, **options)
        return [seen for _, seen in sorted(re.findall(r"^saw (\d) (.*)$", self.last.stdout, re.M))]

    def ran(self, operation, ranks, size, *options, **variables):
        """The report's entry for calls whose results are checked. The whole output is left in `last`."""
        sizes = [] if operation == "barrier" else ["--sizes", size]
        bench = [TUTTI, "bench", operation, *sizes, "--time", "1ms", "--format", "json", *options]
        self.last = self.job(ranks, *bench, TUTTI_REPORT_FILE="report.json", **variables)
        self.report = json.loads((self.folder / "report.json").read_text())["communicators"][0]
        size_classes = [
            size_class for size_class in self.report["collectives"] if size_class["operation"] == operation
        ]
        return max(size_classes, key=lambda one: one["smallest"] <= size <= one["largest"])

    def explain(self, operation, ranks, size, *options, **variables):
        """The first line of each row of `tutti explain`."""
        sizes = [] if operation == "barrier" else ["--bytes", size]
        text = self.tutti("explain", operation, "--ranks", ranks, *sizes, *options, **variables).stdout
        return dict(reversed(re.findall(r"^  (\w+) +(.*)$", text, re.M)))

    def forced(self, *call, **variables):
        """The algorithm, or None where tutti chooses."""
        rows = self.explain(*call, **variables)
        return rows["algorithm"] if re.match("forced by|.* falls back", rows["why"]) else None

    def info(self, **variables):
        return json.loads(self.tutti("info", "--json", **variables).stdout)

    def values(self, **variables):
        """Of the settings that other libraries' names have given."""
        return {one["name"]: one["value"] for one in self.info(**variables)["settings"] if one["given_as"]}

    def outcomes(self, **variables):
        return {one["given"].split("=")[0]: one["outcome"] for one in self.info(**variables)["inherited"]}

    def assert_refused(self, words, **variables):
        self.assertIn(words, self.tutti("info", status=1, **variables).stderr)

    def assert_warned(self, words, **variables):
        self.assertIn(words, "\n".join(self.info(**variables)["warnings"]))

    def assert_all_refuse(self, words, *arguments, ranks=3, **options):
        """No rank finishes a call, and each names the cause."""
        self.assertEqual(self.probe(ranks, "choice", *arguments, status=1, **options), [])
        lines = self.last.stdout.splitlines()
        self.assertEqual(len(lines), ranks, lines)
        for line in lines:
            self.assertRegex(line, f"^invalid_option: .*{re.escape(words)}")
