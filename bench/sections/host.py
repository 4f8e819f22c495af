"""tutti by itself on one host: types, overlap, start-up, faults and memory."""

import time
from statistics import geometric_mean, median

from scores import size_text

from .context import BENCH, Command, Context, matches, printed_table
from .page import number, table


def medians(pattern: str, output: str) -> dict[int, float]:
    """The pattern's groups are a size and a value. The output may hold several runs."""
    found = matches(pattern, output)
    return {int(size): median(float(value) for own, value in found if own == size) for size, _ in found}


def ratio_rows(context: Context) -> list[list[str]]:
    output = "".join(context.program(2, "bench_ratios") for _ in range(context.runs(3)))
    rows = []
    for name, other, title in (
        ("bf16", "fp32", "bf16 over fp32 of the same bytes"),
        ("fp16", "fp32", "fp16 over fp32 of the same bytes"),
        ("non-blocking", "blocking", "a non-blocking call that is waited for at once over a blocking one"),
        ("persistent", "blocking", "a persistent call that is waited for at once over a blocking one"),
        ("allreduce", "bare loop", "an allreduce over a bare loop"),
        ("alltoall", "bare loop", "an alltoall over a bare loop"),
        ("shared", "bare loop", "an allreduce on shared buffers over a loop that writes the peer's output"),
        ("shared and read", "bare loop", "the same where both sides then read their result"),
    ):
        ratios = medians(rf"^{name} / {other}, (\d+) B +([\d.]+)", output)
        worst = max(ratios, key=ratios.__getitem__)
        text = f"{geometric_mean(ratios.values()):.2f}; at most {ratios[worst]:.2f}, at {size_text(worst)}"
        rows.append([f"Time of {title} (geometric mean)", text])

    fused = medians(r"^1,000 buffers of (\d+) B / one buffer +([\d.]+)", output)
    title = f"Time of 1,000 fused buffers of {', '.join(map(size_text, fused))} over one buffer of their size"
    rows.append([title, ", ".join(f"{ratio:.1f}" for ratio in fused.values())])

    large = medians(r"^(640) MiB / 64 MiB +([\d.]+)", output)
    rows.append(["Time of 640 MiB over 64 MiB", f"{large[640]:.1f}"])

    hidden = medians(r"^overlap of (\d+) KiB: (-?\d+)%", output)
    title = f"Hidden share of a non-blocking call of {', '.join(size_text(kib << 10) for kib in hidden)}"
    rows.append([title, ", ".join(f"{share:.0f}%" if share > 0 else "none" for share in hidden.values())])
    return rows


def job_milliseconds(context: Context) -> float:
    start = time.perf_counter()
    context.program(8, "example_first")
    return 1000 * (time.perf_counter() - start)


def itself(context: Context) -> list[str]:
    """types, call styles, bare loops, fusing, overlap, workers, the tuner's overhead and start-up"""
    rows = ratio_rows(context)

    words = ["-n", "1", "--sizes", "64M"]
    workers = [context.allreduce_times([*words, "--settings", f"worker_count={n}"])[0] for n in (1, 2)]
    text = ", ".join(f"{number(microseconds / 1000)} ms" for microseconds in workers)
    rows.append(["64 MiB on one rank with `worker_count` 1, 2", text])

    output = "".join(context.program(2, "bench_tuner_overhead") for _ in range(context.runs(3)))
    most = max(float(ratio) for (ratio,) in matches(r"pairs: ([\d.]+)", output))
    rows.append(["The most that the tuner adds to an allreduce of 8 bytes", f"{most - 1:.1%}"])

    job = median(job_milliseconds(context) for _ in range(context.runs(5)))
    rows.append(["Starting, joining, summing and ending a job of 8 ranks", f"{job:.0f} ms"])
    return [table(["Measurement", "Result"], rows)]


def faults(context: Context) -> list[str]:
    """the time from a fault to its error"""
    command: Command = [
        context.torch_bin / "python",
        BENCH / "faults" / "faults.py",
        "--build",
        context.build,
    ]
    columns = ["native:shm"] if context.quick else []
    return [printed_table(context.run([*command, *columns], {"PYTHONPATH": str(BENCH / "network")}))]


def memory(context: Context) -> list[str]:
    """the memory of a rank beyond its buffer"""
    ranks = 2 if context.quick else 8
    lines = matches(
        r"allreduce of +(\d+) bytes: at most ([\d.]+ MiB)", context.program(ranks, "bench_memory")
    )
    rows = [[size_text(int(size)), extra] for size, extra in lines]
    output = "".join(context.program(count, "bench_wide") for count in ([4] if context.quick else [16, 96]))
    wide = matches(r"^(\d+) ranks: each has ([\d.]+ MiB) .*, ([\d.]+ MiB) of page tables and (\d+)", output)
    return [
        table([f"Allreduce in place, {ranks} ranks", "Beyond the buffer"], rows),
        table(
            ["Ranks on the host", "A rank's share", "Its page tables", "Its descriptors"],
            list(map(list, wide)),
        ),
    ]
