"""The arithmetic, the sample and the options of bench/network, on made-up times."""

import subprocess
import sys
import threading
import time
import unittest
from collections import Counter
from dataclasses import asdict

import benchmark
import grid
import scoring
from grid import KIB, MIB, Case, Record
from lanes import Task, run_all
from search import Effort, Timer, alternate, find_fastest
from testnet import LAYOUTS


def record(layout: str = "even", collective: str = "allreduce", **batches: list[list[float]]) -> Record:
    return {"cell": asdict(Case(6, layout, collective, 1536 * KIB)), "batches": batches, "rate": 100_000_000}


def verdicts(found: list[scoring.Figure]) -> list[tuple[float, bool]]:
    return [(round(figure.value, 3), figure.met) for figure in found if "target" in str(figure)]


def scripted(*times: float) -> Timer:
    """These times, and then the last for ever."""
    left = list(times)
    return lambda calls, _: [left.pop(0) if len(left) > 1 else left[0] for _ in range(calls)]


class Figures(unittest.TestCase):
    def test_a_ratio_is_the_median_pair_of_means(self) -> None:
        case = record(auto=[[1, 3], [9, 9], [1, 1]], best=[[1, 1], [1, 1], [2, 2]])
        self.assertEqual(scoring.ratio(case, "auto"), 2)

    def test_each_layout_is_judged_by_its_mean_and_its_worst_case(self) -> None:
        ratios = (("even", 0.8), ("even", 1.25), ("slow", 1.1))
        found = scoring.settled([record(layout, auto=[[ratio]], best=[[1]]) for layout, ratio in ratios])
        self.assertEqual(verdicts(found), [(1, True), (1.25, False), (1.1, False), (1.1, True)])
        self.assertRegex(str(found[1]), "1.250  target at most 1.2: MISSED")

    def test_a_survey_that_missed_the_racks_shows(self) -> None:
        cases = [
            record("racks", auto=[[1]], best=[[1]])
            | {"network": {"racks": [{"hosts": one} for one in racks]}}
            for racks in ([[1, 3, 5], [0, 2, 4]], [[0, 1, 2], [3, 4, 5]], [], [[0, 2, 4]])
        ]
        self.assertEqual(scoring.settled(cases)[-1].value, 0.25)

    def test_the_simulator_needs_four_cases_of_five(self) -> None:
        cases = [record(simulator=[[ratio]], best=[[1]]) for ratio in (1, 0.9, 1.15, 1.1, 1.16)]
        self.assertEqual(verdicts(scoring.simulator(cases)), [(0.8, True)])
        self.assertEqual(verdicts(scoring.simulator(cases[1:])), [(0.75, False)])

    def test_losses_are_summed_before_they_are_divided(self) -> None:
        totals = {"auto": 410, "star": 500, "star_pruned": 420, "model": 400, "off": 900}
        replayed = record(collective="alltoall") | {"best_times": [1, 3], "totals": totals}
        live = record() | {"best_times": [1], "times": {tuner: [1.1] * 200 for tuner in grid.TUNERS}}
        found = scoring.learning([replayed, live])
        self.assertEqual(verdicts(found)[1], (0.75, False))
        self.assertAlmostEqual(found[len(grid.TUNERS)].value, 0.25)
        self.assertIn(scoring.Figure("alltoall: seconds lost by star", 100), found)

    def test_a_baseline_that_lost_nothing_is_not_beaten(self) -> None:
        case = record() | {"best_times": [1], "totals": dict.fromkeys(grid.TUNERS, 190) | {"auto": 300}}
        self.assertEqual([met for _, met in verdicts(scoring.learning([case]))], [False, False])

    def test_open_mpi_and_the_wire(self) -> None:
        cases = [
            record(tutti=[[0.25]], best=[[0.2]], default=[[2]]),
            record(collective="alltoall", tutti=[[1]], best=[[1]], default=[[0.25]]),
        ]
        self.assertAlmostEqual(scoring.wire_limit(cases[0]), 0.2193, 4)
        self.assertEqual(
            verdicts(scoring.openmpi(cases)), [(1.14, True), (1.25, False), (1, True), (1.414, False)]
        )


class Search(unittest.TestCase):
    EFFORT = Effort((1, 1, 3), 1, 3, 0)

    def test_neither_luck_nor_a_stall_decides(self) -> None:
        timers = {"lucky": scripted(0.8, 1.3), "stalled": scripted(1.5, 1), "slow": scripted(9)}
        winner, times = find_fastest(timers | {"unfit": lambda calls, root: []}, self.EFFORT)
        self.assertEqual(winner, "stalled")
        self.assertEqual(
            {name: len(all_) for name, all_ in times.items()}, {"lucky": 5, "stalled": 5, "slow": 1}
        )

    def test_a_required_candidate_reaches_the_last_round(self) -> None:
        self.assertEqual(find_fastest({"a": scripted(2), "b": scripted(9, 1)}, self.EFFORT, ["b"])[0], "b")

    def test_sides_take_turns_and_share_roots(self) -> None:
        log = []
        sides = {name: lambda calls, root, name=name: log.append(f"{name}{root}") or [1.0] for name in "ab"}
        self.assertEqual(alternate(sides, self.EFFORT), {"a": [[1]] * 3, "b": [[1]] * 3})
        self.assertEqual(log, ["a0", "b0", "b1", "a1", "a2", "b2"])


class Plan(unittest.TestCase):
    def test_the_sample_is_balanced(self) -> None:
        cases = list(filter(grid.sampled, grid.cases(grid.HOSTS, LAYOUTS, grid.COLLECTIVES, grid.SIZES)))
        self.assertEqual([sum(case.size == size for case in cases) for size in grid.SIZES], [40, 40, 20, 10])
        self.assertEqual(
            len({(case.layout, case.collective) for case in cases if case.size == 512 * KIB}), 20
        )
        largest = [case for case in cases if case.size == 4 * MIB]
        self.assertEqual(len({(case.layout, case.hosts) for case in largest}), 10)
        self.assertEqual(sorted(Counter(case.collective for case in largest).values()), [2, 2, 3, 3])
        self.assertFalse(any(map(grid.in_half, largest)))

    def test_small_cases_run_alone_and_a_failure_spares_the_rest(self) -> None:
        running, lock = [], threading.Lock()

        def task(size: int) -> Task:
            def measure() -> Record:
                with lock:
                    running.append(size)
                time.sleep(0.02)
                with lock:
                    company = len(running)
                    running.remove(size)
                return {"company": company, "inverse": 1 / (size - MIB)}

            return Task("settled", Case(6, "slow", "allreduce", size), measure)

        sizes = (KIB, 2 * KIB, MIB, 2 * MIB, 3 * MIB)
        results = {done.case.size: result for done, result in run_all([task(size) for size in sizes], 4)}
        self.assertEqual(results.keys(), set(sizes))
        self.assertIsInstance(results[MIB], ZeroDivisionError)
        self.assertEqual([results[size]["company"] for size in sizes[:2]], [1, 1])

    def test_bad_input_is_named(self) -> None:
        for words, cause in (
            ("--parts fast", "'fast' is not one of"),
            ("--hosts 6,1", "at least 2 hosts"),
            ("--build /no/such/folder", "build tutti first"),
        ):
            done = subprocess.run(
                [sys.executable, "-B", benchmark.__file__, *words.split()], capture_output=True
            )
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(cause, done.stderr.decode())


if __name__ == "__main__":
    unittest.main()
