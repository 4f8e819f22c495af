"""Draws the plots as SVG: plots.py FOLDER, with the records of each part as JSON on standard input."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.ticker
import scoring
from grid import COLLECTIVES, TUNERS, Case, Record
from matplotlib.figure import Figure
from scores import size_text

BLUE, ORANGE, GREEN, PINK, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#8c8c8c"
COLOURS = dict(zip(COLLECTIVES, (BLUE, ORANGE, GREEN, PINK), strict=True))


def panels(title: str, rows: int, columns: int, **options: Any) -> tuple[Any, list[Any]]:
    figure = Figure(figsize=(9, 1.2 + 2.3 * rows), layout="constrained")
    figure.suptitle(title)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def legend(figure: Any) -> None:
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=6, frameon=False)


def against_best(records: Sequence[Record], side: str, title: str, target: float) -> Any:
    layouts = scoring.by_layout(records)
    sizes = sorted({Case.of(record).size for record in records})
    figure, all_axes = panels(title, 1, len(layouts), sharey=True)
    for axes, (layout, group) in zip(all_axes, layouts.items(), strict=True):
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.axhline(target, color="black", linestyle=":", label=f"target for a case: {target}")
        for number, collective in enumerate(COLLECTIVES):
            if ours := [record for record in group if Case.of(record).collective == collective]:
                places = [sizes.index(Case.of(record).size) + (number - 1.5) * 0.14 for record in ours]
                ratios = [scoring.ratio(record, side) for record in ours]
                axes.scatter(places, ratios, 16, COLOURS[collective], marker="os^D"[number], label=collective)
        average = geometric_mean(scoring.ratio(record, side) for record in group)
        axes.set_title(f"{layout}: mean {average:.2f}")
        axes.set_xticks(range(len(sizes)), map(size_text, sizes), rotation=45)
        axes.set_xlim(-0.5, len(sizes) - 0.5)
    all_axes[0].set_ylabel("time / best forced algorithm's")
    legend(figure)
    return figure


def learning(results: dict[str, list[Record]]) -> Any:
    groups = {}
    for part, words in (("learning", "live"), ("replay", "replayed")):
        records = results.get(part, [])
        groups[f"{words}, all"] = records
        groups[f"{words}, alltoall"] = [
            record for record in records if Case.of(record).collective == "alltoall"
        ]
    groups = {name: records for name, records in groups.items() if records}
    figure, all_axes = panels(
        "Time lost against the best forced algorithm in the first 200 calls", 1, len(groups)
    )
    for axes, (name, records) in zip(all_axes, groups.items(), strict=True):
        lost = scoring.summed_losses(records)
        bars = axes.bar(TUNERS, lost.values(), color=[BLUE, ORANGE, ORANGE, GREY, GREY])
        axes.bar_label(bars, [f"{loss:,.{0 if abs(loss) >= 100 else 1}f}" for loss in lost.values()])
        axes.set_title(f"{name}: {len(records)} cases")
        axes.tick_params("x", rotation=45)
        axes.margins(y=0.12)
    all_axes[0].set_ylabel("seconds, summed over cases")
    return figure


def change(records: Sequence[Record]) -> Any:
    first = Case.of(records[0])
    shown = [record for record in records if Case.of(record).collective == first.collective]
    # A change and its reverse share a column.
    shown.sort(key=lambda record: (record["before"] != "even", record["before"], Case.of(record).layout))
    rows = 1 if len(shown) % 2 else 2
    title = f"Each {first.collective} of {size_text(first.size)} under auto, while the network changes"
    figure, all_axes = panels(title, rows, len(shown) // rows, sharex=True, sharey=True)
    for axes, record in zip(all_axes, shown, strict=True):
        before, after = record["times_before"], record["times_after"]
        times = [time * 1e3 for time in before + after]
        axes.plot(range(-len(before), len(after)), times, ".", markersize=2.5, color=BLUE, label="a call")
        best = scoring.seconds(record, "best") * 1e3
        axes.hlines(best, 0, len(after), ORANGE, zorder=1, linewidth=4, label="the new best forced algorithm")
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.set(title=f"{record['before']} to {Case.of(record).layout}", yscale="log")
        axes.set(xlabel="calls since the change", ylabel="milliseconds")
        axes.yaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.label_outer()
    legend(figure)
    return figure


def openmpi(records: Sequence[Record]) -> Any:
    layouts = scoring.by_layout(records)
    first = Case.of(records[0])
    figure, all_axes = panels(f"{size_text(first.size)} on {first.hosts} hosts", 1, len(layouts), sharey=True)
    sides = [("default", "Open MPI, defaults", GREY), ("best", "Open MPI, best forced", ORANGE)]
    for axes, (layout, group) in zip(all_axes, layouts.items(), strict=True):
        for number, (side, label, colour) in enumerate([*sides, ("tutti", "tutti, no settings", BLUE)]):
            places = [place + (number - 1) * 0.28 for place in range(len(group))]
            times = [scoring.seconds(record, side) * 1e3 for record in group]
            axes.bar_label(axes.bar(places, times, 0.28, color=colour, label=label), fmt="%.0f", fontsize=8)
        for place, record in enumerate(group):
            if Case.of(record).collective == "allreduce":
                limit = scoring.wire_limit(record) * 1e3
                axes.hlines(limit, place - 0.45, place + 0.45, "black", ":", label="the wire's limit")
        axes.set_xticks(range(len(group)), [Case.of(record).collective for record in group])
        axes.set_title(layout)
    all_axes[0].set_ylabel("milliseconds")
    legend(figure)
    return figure


def main(folder: Path, results: dict[str, list[Record]]) -> None:
    # The salt, and the lack of a date, make equal results give equal files.
    matplotlib.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "tutti"})
    matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    plots = {}
    if records := results.get("settled"):
        plots["settled"] = against_best(records, "auto", "auto, once settled", 1.2)
    if records := results.get("simulator"):
        plots["simulator"] = against_best(records, "simulator", "The simulator's first choice", 1.15)
    if results.get("learning") or results.get("replay"):
        plots["learning"] = learning(results)
    if records := results.get("change"):
        plots["change"] = change(records)
    if records := results.get("openmpi"):
        plots["openmpi"] = openmpi(records)
    folder.mkdir(parents=True, exist_ok=True)
    for name, figure in plots.items():
        figure.savefig(folder / f"network-{name}.svg", metadata={"Date": None, "Creator": None})
        print(f"drew {folder / f'network-{name}.svg'}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.load(sys.stdin))
