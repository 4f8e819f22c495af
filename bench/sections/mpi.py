"""tutti against MPI libraries and oneCCL, and in front of MPI libraries: bench/versus and bench/programs."""

import re
from dataclasses import dataclass
from statistics import geometric_mean

from peers import Failure

from .context import Context, matches, printed_table
from .page import number, table

COLLECTIVES = "allreduce,reduce_scatter,allgather,alltoall,broadcast"
UP_TO_4_MIB = "8,200,1K,5000,16K,100000,256K,1500000,4M"


@dataclass(frozen=True)
class Comparison:
    """What versus.py printed: for each operation and size, the ratio and tutti's microseconds."""

    peers: str
    ratios: dict[str, dict[str, float]]
    microseconds: dict[str, dict[str, str]]

    @property
    def sizes(self) -> list[str]:
        return list(next(iter(self.ratios.values())))

    def rows(self) -> list[list[str]]:
        return [[operation, *map(number, ratios.values())] for operation, ratios in self.ratios.items()]

    def rows_with_means(self) -> list[list[str]]:
        return [
            [operation, f"**{geometric_mean(ratios.values()):.2f}**", *map(number, ratios.values())]
            for operation, ratios in self.ratios.items()
        ]


def read_comparison(output: str) -> Comparison:
    comparison = Comparison(matches(r"^peers: (.*)$", output)[0][0], {}, {})
    for operation, lines in matches(r"^ *(\w+)  +ratio .*\n((?:.+\n)+?)\1: geometric mean", output):
        rows = [re.split(r"  +", line.strip()) for line in lines.splitlines()]
        comparison.ratios[operation] = {row[0]: float(row[1]) for row in rows}
        comparison.microseconds[operation] = {row[0]: row[5] for row in rows}
    return comparison


def versus(context: Context, *words: str, quick_peer: str = "openmpi") -> str:
    # The last of two equal options counts.
    fewer = ["--runs", "1", "--sizes", "8,16K", "--peers", quick_peer] if context.quick else []
    return context.script("versus/versus.py", *words, *fewer)


def compare(context: Context, operations: str, sizes: str, *words: str) -> Comparison:
    operations = "allreduce" if context.quick else operations
    return read_comparison(versus(context, "--operations", operations, "--sizes", sizes, *words))


def libraries(context: Context) -> list[str]:
    """against Open MPI, MPICH, Intel MPI and oneCCL on one host"""
    times = context.folder / "libraries.csv"
    first = compare(context, f"{COLLECTIVES},pingpong", "long", "--csv", str(times))
    jobs = {"2 ranks": first}
    jobs["2, buffers as from malloc"] = compare(context, "allreduce,broadcast", "long", "--malloc")
    jobs["2, shared buffers"] = compare(context, "allreduce,reduce_scatter", "long", "--shared")
    for ranks in ("4", "8"):
        words = ["-n", ranks, "--peers", "openmpi,openmpi-xhc,mpich,intelmpi"]
        jobs[f"{ranks} ranks"] = compare(context, "allreduce,alltoall,broadcast", UP_TO_4_MIB, *words)
    jobs["2, loopback TCP"] = compare(context, "allreduce,alltoall,pingpong", "long", "--tcp")
    picture = context.pictures / "allreduce.svg"
    context.run([context.tutti, "bench", "allreduce", "--from", times, "--plot", picture])

    rows = [[job, *row] for job, comparison in jobs.items() for row in comparison.rows_with_means()]
    own = first.microseconds["allreduce"]
    smallest, *_, largest = first.sizes
    return [
        table(["Ranks", "Operation", "Geometric mean", *first.sizes], rows),
        f"Between two ranks, tutti's allreduce takes {own[smallest]} µs for {smallest} and "
        f"{own[largest]} µs for {largest}.\nThe peers are {first.peers}.",
    ]


