"""tutti against Gloo under PyTorch: bench/torch."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from scores import size_text

from .context import BENCH, LOOPBACK, Command, Context, Variables, matches, on_test_network
from .page import number, table

STEP = r"^(\S.*?) +([\d.]+) ms a step, +\d+%"
"""A line of steps.py, with the variant and its time."""


@dataclass(frozen=True)
class Timing:
    gloo_microseconds: float
    tutti_microseconds: float
    ratio: float


def launch(context: Context, ranks: int, script: str, words: Command, variables: Variables = None) -> str:
    launcher: Command = [context.torch_bin / "tutti", "run", "-n", ranks]
    command = [*launcher, context.torch_bin / "python", BENCH / "torch" / script, *words]
    return context.run(command, {**LOOPBACK, **(variables or {})})


def on_hosts(context: Context, network: Command, script: str | Path, words: Command) -> str:
    command = [*on_test_network(*network), context.torch_bin / "python", BENCH / "torch" / script, *words]
    # Gloo does not encrypt either.
    return context.run(command, {"TUTTI_ENCRYPT": "off"})


def time_all_reduce(
    context: Context, ranks: int, words: Command, variables: Variables
) -> dict[tuple[str, int], Timing]:
    """One run of all_reduce.py, by type and size."""
    output = launch(context, ranks, "all_reduce.py", words, variables)
    lines = matches(r"torch\.(\w+) +(\d+) +([\d.]+) +([\d.]+) +([\d.]+)$", output)
    return {(dtype, int(size)): Timing(*map(float, values)) for dtype, size, *values in lines}


def all_reduce(context: Context) -> list[str]:
    """dist.all_reduce against Gloo"""
    words = ["--sizes", "8", "16384", "--rounds", "1"] if context.quick else []
    jobs = {"2 ranks": (2, "auto"), "2 ranks, TCP on loopback": (2, "tcp"), "4 ranks": (4, "auto")}
    rows = []
    for job, (ranks, transport) in jobs.items():
        variables = {"TUTTI_TRANSPORT": transport}
        runs = [time_all_reduce(context, ranks, words, variables) for _ in range(context.runs(3))]
        ratios = {case: f"{median(run[case].ratio for run in runs):.1f}" for case in runs[0]}
        sizes = sorted({size for _, size in ratios})
        rows.append([job, *(f"{ratios['float32', size]} / {ratios['bfloat16', size]}" for size in sizes)])
    script = "import importlib.metadata as metadata; print(metadata.version('torch'))"
    version = context.run([context.torch_bin / "python", "-c", script]).strip()
    return [table(["fp32 / bf16", *map(size_text, sizes)], rows), f"The version of PyTorch is {version}."]


def overhead(context: Context) -> list[str]:
    """what a tiny call and a further group cost under PyTorch"""
    output = "".join(launch(context, 2, "overhead.py", []) for _ in range(context.runs(3)))

    def medians(pattern: str) -> list[float]:
        return [median(map(float, column)) for column in zip(*matches(pattern, output), strict=True)]

    added, nothing = medians(r"all_reduce of 8 B: (\S+) us beyond the (\S+) us")
    rows = []
    for backend, title in (("tutti", "tutti"), ("fake", "A backend that does nothing")):
        time, kib, descriptors = medians(rf"a further group of {backend}: (\S+) ms, (\S+) KiB, (\S+) desc")
        call = nothing + (added if backend == "tutti" else 0)
        rows.append([title, f"{call:.1f} µs", f"{time:.2f} ms", f"{kib:.0f} KiB", f"{descriptors:.0f}"])
    header = ["2 ranks", "`all_reduce` of 8 B", "A further group, with its first call"]
    return [table([*header, "Its memory", "Its descriptors"], rows)]


def ddp(context: Context) -> list[str]:
    """the time that synchronising adds to a step of DDP"""
    words = ["--layers", "2", "--width", "256", "--rounds", "1"] if context.quick else []
    output = "".join(launch(context, 2, "steps.py", ["shared", *words]) for _ in range(context.runs(6)))
    steps, shares = defaultdict(list), defaultdict(list)
    for variant, milliseconds in matches(STEP, output):
        steps[variant].append(float(milliseconds))
    for variant, _, share in matches(STEP + r"; synchronising adds .* (-?\d+)%$", output):
        shares[variant].append(int(share))

    def row(title: str, variant: str, without_sums: str) -> list[str]:
        own = shares[variant]
        return [
            title,
            f"{median(own):.0f}% ({min(own)} to {max(own)})",
            f"{median(shares[without_sums]):.0f}%",
        ]

    header = ["Time that synchronising adds, as a share of Gloo's", "tutti: median (range)"]
    rows = [
        row("DDP's defaults", "tutti", "no sums"),
        row("Shared buckets", "tutti, shared", "no sums"),
        row("Shared buckets and `gradient_as_bucket_view=True`", "tutti, shared, views", "no sums, views"),
    ]
    alone, gloo = (number(median(steps[variant])) for variant in ("no_sync", "gloo"))
    return [
        table([*header, "DDP's own copies, with no sums"], rows),
        f"A step takes {alone} ms under `no_sync`, and {gloo} ms with Gloo.",
    ]


def training_network(context: Context) -> list[str]:
    """steps of DDP and FSDP2 on the test network"""
    hosts, each, rounds = (2, 1, ["--rounds", "1"]) if context.quick else (4, 2, [])
    words = ["ddp", "fsdp", "--layers", "4", "--width", "256", *rounds]
    output = on_hosts(context, ["--hosts", hosts, "--ranks-per-host", each], "steps.py", words)
    rows = []
    for kind, lines in matches(r"^(DDP|FSDP2)\n((?:.* ms a step.*\n)+)", output):
        times = {variant: float(milliseconds) for variant, milliseconds in matches(STEP, lines)}
        rows.append([kind, f"{times['gloo']:.0f} ms", f"{times['tutti']:.0f} ms"])
    return [table(["Step", "Gloo", "tutti"], rows)]


def real_tensors(context: Context) -> Path:
    folder = context.folder / "tensors"
    context.run([context.torch_bin / "python", BENCH / "torch" / "real_tensors.py", folder])
    return folder


def codecs(context: Context) -> list[str]:
    """the codecs alone, on a real model's gradients and weights"""
    output = context.run([context.build / "bin" / "bench_codecs", real_tensors(context)])
    lines = matches(r"^([a-z]+)\d?\.(\w+) (\w+): (\S+) times smaller, (\S+) GB/s to code, (\S+) to", output)
    rows = [[f"{kind}, {dtype}", *rest] for kind, dtype, *rest in lines]
    return [table(["Data", "Codec", "Times smaller", "Coding, GB/s", "Decoding, GB/s"], rows)]


