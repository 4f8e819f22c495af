"""PyTorch programs under srun and mpirun, and native programs under torchrun."""

import re
import subprocess
import sys

import pytest
from jobs import ROOT, full_only, run, script, torchrun
from test_starting import SUM, assert_summed

sys.path.append(str(ROOT / "tests" / "launchers"))

import slurm
from members import BY_PORT, BY_STORE, CLEAN, ON_THIS_HOST, mpis, two_hosts

BENCH = (str(mpis.TUTTI), "bench", "allreduce", "--sizes", "8")
TALKATIVE = {"TUTTI_LOG_LEVEL": "debug", "TUTTI_TIMEOUT": "60"}


def assert_benched(output, ranks, way, times=1):
    assert output.count(f"allreduce: {ranks} ranks") == times, output
    assert re.findall("meets the others (.*)", output) == [way] * ranks * times, output


@pytest.fixture(scope="module")
def cluster():
    with slurm.cluster() as running:
        yield running


def srun(cluster, *words):
    job = cluster.run("srun", *words, timeout=300)
    assert job.returncode == 0, job.stdout + job.stderr
    return job.stdout + job.stderr


@pytest.mark.parametrize(
    ("plugin", "nodes"),
    [
        ("none", 2),
        *(pytest.param(*case, marks=full_only) for case in (("none", 1), ("pmi2", 2), ("pmix", 2))),
    ],
)
def test_srun(cluster, tmp_path, plugin, nodes):
    assert_summed(srun(cluster, f"--mpi={plugin}", f"-N{nodes}", "-n2", "python", script(tmp_path, SUM)), 2)


@full_only
def test_srun_names_a_missing_rank(cluster, tmp_path):
    program = """
        import datetime, os, sys
        if os.environ["SLURM_PROCID"] == "1":
            sys.exit()
        import torch.distributed as dist
        dist.init_process_group("tutti", timeout=datetime.timedelta(seconds=1))
    """
    job = cluster.run("srun", "-N2", "-n2", "python", script(tmp_path, program))
    assert "ranks [1] did not start" in job.stderr


@full_only
def test_a_lone_process_in_a_batch_script(cluster, tmp_path):
    output = tmp_path / "output"
    cluster.run("sbatch", "--wait", "-n4", "-o", output, "--wrap", f"python {script(tmp_path, SUM)}")
    assert_summed(output.read_text(), 1)


@full_only
def test_open_mpi(tmp_path):
    assert_summed(mpis.OPEN_MPI.run(2, sys.executable, script(tmp_path, SUM)).stdout, 2)


@full_only
def test_a_native_program_on_one_host():
    assert_benched(run(*torchrun(3, "--no-python"), *BENCH, env=TALKATIVE), 3, ON_THIS_HOST)


@full_only
def test_torchrun_inside_srun(cluster):
    line = (
        f"torchrun --nnodes 2 --nproc-per-node 2 --node-rank $SLURM_PROCID --master-addr {cluster.nodes[0]}"
    )
    output = srun(cluster, "--mpi=pmix", "-N2", "-n2", "sh", "-c", f"{line} --no-python {' '.join(BENCH)}")
    assert_benched(output, 4, BY_STORE)


@pytest.mark.parametrize("shared_store", [True, pytest.param(False, marks=full_only)])
def test_a_native_program_restarts_on_two_hosts(tmp_path, shared_store):
    """In the first attempt all ranks fail, after rank 0 has posted its address."""
    line = f"""
        {" ".join(BENCH)} || exit 2
        [ -e {tmp_path}/$RANK ] && exit
        touch {tmp_path}/$RANK
        until [ $(ls {tmp_path} | wc -l) = 4 ]; do sleep 0.05; done
        exit 1
    """
    environment = CLEAN | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "0" if shared_store else "1"}
    with two_hosts() as network:
        agents = [
            host.start(
                [
                    *(
                        "torchrun",
                        "--nnodes=2",
                        "--nproc-per-node=2",
                        "--max-restarts=3",
                        "--rdzv-backend=c10d",
                    ),
                    f"--rdzv-endpoint={network.address(0)}:29400",
                    f"--rdzv-conf=is_host={int(number == 0)}",
                    f"--local-addr={network.address(number)}",
                    *("--no-python", "sh", "-c", line),
                ],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            for number, host in enumerate(network.hosts)
        ]
        output = "".join(agent.communicate(timeout=300)[0] for agent in agents)
        assert [agent.returncode for agent in agents] == [0, 0], output
    assert output.count("allreduce: 4 ranks") >= 2, output
    assert set(re.findall("meets the others (.*)", output)) == {BY_STORE if shared_store else BY_PORT}, output
