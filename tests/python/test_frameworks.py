"""Ray, DeepSpeed and vLLM themselves. They listen on every address, so they run on a test network."""

import functools
import re

import pytest
from huggingface_hub import snapshot_download
from jobs import ROOT, full_only, run, script, started
from ranks import EXAMPLES, calls_in

pytestmark = full_only
LONG = 3000
NO_NETWORK = 77
ONLY_THE_FIRST_HOST = "((RANK == 0)) || exit 0; unset {,LOCAL_}{RANK,WORLD_SIZE} TUTTI_{RANK,SIZE,ADDRESS}; "


@functools.cache
def environment_of(framework):
    return run(ROOT / "scripts" / "framework-venv", framework, "build/release", limit=LONG).splitlines()[-1]


def on_hosts(hosts, framework, command, **variables):
    """Runs a shell command on each. A lone host has no launcher's variables."""
    path = f"{environment_of(framework)}/bin:/usr/local/bin:/usr/bin:/bin"
    alone = ONLY_THE_FIRST_HOST if hosts == 1 else ""
    testnet = (ROOT / "scripts" / "testnet", "--hosts", max(hosts, 2), "--rate", "10gbit", "--")
    with started(*testnet, "env", f"PATH={path}", "bash", "-c", alone + command, env=variables) as process:
        output, _ = process.communicate(timeout=LONG)
    if process.returncode == NO_NETWORK:
        pytest.skip(output)
    assert process.returncode == 0, output
    return output


def reporting_to(path):
    return {"TUTTI_REPLACE_GLOO": "1", "TUTTI_REPORT_FILE": str(path)}


RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DEDUP_LOGS": "0"}


def test_rays_example():
    output = on_hosts(1, "ray", f"python '{EXAMPLES}/with_ray.py'", **RAY)
    assert "the actors have [[2.0, 1.0], [2.0, 1.0]]" in output
    assert set(re.findall(r"worker (\d) has learnt \[1.0, 2.0\]", output)) == {"0", "1"}


def test_each_of_rays_collectives(tmp_path):
    program = """
        import numpy as np, pytest, ray, torch, tutti, tutti.ray
        from ray.experimental import internal_kv
        from ray.util import collective as c
        from ray.util.collective.types import ReduceOp

        @ray.remote
        class Actor:
            def check(self, make):
                rank = c.get_group_handle().rank
                full = lambda value: make([[value, 1.0]] * 2).T
                c.allreduce(x := full(rank + 2), op=ReduceOp.PRODUCT)
                assert (x == full(24)).all()
                c.reduce(x := full(rank), dst_rank=1, op=ReduceOp.MAX)
                assert (x == full(2 if rank == 1 else rank)).all()
                c.broadcast(x := full(rank), src_rank=2)
                assert (x == full(2)).all()
                c.allgather(blocks := [full(9) for _ in range(3)], full(rank))
                assert all((block == full(i)).all() for i, block in enumerate(blocks))
                c.reducescatter(x, [full(rank + i) for i in range(3)], op=ReduceOp.MIN)
                assert (x == full(rank)).all()
                with pytest.raises(tutti.ArgumentError, match="shape and dtype"):
                    c.reducescatter(x, [make([1.0])] * 3)
                if rank < 2:
                    c.recv(x, 0) if rank else c.send(full(7), 1)
                    assert (x == full(7 if rank else 0)).all()
                c.barrier()

            def start_again(self, rank):
                c.destroy_collective_group()
                c.init_collective_group(2, rank, "tutti")
                c.allreduce(x := np.ones(1))
                return x[0]

        everywhere = {"worker_process_setup_hook": "tutti.ray.register"}
        ray.init(num_cpus=3, include_dashboard=False, runtime_env=everywhere)
        actors = [Actor.remote() for _ in range(3)]
        c.create_collective_group(actors, 3, [2, 0, 1], backend="tutti")
        for make in (lambda rows: np.array(rows), lambda rows: torch.tensor(rows, dtype=torch.bfloat16)):
            ray.get([actor.check.remote(make) for actor in actors])
        assert internal_kv._internal_kv_list("", namespace="tutti") == []

        ray.kill(actors[0])
        with pytest.raises(tutti.CommunicatorError, match="rank 2"):
            ray.get(actors[1].check.remote(np.array))
        assert ray.get([actor.start_again.remote(rank) for rank, actor in enumerate(actors[1:])]) == [2, 2]
    """
    on_hosts(1, "ray", f"python '{script(tmp_path, program)}'", **RAY)


def test_deepspeeds_example_builds_no_shared_memory_of_its_own(tmp_path):
    report = tmp_path / "report.json"
    command = f"deepspeed --num_accelerators 2 --master_addr $MASTER_ADDR '{EXAMPLES}/with_deepspeed.py'"
    output = on_hosts(1, "deepspeed", command, **reporting_to(report))
    assert len(re.findall(r"(?m)^(ZeRO \d|inference): .* single process$", output)) == 4
    assert "shm_comm" not in output
    assert calls_in(report, "allreduce") > 12


def test_deepspeeds_inference_takes_the_operator_and_keeps_groups_and_operators_apart(tmp_path):
    program = """
        import deepspeed, torch
        from deepspeed import comm
        deepspeed.init_distributed()
        rank, pair = comm.get_rank(), comm.new_group([0, 1])
        with torch.profiler.profile() as profile:
            comm.inference_all_reduce(x := torch.ones(2, dtype=torch.int64))
        assert x.tolist() == [3, 3] and "tutti::all_reduce_" in {event.name for event in profile.events()}
        comm.inference_all_reduce(x := torch.tensor([rank]), comm.ReduceOp.MAX)
        assert x == 2
        if rank < 2:
            comm.inference_all_reduce(x := torch.ones(1), group=pair)
            assert x == 2
    """
    on_hosts(3, "deepspeed", f"python '{script(tmp_path, program)}'", TUTTI_REPLACE_GLOO="1")


@pytest.mark.parametrize(("hosts", "options"), [(1, ""), (2, ""), (2, "--compile")])
def test_vllm_gives_the_same_tokens(hosts, options, tmp_path):
    model = snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "*.safetensors"])
    command = (
        f"VLLM_HOST_IP=$(hostname -I | cut -d' ' -f1) python '{EXAMPLES}/with_vllm.py' --model '{model}'"
    )
    command += f" --tokens 20 --rounds 1 {options}"
    own = {
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "VLLM_CACHE_ROOT": str(tmp_path),
    }
    report = tmp_path / "report.json"
    # tutti goes first, so that the other run would find its compiled model.
    outputs = [on_hosts(hosts, "vllm", command, **own, **switch) for switch in (reporting_to(report), {})]
    (text,), (expected,) = (re.findall(r"tokens a second: (.*)", output) for output in outputs)
    assert text == expected
    assert "tutti" not in outputs[1].replace(str(ROOT), "")
    # Two sums in each of six layers, for each token.
    assert calls_in(report, "allreduce") >= 20 * 12