def compression(context: Context) -> list[str]:
    """collectives on those tensors, on the test network"""
    folder = real_tensors(context)
    cells: dict[str, list[str]] = defaultdict(list)
    for rate, every in (("100mbit", 8), ("1gbit", 1)):
        words: Command = (
            [folder, "--every", 64, "--rounds", 1] if context.quick else [folder, "--every", every]
        )
        output = on_hosts(context, ["--hosts", 4, "--rate", rate], "coded_calls.py", words)
        for work, ratio, rest in matches(r"^(.*): (\S+) times (.*)$", output):
            error = rest.rpartition(", ")[2]
            cells[work].append(
                ratio + (f" ({error})" if "int8" in work else " (bytes)" if "delta" in work else "")
            )
    return [table(["Work", "100 Mbit/s", "1 Gbit/s"], [[work, *row] for work, row in cells.items()])]


def compressed_training(context: Context) -> list[str]:
    """DDP with and without compression, on 4 hosts at 100 Mbit/s"""
    words: Command = ["--steps", 2] if context.quick else ["--plot", context.pictures / "compressed.svg"]
    example = BENCH.parent / "examples" / "torch" / "compressed.py"
    output = on_hosts(context, ["--hosts", 4, "--rate", "100mbit"], example, words)
    lines = matches(r"^(\S+): (\d+) ms a step, held-out loss (\S+)", output)
    rows = [[way, f"{time} ms", f"{int(lines[0][1]) / int(time):.2f}", loss] for way, time, loss in lines]
    return [table(["Way", "A step", "Times as fast as Gloo", "Held-out loss"], rows)]


def recovery(context: Context) -> list[str]:
    """from the kill of a rank to the next allreduce, with a newcomer"""
    words = ["--ranks", "4", "--rounds", "1"] if context.quick else []
    output = on_hosts(
        context, ["--hosts", 2 if context.quick else 4, "--rate", "10gbit"], "recovery.py", words
    )
    times = {found[0]: found[1] for found in matches(r"^(gloo|tutti): (.*)$", output)}
    return [table(["", "tutti", "Gloo"], [["Median (range)", times["tutti"], times["gloo"]]])]


def long_links(context: Context) -> list[str]:
    """a large allreduce between two sites"""
    words = (
        ["--mebibytes", "0.1", "--rounds", "1", "--warm-up", "1", "--pause", "0.1"] if context.quick else []
    )
    rows = []
    for round_trip in (20,) if context.quick else (50, 150):
        network = ["--hosts", "2" if context.quick else "6", "--layout", "sites", "--rate", "400mbit"]
        output = on_hosts(context, [*network, "--round-trip", f"{round_trip}ms"], "long_links.py", words)
        times = {found[0]: found[1] for found in matches(r"^(gloo|tutti): (.*) of the links", output)}
        rows.append([f"{round_trip} ms", times["tutti"], times["gloo"]])
    return [table(["Round trip", "tutti", "Gloo"], rows)]
