"""The measurements of tutti against itself. Each makes its own network, and returns a record."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from grid import LEARNING_CALLS, TUNERS, Case, Record
from peers import Failure
from ranks import Ranks, Refused, tutti_job
from search import Effort, Timer, alternate, effort_for, find_fastest
from testnet import Network

MOST_SMALL_CALLS = 1000
AUTO = "tuner=auto"
FREE = "tuner=auto reorder=on"
CHANGES = [pair for other in ("racks", "slow", "traffic") for pair in (("even", other), (other, "even"))]


def timer(ranks: Ranks, case: Case, settings: str) -> Timer:
    return partial(ranks.times, case, settings)


def settle(ranks: Ranks, case: Case, settings: str, most_large_calls: int) -> list[float]:
    least, step, most = (1, 1, most_large_calls) if case.large else (LEARNING_CALLS, 24, MOST_SMALL_CALLS)
    times = ranks.times(case, settings, least)
    while len(times) < most and not ranks.tuning(case, "auto", settings == FREE)["settled"]:
        times += ranks.times(case, settings, step, len(times))
    return times


def survey(ranks: Ranks, case: Case) -> Effort:
    """Has the network probed, which the candidates' settings need."""
    ranks.times(case, "tuner=model reorder=on", 1)
    return effort_for(case, ranks.times(case, "tuner=model", 1 if case.large else 5))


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

    def search_forced(
        self, ranks: Ranks, case: Case, effort: Effort, required: Sequence[str] = ()
    ) -> tuple[str, dict[str, list[float]]]:
        def if_fit(settings: str, calls: int, first_root: int) -> list[float]:
            try:
                return ranks.times(case, settings, calls, first_root)
            except Refused:
                return []

        plain = [f"{case.collective}={name}" for name in self.catalogue(case.collective)]
        listed = [ranks.tuning(case, "model", reorders)["candidates"] for reorders in (False, True)]
        candidates = [candidate["settings"] for candidate in chain(*listed)]
        timers: dict[str, Timer] = {settings: partial(if_fit, settings) for settings in plain}
        timers |= {settings: timer(ranks, case, settings) for settings in [*candidates, *required]}
        return find_fastest(timers, effort, [*(own[0]["settings"] for own in listed), *required])

    def best_forced(self, ranks: Ranks, case: Case, known: Mapping[Case, str]) -> tuple[str, Effort]:
        effort = survey(ranks, case)
        best = known[case] if case in known else self.search_forced(ranks, case, effort)[0]
        ranks.times(case, best, 1)
        return best, effort

    def settled(self, case: Case) -> Record:
        with Network(case.hosts, case.layout) as network, tutti_job(network, self.build, case) as ranks:
            settling = settle(ranks, case, AUTO, self.most_large_calls)
            chosen = ranks.tuning(case, "auto")["settings"]
            effort = survey(ranks, case)
            # Taken now, since auto may probe again later.
            candidates, report = ranks.tuning(case, "model")["candidates"], ranks.report()
            free_candidates = ranks.tuning(case, "model", True)["candidates"]
            best, timings = self.search_forced(ranks, case, effort, [chosen])
            sides = {"auto": AUTO, "best": best, "simulator": candidates[0]["settings"]}
            batches = alternate({name: timer(ranks, case, name) for name in sides.values()}, effort)
            return {
                "cell": asdict(case),
                "best": best,
                "batches": {side: batches[settings] for side, settings in sides.items()},
                "settling": settling,
                "auto": ranks.tuning(case, "auto"),
                "candidates": candidates,
                "free_candidates": free_candidates,
                "timings": timings,
                "network": report["network"],
                "meeting_seconds": report["meeting_seconds"] / max(1, report["meetings"]),
            }

    def reorder(self, case: Case) -> Record:
        """The side `best` is auto with reorder=on."""
        with Network(case.hosts, case.layout) as network, tutti_job(network, self.build, case) as ranks:
            effort = effort_for(case, settle(ranks, case, AUTO, self.most_large_calls))
            settle(ranks, case, FREE, self.most_large_calls)
            batches = alternate({"auto": timer(ranks, case, AUTO), "best": timer(ranks, case, FREE)}, effort)
            return {
                "cell": asdict(case),
                "best": ranks.tuning(case, "auto", True)["settings"],
                "batches": batches,
                "auto": ranks.tuning(case, "auto"),
                "sum_order": ranks.report()["sum_order"],
            }

    def alone(self, record: Record) -> Record:
        """The first batches of a case's best forced algorithm once more, with the same roots."""
        case = Case.of(record)
        shared = [time for batch in record["batches"]["best"][:3] for time in batch]
        with Network(case.hosts, case.layout) as network, tutti_job(network, self.build, case) as ranks:
            warm_up = self.best_forced(ranks, case, {case: record["best"]})[1].warm_up
            times = ranks.times(case, record["best"], warm_up + len(shared))[warm_up:]
        return {"cell": record["cell"], "times": times, "shared_times": shared}

    def learning(self, case: Case, known: Mapping[Case, str]) -> Record:
        record: Record = {"cell": asdict(case), "times": {}, "tunings": {}, "best_times": []}
        with Network(case.hosts, case.layout) as network, tutti_job(network, self.build, case) as reference:
            record["best"], effort = self.best_forced(reference, case, known)
            for tuner in TUNERS:
                # Between the tuners, so that it meets the same machine.
                times = reference.times(case, record["best"], effort.warm_up + 2 * effort.batch)
                record["best_times"] += times[effort.warm_up :]
                with tutti_job(network, self.build, case) as ranks:
                    record["times"][tuner] = ranks.times(case, f"tuner={tuner}", LEARNING_CALLS)
                    if tuner != "off":
                        record["tunings"][tuner] = ranks.tuning(case, tuner)
        return record

    def change(self, case: Case, before: str, known: Mapping[Case, str]) -> Record:
        """The case's layout is the one after the change. Only with reorder=on can sums follow it."""
        record: Record = {"cell": asdict(case), "before": before}
        with Network(case.hosts, before) as network, tutti_job(network, self.build, case) as ranks:
            network.prepare(case.layout)
            record["times_before"] = ranks.times(case, FREE, LEARNING_CALLS)
            network.change(case.layout)
            record["times_after"] = ranks.times(case, FREE, LEARNING_CALLS, LEARNING_CALLS)
            record["auto"] = ranks.tuning(case, "auto", True)
            # In a fresh job: in the old one, a tuner that missed the change would mislead the baseline too.
            with tutti_job(network, self.build, case) as reference:
                record["best"], effort = self.best_forced(reference, case, known)
                sides = {"auto": timer(ranks, case, FREE), "best": timer(reference, case, record["best"])}
                record["batches"] = alternate(sides, effort)
        return record

    def replay(self, records: Sequence[Record]) -> list[Record]:
        """What each tuner's first calls would take, from the timings in the records of `settled`."""
        questions = [
            {
                "operation": Case.of(record).collective,
                "bytes": Case.of(record).exact_bytes,
                "hosts": Case.of(record).hosts,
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
