"""The arithmetic and the options of bench/versus. Running it needs the MPI libraries, so no test does."""

import subprocess
import sys
import unittest

import versus
from scores import Run, csv_text, scores_of, table


def run_with(ratios: dict[str, dict[int, list[float]]]) -> Run:
    run: Run = {}
    for peer, sizes in ratios.items():
        lines = [f"pair allreduce {size} {ratio}e-6 1e-6" for size, pairs in sizes.items() for ratio in pairs]
        for case, score in scores_of(peer, "\n".join(["a launcher's remark", *lines])).items():
            run.setdefault(case, []).append(score)
    return run


class Versus(unittest.TestCase):
    def test_a_case_is_the_median_run_of_the_lowest_peer_of_the_median_pair(self) -> None:
        runs = [
            run_with({"a": {8: [9, 1, 3], 1024: [8]}, "b": {8: [2, 0.1, 7], 1024: [9]}}),
            run_with({"a": {8: [1], 1024: [8]}, "b": {8: [6], 1024: [9]}}),
            run_with({"a": {8: [5], 1024: [8]}, "b": {8: [4], 1024: [9]}}),
        ]
        lines = table(runs, "allreduce", self_check=False).splitlines()
        self.assertEqual(" ".join(lines[1].split()), "8 B 2.00 1.00-4.00 b 2.000 1.000 3.00 4.00")
        self.assertEqual(lines[-1], "allreduce: geometric mean 4.00, lowest 2.00")
        self.assertEqual(
            csv_text(runs).splitlines()[1:4], ["allreduce,tutti,8,1", "allreduce,a,8,3", "allreduce,b,8,4"]
        )

    def test_sizes(self) -> None:
        self.assertEqual(versus.sizes("short"), [8, 1024, 16384, 262144, 4194304, 67108864])
        self.assertEqual(versus.sizes("200,1kib,1K"), [200, 1024])

    def test_bad_input_is_named(self) -> None:
        for words, cause in (
            ("--sizes 7", "multiple of 4"),
            ("--peers lam", "'lam' is not one of"),
            ("--runs 0", "positive"),
            ("--operations pingpong -n 3", "even number"),
            ("--operations bandwidth -n 3", "even number"),
            ("--build /nonexistent", "build tutti first"),
        ):
            with self.subTest(words):
                command = [sys.executable, versus.__file__, *words.split()]
                result = subprocess.run(command, capture_output=True, text=True, check=False)
                self.assertNotEqual(result.returncode, 0)
                self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
