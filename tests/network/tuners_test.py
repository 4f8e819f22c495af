"""Every tuner on every layout: results are right, and all ranks run the same algorithm. No time is judged."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import needs
from grid import COLLECTIVES, KIB, TUNERS, Case
from ranks import Ranks, Refused, tutti_job
from testnet import LAYOUTS, Network

BUILD = Path(os.environ["BUILD"])
SIZE = 24 * KIB


class Tuners(unittest.TestCase):
    def agree(self, ranks: Ranks, case: Case, settings: str, count: int, size: int) -> set[str]:
        """The algorithms that ran. A wrong element ends the job, and so fails the test."""
        calls = ranks.calls(case, settings, count)
        for number, call in enumerate(calls):
            self.assertNotEqual(call.algorithms[0], "")
            self.assertEqual(
                call.algorithms, call.algorithms[:1] * size, f"{case}, {settings}, call {number}"
            )
        return {call.algorithms[0] for call in calls}

    def run_tuners(self, layout: str, hosts: int, ranks_per_host: int = 1) -> None:
        cases = [Case(hosts, layout, collective, SIZE) for collective in COLLECTIVES]
        with Network(hosts) as network:
            needs.prepare_or_skip(network, layout)
            network.change(layout)
            for tuner in TUNERS:
                with tutti_job(network, BUILD, cases[0], ranks_per_host) as ranks:
                    count = 4 if tuner in ("off", "model") else 32
                    for case in cases:
                        settings = f"tuner={tuner} tuner_trials=2"
                        ran = self.agree(ranks, case, settings, count, hosts * ranks_per_host)
                        if tuner == "star":
                            self.assertGreater(len(ran), 1, "agreement means little if nothing switches")

    def test_each_layout(self) -> None:
        with ThreadPoolExecutor(len(LAYOUTS)) as pool:
            runs = {layout: pool.submit(self.run_tuners, layout, 4) for layout in LAYOUTS}
        for layout, run in runs.items():
            with self.subTest(layout):
                run.result()

    def test_two_ranks_on_each_host(self) -> None:
        self.run_tuners("racks", 3, ranks_per_host=2)

    def test_layouts_change_during_calls(self) -> None:
        cases = [Case(4, "even", collective, SIZE) for collective in COLLECTIVES]
        with (
            Network(4) as network,
            tutti_job(network, BUILD, cases[0]) as ranks,
            ThreadPoolExecutor() as pool,
        ):
            for layout in ("even", "racks", "even", "slow", "traffic", "even"):
                changing = pool.submit(network.change, layout)
                for case in cases:
                    self.agree(ranks, case, "", 50, 4)
                changing.result()

    def test_every_candidate_can_be_forced(self) -> None:
        cases = [Case(4, "racks", collective, SIZE) for collective in COLLECTIVES]
        with Network(4, "racks") as network, tutti_job(network, BUILD, cases[0]) as ranks:
            with self.assertRaisesRegex(Refused, "two"):
                ranks.calls(cases[1], "alltoall=two_proc", 1)
            for case in cases:
                self.agree(ranks, case, "tuner=model", 1, 4)
                candidates = ranks.tuning(case, "model")["candidates"]
                self.assertGreater(len(candidates), 1)
                for candidate in candidates:
                    ran = self.agree(ranks, case, candidate["settings"], 2, 4)
                    self.assertEqual(ran, {candidate["algorithm"]})


if __name__ == "__main__":
    needs.main()
