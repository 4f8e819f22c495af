import os
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
LIBRARY = str(BUILD / "lib/libtutti.so")
TUTTI = str(BUILD / "bin/tutti")


class Case(unittest.TestCase):
    def side_by_side(self, body, cases):
        """Most of a case is waiting."""
        with ThreadPoolExecutor(4) as pool:
            runs = {case: pool.submit(body, *case) for case in cases}
        for case, run in runs.items():
            with self.subTest(case):
                run.result()

    def assert_errors(self, job, ranks, *patterns):
        for answer in job.answers(ranks):
            self.assertIsNotNone(answer, "a rank hangs or has crashed")
            for pattern in patterns:
                self.assertRegex(answer.error or "no error", pattern)

    def assert_sums(self, job, ranks, line):
        job.send(ranks, line)
        outcomes = [answer and (answer.error or answer.result) for answer in job.answers(ranks)]
        self.assertEqual(outcomes, [len(ranks)] * len(ranks))

    def doctor_says(self, words, *arguments, start=subprocess.Popen):
        """Its output, once that holds the words."""
        deadline = time.monotonic() + 30
        while True:
            with start([TUTTI, "doctor", *map(str, arguments)], stdout=subprocess.PIPE) as doctor:
                output = doctor.communicate()[0]
            output = output if isinstance(output, str) else output.decode()
            if words in output or time.monotonic() > deadline:
                self.assertIn(words, output)
                return output
            time.sleep(0.2)