def crowded(context: Context) -> list[str]:
    """the same for 32 and 96 ranks, once settled and in a job's first calls"""
    rows = []
    for ranks in ("6",) if context.quick else ("32", "96"):
        for calls, more in (("settled", []), ("first 200", ["--first-calls"])):
            words = ["-n", ranks, "--peers", "openmpi", "--runs", "1", *more]
            comparison = compare(context, "allreduce,alltoall,broadcast", "8,1K,16K,256K,1500000", *words)
            rows += [[ranks, calls, *row] for row in comparison.rows_with_means()]
    return [
        table(["Ranks", "Calls", "Operation", "Geometric mean", *comparison.sizes], rows),
        f"The peer is {comparison.peers}, and each figure is from one run.",
    ]


def oneccl(context: Context) -> list[str]:
    """against oneCCL alone"""
    words = ["--peers", "oneccl,oneccl-ofi", "--operations", "allreduce,pingpong,bandwidth"]
    comparison = read_comparison(versus(context, *words, quick_peer="oneccl"))
    return [
        table(["oneCCL's time / tutti's", *comparison.sizes], comparison.rows()),
        f"The peer is {comparison.peers}.",
    ]


def preload(context: Context) -> list[str]:
    """an MPI's collectives with and without `tutti mpi`, on one host"""
    two, four = (compare(context, COLLECTIVES, "8,1K,16K,256K,4M", "--preload", "-n", n) for n in "24")
    rows = [
        [*row, f"{min(ratios.values()):.2f}, {max(ratios.values()):.2f}"]
        for row, ratios in zip(two.rows(), four.ratios.values(), strict=True)
    ]
    line = matches(r"^allreduce of 8 B: (.*)$", versus(context, "--overhead", "--sizes", "8"))[0][0]
    added = [int(nanoseconds) for (nanoseconds,) in matches(r"([+-]\d+) ns", line)]
    return [
        table(["2 ranks", *two.sizes, "4 ranks: lowest, highest"], rows),
        f"The preload adds {min(added)} to {max(added)} ns to a native call of 8 bytes.",
    ]


def preload_calls(context: Context) -> list[str]:
    """the same for requests, other operators, neighbours and derived datatypes"""

    def measure(operations: str, sizes: str) -> Comparison:
        words = [
            "--operations",
            operations,
            "--sizes",
            sizes,
            "--preload",
            "--peers",
            "openmpi,mpich,intelmpi",
        ]
        return read_comparison(versus(context, *words))

    calls = measure("iallreduce,ialltoall,minloc,user_operator,halo,strided,records", "8,1K,16K,256K,4M")
    cubes = measure("transpose", "512K,4M,32M,256M")
    output = versus(context, "--operations", "passed", "--sizes", "8", "--preload", "--peers", "openmpi")
    alone, passed = map(float, matches(r"^ +8 B +\S+ +\S+ +\S+ +(\S+) +(\S+)", output)[0])
    return [
        table(["2 ranks", "Geometric mean", *calls.sizes], calls.rows_with_means()),
        table(["2 ranks", "Geometric mean", *cubes.sizes], cubes.rows_with_means()),
        f"A call that is passed on takes {(passed - alone) * 1000:.0f} ns more.",
    ]


def preload_network(context: Context) -> list[str]:
    """the same on the test network"""
    even = compare(context, COLLECTIVES, "8,1K,16K", "--preload", "--network", "even")
    racks = compare(context, COLLECTIVES, "8,1K,64K,128K", "--preload", "--network", "racks", "-n", "4")
    return [
        table(["2 hosts at 100 Mbit/s", *even.sizes], even.rows()),
        table(["4 hosts in two racks", *racks.sizes], racks.rows()),
    ]


def programs(context: Context) -> list[str]:
    """whole MPI programs with and without `tutti mpi`"""
    words = ["mpi4py", "--seconds", "0"] if context.quick else []
    output = context.script("programs/programs.py", *words, with_errors=True)
    if missing := re.findall(r"^programs: (.* is left out: .*)$", output, re.MULTILINE):
        raise Failure("; ".join(missing))
    return [printed_table(output)]


def applications(context: Context) -> list[str]:
    """Quantum ESPRESSO, OpenFOAM, PETSc and mpi4py-fft with and without `tutti mpi`"""
    fewer = ["PETSc", "--pairs", "1"] if context.quick else []
    return [
        printed_table(context.script("programs/applications.py", *fewer, *words))
        for words in ([], ["--hosts", "4"])
    ]
