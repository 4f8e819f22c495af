"""Measures the tuner on the test network, and prints each figure beside its target.

parts:
  settled    auto against the best forced algorithm, in every case
  simulator  the simulator's first choice against that best, from the same measurements
  learning   time lost in the first 200 calls: live, and replayed from the latest results of settled
  change     auto against the new best, 200 calls after the layout has changed
  reorder    auto, whose sums keep one order, against auto with reorder=on
  openmpi    tutti with no settings against Open MPI
  loops      allgather against loops of sends and receives
  sharing    what running several networks at once did to the latest results of settled

docs/performance.md gives the method.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "versus"))

import grid
import loops
import openmpi
from grid import Case, Record
from lanes import LANES_PER_CORE, Task, run_all
from peers import OPEN_MPI, Failure, build_program
from scoring import FIGURES, row
from store import Store
from testnet import LAYOUTS, Network, NetworkError
from tuners import CHANGES, Bench
from versus import names_from, positive, sizes, usable_cores

HERE = Path(__file__).resolve().parent
PARTS = ("settled", "simulator", "learning", "change", "reorder", "openmpi", "loops", "sharing")


def host_counts(text: str) -> list[int]:
    counts = list(dict.fromkeys(map(positive, text.split(","))))
    if min(counts) < 2:
        raise argparse.ArgumentTypeError("a network has at least 2 hosts")
    return counts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--parts", type=names_from(PARTS), default="all", help="all, or a list with commas")
    add("--hosts", type=host_counts, default=grid.HOSTS, help="for settled, simulator and reorder (6,8)")
    add("--sizes", type=sizes, help="for the same three (1K,64K, and a sample of the cases of 512K,4M)")
    add("--layouts", type=names_from(LAYOUTS), default="all", help=f"of {', '.join(LAYOUTS)}")
    add("--collectives", type=names_from(grid.COLLECTIVES), default="all", help=", ".join(grid.COLLECTIVES))
    add("--settle", type=positive, default=40, help="the most calls that auto gets above 64K (40)")
    lanes = LANES_PER_CORE * usable_cores()
    add("--lanes", type=positive, default=lanes, help=f"1 runs one network at a time ({lanes})")
    add("--build", type=Path, default="build/release", help="the folder that holds bin/bench_network")
    add("--results", type=Path, help="the folder for the JSON files (BUILD/network)")
    add("--plots", type=Path, help="the folder for the SVG files (as for the results)")
    add("--reuse", action="store_true", help="measure nothing: replay, print and draw the latest results")
    return parser.parse_args()


class Run:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.bench = Bench(arguments.build.resolve(), arguments.settle)
        self.store = Store(arguments.results or arguments.build / "network")
        self.start = time.monotonic()
        self.failures: list[str] = []

    def wants(self, *parts: str) -> bool:
        return any(part in self.arguments.parts for part in parts)

    def cases(self, hosts: Sequence[int], sizes: Sequence[int]) -> list[Case]:
        return grid.cases(hosts, self.arguments.layouts, self.arguments.collectives, sizes)

    def say(self, text: str) -> None:
        minutes, seconds = divmod(round(time.monotonic() - self.start), 60)
        print(f"{minutes:2}:{seconds:02} {text}", file=sys.stderr, flush=True)

    def perform(self, tasks: Sequence[Task]) -> list[Record]:
        """A failure costs only its own case, and an interruption only those that are running."""
        records: dict[str, list[Record]] = {task.part: [] for task in tasks}
        for part in records:
            self.store.save(part, [])
        for number, (task, result) in enumerate(run_all(tasks, self.arguments.lanes), 1):
            if isinstance(result, Exception):
                self.failures.append(f"{task.part}, {task.case}: {type(result).__name__}: {result}")
                self.say(self.failures[-1])
                continue
            records[task.part].append(result)
            self.store.save(task.part, records[task.part])
            self.say(f"{number}/{len(tasks)} {task.part}: {row(task.part, result)}")
        return [record for group in records.values() for record in group]

    def check_machine(self) -> None:
        for name in ("bench_network", "tutti"):
            if not (program := self.bench.build / "bin" / name).exists():
                raise Failure(f"{program} does not exist: build tutti first, or give --build")
        with Network(2) as network:
            for layout in self.arguments.layouts:
                network.prepare(layout)

    def measure(self) -> None:
        self.check_machine()
        known: dict[Case, str] = {}
        if self.wants("settled", "simulator"):
            cases = self.cases(self.arguments.hosts, self.arguments.sizes or grid.SIZES)
            cases = [case for case in cases if self.arguments.sizes or grid.sampled(case)]
            records = self.perform(
                [Task("settled", case, partial(self.bench.settled, case)) for case in cases]
            )
            known = {Case.of(record): record["best"] for record in records}
        self.perform(self.live_tasks(known))
        if self.wants("reorder"):
            self.perform(self.reorder_tasks())
        if self.wants("openmpi"):
            self.perform(self.openmpi_tasks())
        if self.wants("loops"):
            self.perform(self.loop_tasks())
        if self.wants("sharing"):
            self.perform(self.sharing_tasks())

    def live_tasks(self, known: dict[Case, str]) -> list[Task]:
        tasks = []
        for case in self.cases([grid.LIVE_HOSTS], [grid.LIVE_SIZE]):
            if self.wants("learning"):
                tasks.append(Task("learning", case, partial(self.bench.learning, case, known)))
            for before, after in CHANGES if self.wants("change") else []:
                if after == case.layout and before in self.arguments.layouts:
                    tasks.append(Task("change", case, partial(self.bench.change, case, before, known)))
        return tasks

    def reorder_tasks(self) -> list[Task]:
        cases = self.cases(self.arguments.hosts, self.arguments.sizes or grid.REORDER_SIZES)
        cases = [
            case for case in cases if case.collective == "allreduce" and case.layout in grid.REORDER_LAYOUTS
        ]
        return [Task("reorder", case, partial(self.bench.reorder, case)) for case in cases]

    def openmpi_tasks(self) -> list[Task]:
        cases = [
            case for case in self.cases([openmpi.HOSTS], [openmpi.SIZE]) if case.layout in openmpi.LAYOUTS
        ]
        if not cases:
            return []
        compare = partial(
            openmpi.compare, self.bench, build_program(OPEN_MPI, self.bench.build, HERE / "mpi_rank.cpp")
        )
        # Open MPI never sleeps in a call, so it needs the whole machine.
        return [Task("openmpi", case, partial(compare, case), alone=True) for case in cases]

    def loop_tasks(self) -> list[Task]:
        cases = [case for case in self.cases([loops.HOSTS], loops.SIZES) if loops.covers(case)]
        return [Task("loops", case, partial(loops.compare, self.bench, case), alone=True) for case in cases]

    def sharing_tasks(self) -> list[Task]:
        records = {Case.of(record): record for record in self.store.load("settled")[1]}
        cases = [case for case in records if grid.LIVE_SIZE <= case.size <= grid.MIB and grid.in_half(case)]
        return [Task("sharing", case, partial(self.bench.alone, records[case]), alone=True) for case in cases]

    def replay(self) -> None:
        self.store.save("replay", [])
        if records := [record for record in self.store.load("settled")[1] if not Case.of(record).live]:
            try:
                self.store.save("replay", self.bench.replay(records))
            except Failure as failure:
                self.failures.append(f"replay: {failure}")

    def show(self) -> dict[str, list[Record]]:
        results, summary = {}, []
        for part in FIGURES:
            if not self.wants("learning" if part == "replay" else part):
                continue
            conditions, results[part] = self.store.load("settled" if part == "simulator" else part)
            if results[part]:
                print(f"\n{part} ({conditions})", *(row(part, record) for record in results[part]), sep="\n")
            summary += [
                f"\n{part}",
                *(FIGURES[part](results[part]) if results[part] else ["no case was measured"]),
            ]
        print(*summary, sep="\n", flush=True)
        return results

    def draw(self, results: dict[str, list[Record]]) -> None:
        folder = self.bench.build.parent / "plots-venv"
        python = folder / "bin" / "python3"
        try:
            if not (folder / "requirements.txt").exists():
                self.say(f"installing matplotlib into {folder}")
                subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
                subprocess.run([python, "-m", "pip", "install", "-qr", HERE / "requirements.txt"], check=True)
                (folder / "requirements.txt").write_text((HERE / "requirements.txt").read_text())
            command = [python, HERE / "plots.py", self.arguments.plots or self.store.folder]
            environment = os.environ | {"PYTHONPATH": str(HERE.parent / "versus")}
            subprocess.run(command, input=json.dumps(results), text=True, env=environment, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.failures.append(f"drawing: {error}")


def main() -> None:
    run = Run(parse_arguments())
    try:
        if not run.arguments.reuse:
            run.measure()
        if run.wants("learning"):
            run.replay()
        results = run.show()
        if not any(results.values()):
            run.failures.append("these options leave no case")
        elif any(records for part, records in results.items() if part not in ("reorder", "loops", "sharing")):
            run.draw(results)
    except (Failure, NetworkError) as failure:
        run.failures.append(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
    if run.failures:
        sys.exit("\n".join(f"network: {failure}" for failure in run.failures))


if __name__ == "__main__":
    main()
