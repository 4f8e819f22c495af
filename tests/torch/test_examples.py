"""The examples and benchmarks run, and check their own results."""

import json
import re
import sys

import pytest
from jobs import EXAMPLES, ROOT, free_port, full_only, run, script, torchrun

sys.path.append(str(ROOT / "tests" / "manual"))

from listings import scripts_needing

ON_TWO = ("tutti", "run", "-n", 2, "python")


@pytest.mark.parametrize("name", ["ddp", "fsdp", "generate"])
def test_an_example_matches_a_single_process(name):
    output = run(*ON_TWO, EXAMPLES / f"{name}.py", limit=900)
    assert re.findall(r" on (\w+) *: +[\d.]+ (?:ms|tokens).* single process", output) == ["gloo", "tutti"]


def test_the_operators_example():
    assert run(*ON_TWO, EXAMPLES / "direct_sum.py").count("the output of a single process") == 2


def test_what_becomes_of_a_script_for_intels_gpus():
    output = run("mpiexec", "-launcher", "fork", "-n", 2, "python", EXAMPLES / "from_oneccl.py")
    assert sorted(re.findall(r"rank . has .*", output)) == ["rank 0 has 3", "rank 1 has 3"]


@full_only
@pytest.mark.parametrize(("page", "commands"), list(scripts_needing("torch")))
def test_the_manuals_commands(page, commands, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "first.py").symlink_to(ROOT / "examples" / "python" / "first.py")
    (tmp_path / "train.py").symlink_to(EXAMPLES / "with_accelerate.py")
    script(tmp_path, "#!/bin/sh\nexec tutti bench allreduce --sizes 8 --calls 3", "program").chmod(0o755)
    rendezvous = {"PET_RDZV_ENDPOINT": f"127.0.0.1:{free_port()}", "PET_LOCAL_ADDR": "127.0.0.1"}
    output = run("bash", "-euc", commands, cwd=tmp_path, env=rendezvous, limit=900)
    assert re.search(r"tutti|(rank|process) 1 has", output), page


def test_accelerate(tmp_path):
    output, allreduces = through_the_switch("with_accelerate.py", tmp_path)
    assert "each rank has learnt [[1.0, 2.0, 3.0, 4.0], [1.0, 2.0, 3.0, 4.0]]" in output
    assert allreduces >= 16


def test_trainer(tmp_path):
    output, allreduces = through_the_switch("with_trainer.py", tmp_path)
    assert float(re.search(r"2 ranks have learnt to count, with a loss of (\S+)", output)[1]) < 0.5
    assert allreduces >= 48


def through_the_switch(name, folder):
    """The output, and how many allreduces tutti reports."""
    path = folder / "report.json"
    output = run(
        *torchrun(2), EXAMPLES / name, env={"TUTTI_REPLACE_GLOO": "1", "TUTTI_REPORT_FILE": str(path)}
    )
    assert output.count("TUTTI_REPLACE_GLOO is set") == 1
    rows = [row for group in json.loads(path.read_text())["communicators"] for row in group["collectives"]]
    return output, sum(row["calls"] for row in rows if row["operation"] == "allreduce")


@full_only
@pytest.mark.parametrize(
    ("arguments", "lines"),
    [("all_reduce.py --sizes 8 --rounds 1", 3), ("steps.py shared fsdp --width 8 --rounds 1", 12)],
)
def test_a_benchmark_runs(arguments, lines):
    output = run(*ON_TWO, *arguments.split(), cwd=ROOT / "bench" / "torch")
    assert len(re.findall(r"(?m)^(.*ms a step|.*torch\.b?float|.*Gloo us|DDP$|FSDP2$)", output)) == lines


def test_the_example_of_compression_learns_alike_in_each_way(tmp_path):
    on_hosts = ("sh", "-c", 'TUTTI_HOST=host$TUTTI_RANK exec python "$@"', "sh")
    words = ["--steps", 10, "--ways", "gloo", "tutti+int8", "--plot", tmp_path / "loss.svg"]
    output = run("tutti", "run", "-n", 2, *on_hosts, EXAMPLES / "compressed.py", *words, limit=900)
    exact, rounded = map(float, re.findall(r"held-out loss (\S+)", output))
    assert exact < 4
    assert rounded == pytest.approx(exact, rel=0.005)
    assert "<svg" in (tmp_path / "loss.svg").read_text()
