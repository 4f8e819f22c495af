"""From the times of pairs of batches to the table of ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

Case = tuple[str, int]
"""An operation and a size in bytes."""


@dataclass(frozen=True, order=True)
class Score:
    ratio: float
    peer: str
    peer_seconds: float
    tutti_seconds: float


Run = dict[Case, list[Score]]
"""Every peer's score in each case."""


def scores_of(peer: str, output: str) -> dict[Case, Score]:
    """Each case's pair of median ratio. Its own times are kept, so that they give that ratio."""
    pairs: dict[Case, list[Score]] = {}
    for line in output.splitlines():
        match line.split():
            case ["pair", operation, size, first, second]:
                score = Score(float(first) / float(second), peer, float(first), float(second))
                pairs.setdefault((operation, int(size)), []).append(score)
    return {case: middle(scores) for case, scores in pairs.items()}


def middle(scores: Sequence[Score]) -> Score:
    """Of an even number, the one that is worse for tutti."""
    return sorted(scores)[(len(scores) - 1) // 2]


def size_text(size: int) -> str:
    for name, unit in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"


def microseconds(seconds: float) -> str:
    value = seconds * 1e6
    return f"{value:,.{3 if value < 10 else 1 if value < 1000 else 0}f}"


def table(runs: Sequence[Run], operation: str, self_check: bool) -> str:
    """A row for each size: the run of median ratio to the best peer, then the median ratio to each peer."""
    cases = [case for case in runs[0] if case[0] == operation]
    peers = [score.peer for score in runs[0][cases[0]]]
    other = "itself" if self_check else "tutti"
    rows = [[operation, "ratio", "range", "best peer", "peer us", f"{other} us", *peers]]
    ratios = []
    for case in cases:
        best = sorted(min(run[case]) for run in runs)
        score = middle(best)
        ratios.append(score.ratio)
        row = [
            size_text(case[1]),
            f"{score.ratio:.2f}",
            f"{best[0].ratio:.2f}-{best[-1].ratio:.2f}",
            score.peer,
        ]
        row += [microseconds(score.peer_seconds), microseconds(score.tutti_seconds)]
        row += [f"{median(run[case][i].ratio for run in runs):.2f}" for i in range(len(peers))]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True)) for row in rows]
    lines.append(f"{operation}: geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    return "\n".join(lines)


def csv_text(runs: Sequence[Run]) -> str:
    """For `tutti bench --from`. The machine varies, so a peer's time is tutti's times their ratio."""
    lines = ["operation,curve,bytes,median_us"]
    for case in runs[0]:
        own = median(score.tutti_seconds for run in runs for score in run[case])
        times = {"tutti": own}
        for scores in zip(*(run[case] for run in runs), strict=True):
            times[scores[0].peer] = own * median(score.ratio for score in scores)
        lines += [f"{case[0]},{name},{case[1]},{seconds * 1e6:.6g}" for name, seconds in times.items()]
    return "\n".join(lines) + "\n"


def overhead_table(runs: Sequence[Run], operation: str) -> str:
    """What the first side of a pair takes beyond the second: the median run, for each peer."""
    lines = []
    for case in (case for case in runs[0] if case[0] == operation):
        words = []
        for scores in zip(*(run[case] for run in runs), strict=True):
            extra = median(score.peer_seconds - score.tutti_seconds for score in scores)
            words.append(f"{scores[0].peer} {extra * 1e9:+.0f} ns")
        lines.append(f"{operation} of {size_text(case[1])}: {', '.join(words)}")
    return "\n".join(lines)
