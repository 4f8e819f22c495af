"""From the records of a part to its figures, each beside its target."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, mean, median

from grid import LEARNING_CALLS, TUNERS, Case, Record
from testnet import LAYOUTS

TCP_PAYLOAD_SHARE = 1448 / 1514
"""Of a full Ethernet frame, with TCP's timestamps."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        below = self.at_most is None or self.value <= self.at_most
        return below and (self.at_least is None or self.value >= self.at_least)

    def __str__(self) -> str:
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = " ".join(f"{words} {bound:g}" for words, bound in bounds.items() if bound is not None)
        verdict = f"target {target}: {'met' if self.met else 'MISSED'}" if target else ""
        return f"{self.name:<72}{self.value:8.3f}  {verdict}".rstrip()


def seconds(record: Record, side: str) -> float:
    return mean(float(time) for batch in record["batches"][side] for time in batch)


def ratio(record: Record, side: str, other: str = "best") -> float:
    """The median over the pairs of batches."""
    pairs = zip(record["batches"][side], record["batches"][other], strict=True)
    return median(float(mean(ours) / mean(theirs)) for ours, theirs in pairs)


def losses(record: Record) -> dict[str, float]:
    """Each tuner's time over the first calls, less what the best forced algorithm would take."""
    totals = record.get("totals") or {tuner: sum(times) for tuner, times in record["times"].items()}
    return {tuner: totals[tuner] - LEARNING_CALLS * mean(record["best_times"]) for tuner in TUNERS}


def summed_losses(records: Sequence[Record]) -> dict[str, float]:
    return {tuner: sum(losses(record)[tuner] for record in records) for tuner in TUNERS}


def wire_limit(record: Record) -> float:
    """Of allreduce, in seconds: each host must send 2(p-1)/p of the vector."""
    case = Case.of(record)
    return 2 * (case.hosts - 1) / case.hosts * case.size / (float(record["rate"]) / 8 * TCP_PAYLOAD_SHARE)


def by_layout(records: Sequence[Record]) -> dict[str, list[Record]]:
    groups = {name: [record for record in records if Case.of(record).layout == name] for name in LAYOUTS}
    return {name: group for name, group in groups.items() if group}


def found_racks(record: Record) -> bool:
    hosts = range(Case.of(record).hosts)
    found = [sorted(rack["hosts"]) for rack in (record["network"] or {}).get("racks", [])]
    return sorted(found) == [list(hosts[::2]), list(hosts[1::2])]


def settled(records: Sequence[Record]) -> list[Figure]:
    figures = []
    for layout, group in by_layout(records).items():
        ratios = [ratio(record, "auto") for record in group]
        means = [seconds(record, "auto") / seconds(record, "best") for record in group]
        figures += [
            Figure(
                f"{layout}: auto / best, geometric mean of {len(group)} cases", geometric_mean(ratios), 1.05
            ),
            Figure(f"{layout}: the worst case", max(ratios), 1.2),
            Figure(f"{layout}: the geometric mean from mean times, with every stall", geometric_mean(means)),
        ]
        if layout == "racks":
            # The forced candidates are arranged by the same survey, so a wrong one weakens the best too.
            figures.append(
                Figure("racks: share of cases that found the racks", mean(map(found_racks, group)))
            )
    return figures


def simulator(records: Sequence[Record]) -> list[Figure]:
    def share(group: Sequence[Record]) -> float:
        return mean(ratio(record, "simulator") <= 1.15 for record in group)

    name = f"share of {len(records)} cases with the first choice within 15% of the best"
    figures = [Figure(name, share(records), at_least=0.8)]
    return figures + [
        Figure(f"{layout}: that share", share(group)) for layout, group in by_layout(records).items()
    ]


def learning(records: Sequence[Record]) -> list[Figure]:
    lost = summed_losses(records)
    figures = [Figure(f"seconds lost by {tuner} in {len(records)} cases", lost[tuner]) for tuner in TUNERS]
    for baseline, target in (("star", 0.25), ("star_pruned", 0.5)):
        # A baseline that lost nothing cannot be beaten by a factor.
        share = lost["auto"] / lost[baseline] if lost[baseline] > 0 else math.inf
        figures.append(Figure(f"auto's loss / {baseline}'s", share, target))
    if alltoall := [record for record in records if Case.of(record).collective == "alltoall"]:
        best = sum(LEARNING_CALLS * mean(record["best_times"]) for record in alltoall)
        figures.append(Figure(f"alltoall: seconds that the best takes in {len(alltoall)} cases", best))
        figures += [
            Figure(f"alltoall: seconds lost by {tuner}", loss)
            for tuner, loss in summed_losses(alltoall).items()
        ]
    return figures


