"""The algorithms and the tuner on slow and uneven networks: bench/network, and the simulator."""

from collections.abc import Callable, Sequence
from statistics import geometric_mean, mean

from grid import TUNERS, Case, Record
from scores import size_text
from scoring import by_layout, change_name, ratio, seconds, summed_losses, wire_limit
from store import Store

from .context import Context, matches
from .page import number, table


def measure(context: Context, parts: str, quick_words: str) -> Store:
    """The raw results stay in BUILD/figures/network."""
    store = Store(context.folder / "network")
    words = ["--parts", parts, "--results", str(store.folder), "--plots", str(context.pictures)]
    context.script("network/benchmark.py", *words, *(quick_words.split() if context.quick else []))
    return store


def by_size(records: Sequence[Record], text_of: Callable[[Record], str]) -> tuple[list[str], list[list[str]]]:
    """The names of the sizes, and a row for each layout with its records' texts at each size."""
    sizes = sorted({Case.of(record).size for record in records})
    rows = []
    for layout, group in by_layout(records).items():
        texts = [[text_of(record) for record in group if Case.of(record).size == size] for size in sizes]
        rows.append([f"`{layout}`", *map(", ".join, texts)])
    return list(map(size_text, sizes)), rows


def openmpi(context: Context) -> list[str]:
    """against Open MPI on the test network"""
    records = measure(context, "openmpi", "--layouts even --collectives allreduce").load("openmpi")[1]
    rows = [
        [
            f"`{Case.of(record).layout}`",
            Case.of(record).collective,
            *(f"{seconds(record, side) * 1e3:,.0f}" for side in ("tutti", "default", "best")),
        ]
        for record in records
    ]
    gain = geometric_mean(ratio(record, "default", "tutti") for record in records)
    sums = [record for record in records if Case.of(record).collective == "allreduce"]
    beyond = max(seconds(record, "tutti") / wire_limit(record) for record in sums)
    return [
        table(["Layout", "Operation", "tutti", "Open MPI's defaults", "Open MPI's best forced"], rows),
        f"tutti is **{gain:.1f} times as fast** as Open MPI's defaults (geometric mean). "
        f"Its allreduce takes at most {beyond:.2f} times the wire's limit.",
    ]


def reorder(context: Context) -> list[str]:
    """the cost of sums that keep one order"""
    records = measure(context, "reorder", "--layouts even --hosts 4 --sizes 1K").load("reorder")[1]
    sizes, rows = by_size(records, lambda record: f"{ratio(record, 'auto'):.2f}")
    for row, group in zip(rows, by_layout(records).values(), strict=True):
        row.append(f"{geometric_mean(ratio(record, 'auto') for record in group):.2f}")
    return [table(["Layout", *sizes, "Geometric mean"], rows)]


def loops(context: Context) -> list[str]:
    """allgather against loops of sends and receives"""
    records = measure(context, "loops", "--layouts even").load("loops")[1]
    sizes, rows = by_size(records, lambda one: f"{ratio(one, 'auto'):.2f} ({ratio(one, 'table'):.2f})")
    return [table(["Layout", *sizes], rows)]


def settled_table(records: Sequence[Record]) -> str:
    ratios = {name: [ratio(one, "auto") for one in group] for name, group in by_layout(records).items()}
    rows = [
        [title, *(f"{summary(values):.2f}" for values in ratios.values())]
        for title, summary in (("Geometric mean", geometric_mean), ("Worst case", max))
    ]
    title = f"Settled `auto` / the best forced algorithm, {len(records)} cases"
    return table([title, *(f"`{layout}`" for layout in ratios)], rows)


def learning_table(store: Store) -> str:
    rows = []
    for part, word in (("learning", "Live"), ("replay", "Replayed")):
        records = store.load(part)[1]
        alltoall = [record for record in records if Case.of(record).collective == "alltoall"]
        for title, group in ((f"{word}, {len(records)} cases", records), ("Of that, alltoall", alltoall)):
            rows.append([title, *map(number, summed_losses(group).values())])
    return table(["Seconds lost in the first 200 calls", *(f"`{name}`" for name in TUNERS)], rows)


def tuner(context: Context) -> list[str]:
    """the tuner once settled, while it learns and after a change, and the simulator's first choice"""
    quick_words = "--layouts even,racks --collectives alltoall --hosts 4 --sizes 1K"
    store = measure(context, "settled,simulator,learning,change", quick_words)
    settled, changes = store.load("settled")[1], store.load("change")[1]
    recovered = sum(ratio(record, "auto") <= 1.1 for record in changes)
    worst = max(changes, key=lambda record: ratio(record, "auto"))
    share = mean(ratio(record, "simulator") <= 1.15 for record in settled)
    return [
        settled_table(settled),
        learning_table(store),
        f"200 calls after a change of the network, `auto` is within 10% of the new best in {recovered} of "
        f"{len(changes)} cases. The worst is at {ratio(worst, 'auto'):.2f} ({change_name(worst)}).\n"
        f"The simulator's first choice is within 15% of the measured best in {share:.0%} of the cases.",
    ]


def simulated(context: Context) -> list[str]:
    """the simulator's times for a large cluster"""
    names = ["meet_in_middle_ring", "ring", "topo", "2d", "rabenseifner", "double_tree", "recursive_doubling"]
    words = ["--hosts", "4" if context.quick else "64", "--ranks-per-host", "12", "--bytes", "64M"]
    output = context.run([context.tutti, "explain", "allreduce", *words]).partition("\nSimulated:\n")[2]
    times = [matches(rf"^  {name} +([\d.]+ [mu]?s) ", output)[0][0] for name in names]
    return [table([f"`{name}`" for name in names], [times])]
