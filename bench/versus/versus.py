"""Measures tutti against Open MPI, MPICH, Intel MPI and oneCCL on this host, and prints best peer / tutti.

One program calls both libraries in alternating batches of about 15 ms. A batch's time is the slowest rank's
mean. A peer's ratio is the median of seven pairs, a run's is the lowest over the peers, and the table shows
the median run. Above 1, tutti is faster.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "network"))

from mpirun import mpirun
from peers import ONECCL, PEERS, Failure, Job, build_program, described, launcher, unfit
from scores import Case, Run, csv_text, overhead_table, scores_of, table
from testnet import LAYOUTS, Network, NetworkError

OPERATIONS = ("allreduce", "reduce_scatter", "allgather", "alltoall", "broadcast", "pingpong", "bandwidth")
MPI_OPERATIONS = (
    *(
        "iallreduce",
        "ialltoall",
        "minloc",
        "user_operator",
        "halo",
        "transpose",
        "strided",
        "records",
        "passed",
    ),
)
"""Those of mpi_case.hpp."""
GRIDS = {"short": "8,1K,16K,256K,4M,64M", "long": "8,200,1K,5000,16K,100000,256K,1500000,4M,64M"}
SECONDS_PER_CASE = 60


def names_from(known: Collection[str], more: Collection[str] = ()) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(known) if text == "all" else text.split(",")
        for name in chosen:
            if name not in known and name not in more:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join([*known, *more])}, all")
        return list(dict.fromkeys(chosen))

    return names


def sizes(text: str) -> list[int]:
    result = []
    for word in GRIDS.get(text, text).split(","):
        match = re.fullmatch(r"(\d+)([KMG]?)(?:I?B)?", word.strip().upper())
        size = int(match[1]) * 1024 ** ["", "K", "M", "G"].index(match[2]) if match else 0
        if not 4 <= size <= 1 << 32 or size % 4 != 0:
            raise argparse.ArgumentTypeError(
                f"{word!r} is not a multiple of 4 bytes up to 4G, such as 200 or 16K"
            )
        result.append(size)
    return list(dict.fromkeys(result))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--build", type=Path, default="build/release", help="the folder that holds lib/libtutti.so")
    add(
        "--operations",
        type=names_from(OPERATIONS, MPI_OPERATIONS),
        default="allreduce",
        help=f"all, or of {', '.join(OPERATIONS)}; with --preload also {', '.join(MPI_OPERATIONS)}",
    )
    add(
        "--sizes",
        type=sizes,
        default="short",
        help="bytes in the whole vector: a list, short ({short}) or long ({long})".format(**GRIDS),
    )
    add("--ranks", "-n", type=positive, default=2, help="more than there are cores makes the peers yield")
    add("--shared", action="store_true", help="tutti uses buffers from its allocator")
    add("--malloc", action="store_true", help="buffers start 16 bytes into a page, as malloc's large ones do")
    add("--in-place", action="store_true", help="both libraries work in place")
    add("--first-calls", action="store_true", help="time the first 200 calls, in a new job for each case")
    add("--tcp", action="store_true", help="both libraries use loopback TCP")
    add("--network", choices=LAYOUTS, help="each rank is a host of the test network")
    add("--peers", type=names_from(PEERS), default="all", help=f"all, or of {', '.join(PEERS)}")
    add("--runs", type=positive, default=3, help="how many runs to take the median of (3)")
    add("--settings", default="", help='more settings for tutti: "name=value name=value"')
    add("--csv", type=Path, help="also write the times there, for `tutti bench --from`")
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--self-check",
        action="store_true",
        help="pair each peer with itself; the distance from 1 is the noise",
    )
    add("--preload", action="store_true", help="tutti serves the peer's own functions, as under `tutti mpi`")
    add("--overhead", action="store_true", help="pair the preload with native calls, both with tuner=off")
    arguments = parser.parse_args()
    if {"pingpong", "bandwidth"} & set(arguments.operations) and arguments.ranks % 2 != 0:
        parser.error("pingpong and bandwidth need an even number of ranks")
    only_mpis = [name for name in arguments.operations if name in MPI_OPERATIONS]
    if only_mpis and (arguments.in_place or not (arguments.preload or arguments.self_check)):
        parser.error(f"{only_mpis[0]} needs --preload or --self-check, and no --in-place")
    if arguments.self_check and (arguments.shared or arguments.settings):
        parser.error("--self-check does not call tutti, so it takes neither --shared nor --settings")
    if arguments.csv and (arguments.self_check or arguments.overhead):
        parser.error("--csv is for times of tutti and its peers, so not for --self-check or --overhead")
    if arguments.csv and not arguments.csv.parent.is_dir():
        parser.error(f"--csv: there is no folder {arguments.csv.parent}")
    if arguments.preload and arguments.shared:
        parser.error("--preload uses ordinary buffers, so it cannot take --shared")
    if arguments.network and (arguments.tcp or not (arguments.preload or arguments.self_check)):
        parser.error(
            "--network needs --preload or --self-check, and no --tcp; `make network` measures the rest"
        )
    return arguments


def usable_cores() -> int:
    """Hardware threads of one core count once, as they do for the launchers."""
    cpus = os.sched_getaffinity(0)
    siblings = [Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") for cpu in cpus]
    return len({path.read_text() if path.exists() else str(path) for path in siblings})


def processor() -> str:
    """With its family and model, since virtual machines give one name to several generations."""
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "cpu family" not in facts:
        return os.uname().machine
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def program_arguments(arguments: argparse.Namespace, job: Job, cases: list[Case]) -> list[str]:
    flags = {
        "--in-place": arguments.in_place,
        "--malloc": arguments.malloc,
        "--shared": arguments.shared,
        "--oversubscribed": job.oversubscribed,
        "--self-check": arguments.self_check,
        "--first-calls": arguments.first_calls,
        "--preload": arguments.preload,
        "--overhead": arguments.overhead,
    }
    settings = ["interface=lo", *(["transport=tcp"] if job.tcp else []), *arguments.settings.split()]
    words = [flag for flag, given in flags.items() if given] + [f"--settings={' '.join(settings)}"]
    return words + [f"{operation}:{size}" for operation, size in cases]


def preloading(arguments: argparse.Namespace, build: Path) -> list[str]:
    if not (arguments.preload or arguments.overhead):
        return []
    # The peers do not encrypt. This matters on the test network, if a setting chooses tutti's own TCP.
    # And these sums are checked, so their data is far more compressible than any real data.
    settings = ["encrypt=off", "compress=off"] if arguments.network else []
    settings += arguments.settings.split() + ["tuner=off"] * arguments.overhead
    settings += ["transport=mpi"] * (arguments.tcp and arguments.preload)
    variables = [
        f"TUTTI_{name.upper()}={value}" for name, _, value in (one.partition("=") for one in settings)
    ]
    return ["env", *variables, str(build / "bin" / "tutti"), "mpi"]


def run_job(peer: str, job: Job, layout: str | None, words: list[str], limit: int) -> str:
    with ExitStack() as stack:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        if layout:
            network = stack.enter_context(Network(job.ranks, layout, cap_bundles=False))
            process = stack.enter_context(
                mpirun(PEERS[peer], network, words, oversubscribed=job.oversubscribed, **streams)
            )
        else:
            command, environment = launcher(peer, job)
            process = stack.enter_context(
                subprocess.Popen(command + words, env=environment, text=True, **streams)
            )
        try:
            output = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired as error:
            raise Failure(f"the job with {peer} did not finish in {limit} s") from error
        finally:
            # Not kill: the launcher must live to end its ranks.
            process.terminate()
    if process.returncode != 0:
        remarks = "".join(line for line in output.splitlines(keepends=True) if not line.startswith("pair "))
        raise Failure(f"the job with {peer} ended with status {process.returncode}\n{remarks}".rstrip())
    return output


def fit_peers(arguments: argparse.Namespace, job: Job) -> list[str]:
    peers = []
    for peer in arguments.peers:
        reason = unfit(peer, job)
        if peer in ONECCL and (arguments.preload or arguments.overhead or arguments.network):
            reason = "--preload, --overhead and --network are for MPI libraries"
        if reason:
            print(f"versus: leaving out {peer}: {reason}", file=sys.stderr)
        else:
            peers.append(peer)
    if not peers:
        raise Failure("no peer is left")
    return peers


def heading(arguments: argparse.Namespace, job: Job, peers: list[str]) -> str:
    facts = ["fp32", f"{job.ranks} ranks on {usable_cores()} cores of {processor()}"]
    facts += [
        f"the test network, {arguments.network}"
        if arguments.network
        else "loopback TCP"
        if job.tcp
        else "shared memory"
    ]
    facts += ["tutti on its shared buffers" if arguments.shared else "ordinary buffers"]
    facts += ["in place"] if arguments.in_place else []
    facts += ["the first 200 calls"] if arguments.first_calls else []
    facts += arguments.settings.split()
    facts += [f"{name}={value}" for name, value in os.environ.items() if name.startswith(("TUTTI_", "CCL_"))]
    versions = ", ".join(dict.fromkeys(map(described, peers)))
    ratio = "peer / itself" if arguments.self_check else "best peer / tutti"
    if arguments.preload or arguments.overhead:
        ratio = "peer / peer with the preload, the worst" if arguments.preload else "preload / native calls"
    return f"{ratio}, median of {arguments.runs} run(s): {', '.join(facts)}\npeers: {versions}"


def compare(arguments: argparse.Namespace) -> None:
    build = arguments.build.resolve()
    if not any(build.glob("lib/libtutti.so*")):
        raise Failure(f"{build / 'lib' / 'libtutti.so'} does not exist: build tutti first, or give --build")
    job = Job(arguments.ranks, arguments.ranks > usable_cores(), arguments.tcp or bool(arguments.network))
    peers = fit_peers(arguments, job)
    programs = {peer: build_program(PEERS[peer], build, oneccl=peer in ONECCL) for peer in peers}
    cases = [(operation, size) for operation in arguments.operations for size in arguments.sizes]
    cases_of_jobs = [[case] for case in cases] if arguments.first_calls else [cases]

    runs: list[Run] = []
    for number in range(1, arguments.runs + 1):
        runs.append({case: [] for case in cases})
        for peer in peers:
            print(f"versus: run {number} of {arguments.runs}, {peer}", file=sys.stderr)
            output = ""
            for own in cases_of_jobs:
                command = [
                    *preloading(arguments, build),
                    str(programs[peer]),
                    *program_arguments(arguments, job, own),
                ]
                output += run_job(peer, job, arguments.network, command, SECONDS_PER_CASE * len(cases))
            scores = scores_of(peer, output)
            if scores.keys() != set(cases):
                raise Failure(f"the job with {peer} did not report every case:\n{output}")
            for case in cases:
                runs[-1][case].append(scores[case])

    print(heading(arguments, job, peers))
    for operation in arguments.operations:
        print(
            "\n"
            + (
                overhead_table(runs, operation)
                if arguments.overhead
                else table(runs, operation, arguments.self_check)
            )
        )
    if arguments.csv:
        arguments.csv.write_text(csv_text(runs))


def main() -> None:
    try:
        compare(parse_arguments())
    except (Failure, NetworkError, OSError) as failure:
        sys.exit(f"versus: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
