"""What links between ranks cost: their number, their transport and their encryption."""

from statistics import median

from scores import size_text

from .context import LOOPBACK, Context, matches, on_test_network, printed_table
from .page import number, table
from .pytorch import time_all_reduce


def scale(context: Context) -> list[str]:
    """what a job costs each rank as it grows"""
    words = ["--ranks", "2", "4", "--runs", "1"] if context.quick else []
    return [printed_table(context.script("network/scale.py", *words))]


def transports(context: Context) -> list[str]:
    """TCP and libfabric's software providers"""
    sizes = [8, 4 << 10, 128 << 10, 1 << 20]
    words = ["--sizes", ",".join(map(str, sizes)), *(["--calls", "5"] if context.quick else [])]
    choices = {"`tcp`": {"TUTTI_TRANSPORT": "tcp"}}
    for provider in ("tcp", "shm"):
        choices[f"`ofi`, provider `{provider}`"] = {"TUTTI_TRANSPORT": "ofi", "FI_PROVIDER": provider}
    rows = [
        [name, *map(number, context.allreduce_times(words, LOOPBACK | own))] for name, own in choices.items()
    ]
    return [table(["Transport", *map(size_text, sizes)], rows)]


def streams(context: Context) -> list[str]:
    """bare sockets, striped over several TCP streams"""
    lines = matches(r"^(\w+ \w+) +(\d+) KiB: (\S+), (\S+) (\S+) (\S+)$", context.program(2, "bench_streams"))
    rows = [[f"{size_text(int(kib) << 10)}, {way}", *ratios] for way, kib, *ratios in lines]
    return [table(["One stream's time over that of", "Another one", "2 streams", "4", "8"], rows)]


def encryption(context: Context) -> list[str]:
    """TCP with and without TLS, at 1 Gbit/s and on loopback"""
    version = matches(r"OpenSSL (\d[\w.]*\w)", context.run([context.tutti, "doctor"]))[0][0]
    size = 1 << 20 if context.quick else 16 << 20
    network = on_test_network("--hosts", 2, "--rate", "1gbit")
    wire: dict[str, list[float]] = {"off": [], "on": []}
    loopback: dict[str, list[float]] = {"off": [], "on": []}
    gloo = []
    for _ in range(context.runs(3)):
        for encrypt in ("off", "on"):
            variables = {"TUTTI_TRANSPORT": "tcp", "TUTTI_ENCRYPT": encrypt}
            wire[encrypt] += context.allreduce_times(["--sizes", size, "--calls", 7], variables, network)
            words = ["--sizes", str(size), "--rounds", "1" if context.quick else "41"]
            timing = time_all_reduce(context, 2, words, variables)["float32", size]
            loopback[encrypt].append(timing.tutti_microseconds)
            gloo.append(timing.gloo_microseconds)

    def row(title: str, *columns: list[float]) -> list[str]:
        return [title, *(f"{median(microseconds) / 1000:.1f} ms" for microseconds in columns)]

    header = [f"Allreduce of {size_text(size)} on two ranks", "Plain", "Encrypted", "Gloo, not encrypted"]
    rows = [row("Two hosts at 1 Gbit/s", *wire.values()), row("Loopback, PyTorch", *loopback.values(), gloo)]
    return [table(header, rows), f"The version of OpenSSL is {version}."]
