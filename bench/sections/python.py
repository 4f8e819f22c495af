"""tutti under NumPy, JAX, vLLM and DeepSpeed: bench/python."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

import peers
from scores import Case, Score, middle, scores_of, size_text

from .context import BENCH, LOOPBACK, Command, Context, matches, on_test_network
from .page import number, table

SCRIPTS = BENCH / "python"
Scores = dict[Case, Score]

DOWNLOAD = """
from huggingface_hub import snapshot_download
print(snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "*.safetensors"]))
"""
# Each worker gets one core and one thread. vLLM's own choice would keep a core free for each.
VLLM_HOST = "export VLLM_HOST_IP=$(hostname -I | cut -d' ' -f1) OMP_NUM_THREADS=1\n"
ON_EACH_HOST = 'VLLM_CPU_OMP_THREADS_BIND=nobind exec taskset -c $RANK "$@"'
ON_ONE_HOST = """((RANK == 0)) || exit 0
unset {,LOCAL_}{RANK,WORLD_SIZE} TUTTI_{RANK,SIZE,ADDRESS}
VLLM_CPU_OMP_THREADS_BIND='0|1' exec "$@"
"""


def median_run(context: Context, run: Callable[[], Scores]) -> Scores:
    runs = [run() for _ in range(context.runs(3))]
    if not runs[0]:
        raise peers.Failure("the benchmark printed no pairs")
    return {case: middle([scores[case] for scores in runs]) for case in runs[0]}


def ratio_table(peer: str, scores: Scores) -> str:
    values = list(scores.values())
    mean = f"**{geometric_mean(score.ratio for score in values):.2f}**"
    rows = [
        [f"{peer} / tutti", mean, *(number(score.ratio) for score in values)],
        ["tutti, µs", "", *(number(score.tutti_seconds * 1e6) for score in values)],
    ]
    return table(["", "Geometric mean", *(size_text(size) for _, size in scores)], rows)


def rounds_and_sizes(context: Context, sizes: Sequence[int]) -> Command:
    return [1, sizes[0]] if context.quick else [7, *sizes]


def programs_of(context: Context, framework: str) -> Path:
    script = peers.REPOSITORY / "scripts" / "framework-venv"
    return Path(context.run([script, framework, context.build]).strip(), "bin")


def numpy(context: Context) -> list[str]:
    """allreduce of a NumPy array against mpi4py, and what Python adds to the C call"""
    python = context.torch_bin / "python"
    words = rounds_and_sizes(
        context, [8, 200, 1024, 5000, 16 << 10, 100_000, 256 << 10, 1_500_000, 4 << 20, 64 << 20]
    )

    def on(peer: str) -> Scores:
        peers.install(mpi := peers.PEERS[peer])
        launcher, variables = peers.launcher(peer, peers.Job(2, oversubscribed=False, tcp=False))
        variables["MPI4PY_LIBMPI"] = str(mpi.prefix / "lib" / mpi.library)
        return scores_of(
            peer, context.run([*launcher, python, SCRIPTS / "versus_mpi4py.py", *words], variables)
        )

    def on_the_best() -> Scores:
        each = [on(peer) for peer in ("openmpi", "openmpi-xhc", "mpich", "intelmpi")[: context.runs(4)]]
        return {case: min(scores[case] for scores in each) for case in each[0]}

    loop = [python, SCRIPTS / "versus_c.py", context.build / "lib" / "libbench_c_loop.so"]
    output = context.run([context.tutti, "run", "-n", 2, *loop])
    added = {found[0]: found[1] for found in matches(r"^(\w+): (\S+) us", output)}
    return [
        ratio_table("mpi4py", median_run(context, on_the_best)),
        f"In a loop, a call of 8 B takes {added['in_place']} µs longer from Python than from C, and "
        f"{added['with_out']} µs longer with `out=`.",
    ]


def jax(context: Context) -> list[str]:
    """JAX's psum against its Gloo"""
    words = rounds_and_sizes(context, [16 << 10 << 2 * step for step in range(7)])
    command = [context.torch_bin / "python", SCRIPTS / "jax_psum.py", *words]
    return [ratio_table("Gloo", median_run(context, lambda: scores_of("gloo", context.run(command))))]


def serving_operators(context: Context) -> list[str]:
    """tutti's operator against DeepSpeed's and vLLM's own shared memory"""
    words: Command = ["--sizes", 2048, "--rounds", 1] if context.quick else []
    blocks, unfit = [], []
    for name in ("DeepSpeed", "vLLM"):
        programs = programs_of(context, name.lower())
        command: Command = [
            context.tutti,
            "run",
            "-n",
            2,
            programs / "python",
            SCRIPTS / "serving_operators.py",
        ]
        variables = LOOPBACK | {"PATH": f"{programs}:{os.environ['PATH']}"}
        outputs = [context.run([*command, name.lower(), *words], variables) for _ in range(context.runs(3))]
        for dtype, reason in re.findall(r"(?m)^unfit (\w+): (.*)", outputs[0]):
            unfit.append(f"{name}'s operator cannot sum {dtype} on this machine: {reason}.")
        runs = [scores_of(name, output) for output in outputs]
        for dtype in dict.fromkeys(dtype for dtype, _ in runs[0]):
            scores = {case: middle([run[case] for run in runs]) for case in runs[0] if case[0] == dtype}
            blocks.append(ratio_table(f"{dtype}: {name}", scores))
    return [*blocks, *(["\n".join(unfit)] if unfit else [])]


def vllm(context: Context) -> list[str]:
    """tokens a second in vLLM, with and without tutti"""
    python = programs_of(context, "vllm") / "python"
    # The test network has no way out.
    example: list[str | int | Path] = [BENCH.parent / "examples" / "python" / "with_vllm.py"]
    example += ["--model", context.run([python, "-c", DOWNLOAD]).strip()]
    example += ["--tokens", 4, "--rounds", 2] if context.quick else ["--rounds", 6]
    starts = {
        "Two hosts, 10 Gbit/s": (ON_EACH_HOST, [SCRIPTS / "vllm_on_test_hosts.py"]),
        "One host": (ON_ONE_HOST, []),
    }
    rows = []
    for place, (start, wrapper) in starts.items():
        command = [
            *on_test_network("--hosts", 2, "--rate", "10gbit"),
            "bash",
            "-c",
            VLLM_HOST + start,
            "bash",
            python,
            *wrapper,
            *example,
        ]
        rates: dict[str, list[float]] = {"0": [], "1": []}
        texts = set()
        for switch in "0110"[: 2 if context.quick else 4]:
            # Gloo does not encrypt either.
            variables = {"TUTTI_REPLACE_GLOO": switch, "TUTTI_ENCRYPT": "off", "VLLM_NO_USAGE_STATS": "1"}
            rounds = matches(r"^([\d.]+) tokens a second: (.*)", context.run(command, variables, True))
            rates[switch] += [float(rate) for rate, _ in rounds[1:]]
            texts |= {text for _, text in rounds}
        if len(texts) > 1:
            raise peers.Failure(f"the tokens differ: {texts}")
        default, ours = median(rates["0"]), median(rates["1"])
        rows.append([place, number(default), number(ours), f"**{ours / default:.2f}**"])
    return [table(["Tokens a second", "vLLM's default", "With tutti", "Ratio"], rows)]