def change_name(record: Record) -> str:
    return f"{record['before']} to {Case.of(record).layout}, {Case.of(record).collective}"


def change(records: Sequence[Record]) -> list[Figure]:
    return [
        Figure(f"{change_name(record)}: auto / new best", ratio(record, "auto"), 1.1) for record in records
    ]


def reorder(records: Sequence[Record]) -> list[Figure]:
    figures = []
    for layout, group in by_layout(records).items():
        ratios = [ratio(record, "auto") for record in group]
        name = f"{layout}: the default / reorder=on, geometric mean of {len(group)} cases"
        figures += [
            Figure(name, geometric_mean(ratios), 1.1),
            Figure(f"{layout}: the worst case", max(ratios), 1.1),
        ]
    return figures


def openmpi(records: Sequence[Record]) -> list[Figure]:
    figures = []
    for layout, group in by_layout(records).items():
        for record in group:
            name = f"{layout}, {Case.of(record).collective}"
            if Case.of(record).collective == "allreduce":
                beyond = seconds(record, "tutti") / wire_limit(record)
                figures.append(Figure(f"{name}: tutti / the wire's limit", beyond, 1.15))
            figures.append(Figure(f"{name}: tutti / Open MPI's best forced", ratio(record, "tutti"), 1.05))
        gain = geometric_mean(ratio(record, "default", "tutti") for record in group)
        figures.append(Figure(f"{layout}: Open MPI's defaults / tutti, geometric mean", gain))
    gain = geometric_mean(ratio(record, "default", "tutti") for record in records)
    name = f"Open MPI's defaults / tutti, geometric mean of {len(records)} cases"
    return [*figures, Figure(name, gain, at_least=2)]


def loops(records: Sequence[Record]) -> list[Figure]:
    return [
        Figure(f"{Case.of(record)}: {words} / the best loop", ratio(record, side), target)
        for record in records
        for side, words, target in (("auto", "settled", 1.05), ("table", "first calls", None))
    ]


def sharing(records: Sequence[Record]) -> list[Figure]:
    figures = []
    for large, sizes in ((False, "small"), (True, "large")):
        group = [record for record in records if Case.of(record).large == large]
        if ratios := [median(record["shared_times"]) / median(record["times"]) for record in group]:
            name = f"{len(ratios)} {sizes} cases: time beside other networks / alone"
            summary = {
                "geometric mean": geometric_mean(ratios),
                "lowest": min(ratios),
                "highest": max(ratios),
            }
            figures += [Figure(f"{name}, {words}", value) for words, value in summary.items()]
    return figures


FIGURES: Mapping[str, Callable[[Sequence[Record]], list[Figure]]] = {
    "settled": settled,
    "simulator": simulator,
    "learning": learning,
    "replay": learning,
    "change": change,
    "reorder": reorder,
    "openmpi": openmpi,
    "loops": loops,
    "sharing": sharing,
}


def row(part: str, record: Record) -> str:
    """One record in a line."""
    start = f"{change_name(record) if part == 'change' else str(Case.of(record)):<38}"
    if part in ("learning", "replay"):
        lost = "  ".join(f"{tuner} {loss:7.2f}" for tuner, loss in losses(record).items())
        return f"{start}best {mean(record['best_times']) * 1e3:8.2f} ms; seconds lost: {lost}"
    if part == "sharing":
        shared, alone = (median(record[name]) * 1e3 for name in ("shared_times", "times"))
        return f"{start}beside others {shared:8.2f} ms, alone {alone:8.2f} ms"
    side = {"simulator": "simulator", "openmpi": "tutti"}.get(part, "auto")
    chosen = record["candidates"][0] if part == "simulator" else record["auto"]
    shown = [side, "best", *{"openmpi": ["default"], "loops": ["table"]}.get(part, [])]
    times = ", ".join(f"{name} {seconds(record, name) * 1e3:8.2f} ms" for name in shown)
    return f"{start}{ratio(record, side):5.2f}  {times}  [{chosen['settings']}] [{record['best']}]"
