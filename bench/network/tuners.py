"""The measurements of tutti against itself. Each makes its own network, and returns a record."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from grid import LEARNING_CALLS, TUNERS, Cell, Record
from peers import Failure
from race import Effort, Timer, alternate, effort_for, race
from ranks import Ranks, Refused, tutti_job
from testnet import Network

MOST_SMALL_CALLS = 1000
AUTO = "tuner=auto"
FREE = "tuner=auto reorder=on"
CHANGES = [pair for other in ("racks", "slow", "traffic") for pair in (("even", other), (other, "even"))]


def timer(ranks: Ranks, cell: Cell, settings: str) -> Timer:
    return partial(ranks.times, cell, settings)


def settle(ranks: Ranks, cell: Cell, settings: str, most_large_calls: int) -> list[float]:
    least, step, most = (1, 1, most_large_calls) if cell.large else (LEARNING_CALLS, 24, MOST_SMALL_CALLS)
    times = ranks.times(cell, settings, least)
    while len(times) < most and not ranks.tuning(cell, "auto", settings == FREE)["settled"]:
        times += ranks.times(cell, settings, step, len(times))
    return times


def survey(ranks: Ranks, cell: Cell) -> Effort:
    """Has the network probed, which the candidates' settings need."""
    ranks.times(cell, "tuner=model reorder=on", 1)
    return effort_for(cell, ranks.times(cell, "tuner=model", 1 if cell.large else 5))


