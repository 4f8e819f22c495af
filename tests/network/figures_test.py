"""How bench/figures.py treats the markers of docs/performance.md. No benchmark runs."""

import io
import re
import subprocess
import sys
import tempfile
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import figures
from peers import Failure
from scores import Score, table
from sections import SECTIONS
from sections.mpi import read_comparison
from sections.page import END, START, replace_block

A, B = START.format("a"), START.format("ab")


class Markers(unittest.TestCase):
    def test_only_the_named_block_changes(self):
        page = f"before\n{A}\nold\n{END}\nbetween\n{B}\nother\n{END}\nafter\n"
        renewed = replace_block(page, "a", r"new \1")
        self.assertEqual(renewed, page.replace("old", "\nnew \\1\n"))
        self.assertEqual(replace_block(renewed, "a", r"new \1"), renewed)

    def test_broken_markers_are_errors(self):
        for page, cause in (
            (f"{B}\n{END}\n", "0 times"),
            (f"{A}\n{END}\n{A}\n{END}\n", "2 times"),
            (f"{A}\n", "lacks"),
            (f"{A}\nprose\n{B}\n{END}\n", "lacks"),
        ):
            with self.subTest(page), self.assertRaisesRegex(Failure, cause):
                replace_block(page, "a", "new")

    def test_the_page_has_one_block_for_each_section(self):
        page = figures.PAGE.read_text()
        self.assertCountEqual(re.findall(START.format("(.*)"), page), SECTIONS)
        for name in SECTIONS:
            self.assertIn("|new|", replace_block(page, name, "|new|"))


class Command(unittest.TestCase):
    def test_a_section_that_fails_keeps_its_text_and_pictures(self):
        def fails(context):
            (context.pictures / "half.svg").touch()
            raise Failure("it needs root")

        def works(context):
            (context.pictures / "whole.svg").touch()
            return ["a new table"]

        before = figures.PAGE.read_text()
        with tempfile.TemporaryDirectory() as folder:
            build = Path(folder)
            (build / "bin").mkdir()
            (build / "bin" / "tutti").touch()
            with (
                mock.patch.dict(SECTIONS, scale=fails, memory=works),
                mock.patch(
                    "sys.argv", ["figures", "--build", folder, "--quick", "--only", "scale", "memory"]
                ),
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
                self.assertRaisesRegex(SystemExit, "scale keeps its old text: it needs root"),
            ):
                figures.main()
            after = (build / "figures" / "performance.md").read_text()
            self.assertEqual([path.name for path in (build / "figures" / "images").iterdir()], ["whole.svg"])
        self.assertRegex(after, r"a new table\n\n\*Measured on \d+ cores of .*commit.*quick run")
        self.assertEqual(replace_block(after, "memory", ""), replace_block(before, "memory", ""))
        self.assertEqual(figures.PAGE.read_text(), before)

    def test_resuming_leaves_out_what_this_commit_has_measured(self):
        measure = mock.Mock(return_value=["a table"])
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict(SECTIONS, {"scale": measure, "memory": measure}, clear=True),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            (Path(folder) / "bin").mkdir()
            (Path(folder) / "bin" / "tutti").touch()

            def sections_measured(commit, *words):
                measure.reset_mock()
                with (
                    mock.patch.object(figures, "commit", return_value=commit),
                    mock.patch("sys.argv", ["figures", "--build", folder, "--quick", *words]),
                ):
                    figures.main()
                return measure.call_count

            self.assertEqual(sections_measured("commit 1", "--only", "scale"), 1)
            self.assertEqual(sections_measured("commit 1", "--resume"), 1)
            self.assertEqual(sections_measured("commit 1", "--resume"), 0)
            self.assertEqual(sections_measured("commit 2", "--resume"), 2)
            with self.assertRaisesRegex(SystemExit, "no uncommitted changes"):
                sections_measured("commit 2 with uncommitted changes", "--resume")

    def test_a_quick_run_refuses_the_manual(self):
        command = [sys.executable, "-B", figures.__file__, "--quick", "--build", "/no/such/folder"]
        done = subprocess.run([*command, "--output", figures.PAGE], capture_output=True, text=True)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("does not write into docs/", done.stderr)

    def test_it_reads_the_tables_of_versus(self):
        run = {
            ("pingpong", 8): [Score(2, "a", 2e-6, 1e-6)],
            ("pingpong", 5000): [Score(0.5, "a", 1e-3, 2e-3)],
            ("reduce_scatter", 8): [Score(30, "a", 3e-5, 1e-6)],
        }
        tables = [table([run], operation, False) for operation in ("pingpong", "reduce_scatter")]
        comparison = read_comparison("\n\n".join(["peers: a 1.0", *tables]))
        self.assertEqual(comparison.rows(), [["pingpong", "2.00", "0.50"], ["reduce_scatter", "30.0"]])
        self.assertEqual(comparison.microseconds["pingpong"], {"8 B": "1.000", "5,000 B": "2,000"})


if __name__ == "__main__":
    unittest.main()
