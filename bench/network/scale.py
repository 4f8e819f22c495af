"""What a job costs each rank as it grows, with one rank on each host of the test network."""

import argparse
import fcntl
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from testnet import Job, Network, NetworkError

RATE = 10_000_000_000
LIMIT_SECONDS = 300
ROWS = {
    "join": "Join (ms)",
    "processor": "Processor time of a rank in that (ms)",
    "first": "Join and first allreduce (ms)",
    "descriptors": "Descriptors after two allreduces",
    "mib": "Memory after two allreduces (MiB)",
    "all_descriptors": "Descriptors once all pairs have talked",
    "all_mib": "Memory once all pairs have talked (MiB)",
    "leave": "Processor time of a rank in leaving after that (ms)",
}


def wait(job: Job, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + LIMIT_SECONDS
    while not (finished := done()) or job.failures():
        if job.failures() or (not finished and time.monotonic() > deadline):
            failures = job.failures()
            job.kill()
            raise NetworkError(
                f"ranks failed, with these statuses: {failures}" if failures else "the job hangs"
            )
        time.sleep(0.05)


def measure(network: Network, build: Path) -> dict[str, float]:
    """One job. Its ranks start together, once all programs are loaded."""
    with tempfile.NamedTemporaryFile() as start_file:
        path = Path(start_file.name)
        fcntl.flock(start_file, fcntl.LOCK_EX)
        job = Job(network, [str(build.resolve() / "bin" / "bench_scale"), start_file.name])
        wait(job, lambda: path.stat().st_size == len(job.ranks))
        fcntl.flock(start_file, fcntl.LOCK_UN)
        wait(job, lambda: not job.running())
        ranks = [json.loads(line) for line in path.read_text().splitlines() if line]

    def span(first: str, last: str) -> float:
        return float(1000 * (max(rank[last] for rank in ranks) - min(rank[first] for rank in ranks)))

    most = ("descriptors", "mib", "all_descriptors", "all_mib", "kept")
    return {name: max(rank[name] for rank in ranks) for name in most} | {
        "ranks": len(ranks),
        "join": span("started", "joined"),
        "processor": 1000 * statistics.mean(rank["processor"] for rank in ranks),
        "first": span("started", "reduced"),
        "leave": 1000 * statistics.mean(rank["leaving"] for rank in ranks),
    }


def medians(ranks: int, build: Path, runs: int) -> dict[str, float]:
    with Network(ranks, rate=RATE) as network:
        jobs = [measure(network, build) for _ in range(runs)]
    return {name: statistics.median(job[name] for job in jobs) for name in jobs[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--ranks", type=int, nargs="+", default=[8, 32, 128])
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 101), metavar="1-100")
    options = parser.parse_args()
    try:
        columns = [medians(ranks, options.build, options.runs) for ranks in options.ranks]
    except NetworkError as error:
        sys.exit(f"scale: {error}")
    print("| Ranks | " + " | ".join(map(str, options.ranks)) + " | Growth |")
    print("|---" * (len(columns) + 2) + "|")
    for name, title in ROWS.items():
        values = [column[name] for column in columns]
        texts = [f"{value:.0f}" if "descriptors" in name else f"{value:.1f}" for value in values]
        print(f"| {title} | " + " | ".join(texts) + f" | {values[-1] / values[0]:.1f} |")


if __name__ == "__main__":
    main()