@dataclass(frozen=True)
class Bench:
    build: Path
    most_large_calls: int

    def catalogue(self, collective: str) -> list[str]:
        info = subprocess.run([self.build / "bin" / "tutti", "info"], capture_output=True, text=True)
        rows = [line.split() for line in info.stdout.partition("\nAlgorithms:\n")[2].splitlines()]
        names = [row[1] for row in rows if row[:1] == [collective]]
        if not names:
            raise Failure(f"`tutti info` lists no algorithm of {collective}: {info.stderr}")
        return names

    def race_forced(
        self, ranks: Ranks, cell: Cell, effort: Effort, seeded: Sequence[str] = ()
    ) -> tuple[str, dict[str, list[float]]]:
        def if_fit(settings: str, calls: int, first_root: int) -> list[float]:
            try:
                return ranks.times(cell, settings, calls, first_root)
            except Refused:
                return []

        plain = [f"{cell.collective}={name}" for name in self.catalogue(cell.collective)]
        listed = [ranks.tuning(cell, "model", reorders)["candidates"] for reorders in (False, True)]
        candidates = [candidate["settings"] for candidate in chain(*listed)]
        entrants: dict[str, Timer] = {settings: partial(if_fit, settings) for settings in plain}
        entrants |= {settings: timer(ranks, cell, settings) for settings in [*candidates, *seeded]}
        return race(entrants, effort, [*(own[0]["settings"] for own in listed), *seeded])

    def best_forced(self, ranks: Ranks, cell: Cell, known: Mapping[Cell, str]) -> tuple[str, Effort]:
        effort = survey(ranks, cell)
        best = known[cell] if cell in known else self.race_forced(ranks, cell, effort)[0]
        ranks.times(cell, best, 1)
        return best, effort

    def settled(self, cell: Cell) -> Record:
        with Network(cell.hosts, cell.layout) as network, tutti_job(network, self.build, cell) as ranks:
            settling = settle(ranks, cell, AUTO, self.most_large_calls)
            leader = ranks.tuning(cell, "auto")["settings"]
            effort = survey(ranks, cell)
            # Taken now, since auto may probe again later.
            candidates, report = ranks.tuning(cell, "model")["candidates"], ranks.report()
            free_candidates = ranks.tuning(cell, "model", True)["candidates"]
            best, timings = self.race_forced(ranks, cell, effort, [leader])
            sides = {"auto": AUTO, "best": best, "simulator": candidates[0]["settings"]}
            batches = alternate({name: timer(ranks, cell, name) for name in sides.values()}, effort)
            return {
                "cell": asdict(cell),
                "best": best,
                "batches": {side: batches[settings] for side, settings in sides.items()},
                "settling": settling,
                "auto": ranks.tuning(cell, "auto"),
                "candidates": candidates,
                "free_candidates": free_candidates,
                "timings": timings,
                "network": report["network"],
                "meeting_seconds": report["meeting_seconds"] / max(1, report["meetings"]),
            }

    def reorder(self, cell: Cell) -> Record:
        """The side `best` is auto with reorder=on."""
        with Network(cell.hosts, cell.layout) as network, tutti_job(network, self.build, cell) as ranks:
            effort = effort_for(cell, settle(ranks, cell, AUTO, self.most_large_calls))
            settle(ranks, cell, FREE, self.most_large_calls)
            batches = alternate({"auto": timer(ranks, cell, AUTO), "best": timer(ranks, cell, FREE)}, effort)
            return {
                "cell": asdict(cell),
                "best": ranks.tuning(cell, "auto", True)["settings"],
                "batches": batches,
                "auto": ranks.tuning(cell, "auto"),
                "sum_order": ranks.report()["sum_order"],
            }

    def alone(self, record: Record) -> Record:
        """The first batches of a cell's best forced algorithm once more, with the same roots."""
        cell = Cell.of(record)
        shared = [time for batch in record["batches"]["best"][:3] for time in batch]
        with Network(cell.hosts, cell.layout) as network, tutti_job(network, self.build, cell) as ranks:
            warm_up = self.best_forced(ranks, cell, {cell: record["best"]})[1].warm_up
            times = ranks.times(cell, record["best"], warm_up + len(shared))[warm_up:]
        return {"cell": record["cell"], "times": times, "shared_times": shared}

    def learning(self, cell: Cell, known: Mapping[Cell, str]) -> Record:
        record: Record = {"cell": asdict(cell), "times": {}, "tunings": {}, "best_times": []}
        with Network(cell.hosts, cell.layout) as network, tutti_job(network, self.build, cell) as reference:
            record["best"], effort = self.best_forced(reference, cell, known)
            for tuner in TUNERS:
                # Between the tuners, so that it meets the same machine.
                times = reference.times(cell, record["best"], effort.warm_up + 2 * effort.batch)
                record["best_times"] += times[effort.warm_up :]
                with tutti_job(network, self.build, cell) as ranks:
                    record["times"][tuner] = ranks.times(cell, f"tuner={tuner}", LEARNING_CALLS)
                    if tuner != "off":
                        record["tunings"][tuner] = ranks.tuning(cell, tuner)
        return record

    def change(self, cell: Cell, before: str, known: Mapping[Cell, str]) -> Record:
        """The cell's layout is the one after the change. Only with reorder=on can sums follow it."""
        record: Record = {"cell": asdict(cell), "before": before}
        with Network(cell.hosts, before) as network, tutti_job(network, self.build, cell) as ranks:
            network.prepare(cell.layout)
            record["times_before"] = ranks.times(cell, FREE, LEARNING_CALLS)
            network.change(cell.layout)
            record["times_after"] = ranks.times(cell, FREE, LEARNING_CALLS, LEARNING_CALLS)
            record["auto"] = ranks.tuning(cell, "auto", True)
            # In a fresh job: in the old one, a tuner that missed the change would mislead its rival too.
            with tutti_job(network, self.build, cell) as reference:
                record["best"], effort = self.best_forced(reference, cell, known)
                sides = {"auto": timer(ranks, cell, FREE), "best": timer(reference, cell, record["best"])}
                record["batches"] = alternate(sides, effort)
        return record

    def replay(self, records: Sequence[Record]) -> list[Record]:
        """What each tuner's first calls would take, from the timings in the records of `settled`."""
        questions = [
            {
                "operation": Cell.of(record).collective,
                "bytes": Cell.of(record).exact_bytes,
                "hosts": Cell.of(record).hosts,
                "network": record["network"],
                "meeting_seconds": record["meeting_seconds"],
                "timings": {
                    one["settings"]: record["timings"][one["settings"]] for one in record["free_candidates"]
                },
            }
            for record in records
        ]
        program = self.build / "bin" / "tutti_replay"
        try:
            done = subprocess.run([program], input=json.dumps(questions), capture_output=True, text=True)
        except OSError as error:
            raise Failure(f"cannot run {program}: {error.strerror}") from error
        if done.returncode != 0:
            raise Failure(f"{program} failed: {done.stderr.strip()}")
        return [
            {"cell": record["cell"], "totals": totals, "best_times": record["timings"][record["best"]]}
            for record, totals in zip(records, json.loads(done.stdout), strict=True)
        ]
