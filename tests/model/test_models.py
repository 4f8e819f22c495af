"""spin finds no fault in the models of the protocols, and one in each broken variant."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMPILER = os.environ.get("CC", "cc")


@unittest.skipUnless(shutil.which("spin"), "it needs Debian's package spin")
class Models(unittest.TestCase):
    def check(self, name):
        model = HERE / name
        broken = re.findall(r"#define BROKEN_(\w+) (\d+)", model.read_text())
        self.assertTrue(broken)
        with tempfile.TemporaryDirectory() as folder:

            def run(*command, **variables):
                result = subprocess.run(
                    command,
                    cwd=folder,
                    env=os.environ | variables,
                    capture_output=True,
                    text=True,
                    check=False,
                )
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
                return result.stdout

            run("spin", f"-P{COMPILER} -E -x c", "-a", model)
            run(COMPILER, "-w", "-DSAFETY", "-DNOFAIR", "-o", "pan", "pan.c")
            output = run("./pan", "-n", "-w20", "-m100000", VARIANT="0")
            self.assertIn("errors: 0", output)
            self.assertNotRegex(output, "too small|not completed")
            print(name, re.search(r"\d+ states", output)[0])
            for fault, number in broken:
                with self.subTest(fault):
                    output = run("./pan", "-n", "-w20", "-m100000", VARIANT=number)
                    self.assertRegex(output, r"pan:1: (assertion violated|invalid end state)")

    def test_slots_and_buffers(self):
        self.check("ring.pml")

    def test_sleeping_and_waking(self):
        self.check("sleep.pml")

    def test_threads_that_share_the_work(self):
        self.check("driving.pml")

    def test_work_without_the_lock(self):
        self.check("unlocking.pml")

    def test_two_calls_under_way(self):
        self.check("window.pml")

    def test_resuming_on_a_new_connection(self):
        self.check("resuming.pml")

    def test_agreeing_to_grow(self):
        self.check("growing.pml")


if __name__ == "__main__":
    unittest.main()
