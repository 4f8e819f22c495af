"""Real programs: how they start, find the backend and exit."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from jobs import ROOT, fork_ranks, free_port, on_ranks, run, script, started, torchrun
from tutti import PREFIX

STAND_IN = str(PREFIX / "fallbacks")
SUM = """
    import torch, torch.distributed as dist
    dist.init_process_group("tutti")
    dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
    print(f"rank {dist.get_rank()} has {total}\\n", end="")
"""


def assert_summed(output, ranks):
    for rank in range(ranks):
        assert f"rank {rank} has {ranks * (ranks + 1) // 2}\n" in output


def test_tutti_run_with_plug_ins_turned_off(tmp_path):
    program = script(tmp_path, SUM.replace("import torch, ", "import torch, tutti, "))
    output = run("tutti", "run", "-n", 2, "python", program, env={"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})
    assert_summed(output, 2)
    assert "tutti warning" not in output


def test_mpich(tmp_path):
    program = script(tmp_path, SUM.replace('"tutti"', '"cpu:tutti,cuda:gloo"'))
    assert_summed(run("mpiexec", "-launcher", "fork", "-n", 2, "python", program), 2)


@pytest.mark.parametrize(
    "variables",
    [
        "OMPI_COMM_WORLD_RANK={0} OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=job{1}",
        "SLURM_PROCID={0} SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1 SLURM_JOB_ID={1} SLURM_STEP_ID=0",
        "PMI_RANK={0} PMI_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT={1}",
        "TUTTI_RANK={0} TUTTI_SIZE=2 TUTTI_ADDRESS=127.0.0.1:{1}",
    ],
)
def test_the_variables_of_other_launchers(variables):
    port = free_port()

    def main(rank, _):
        os.environ.update(word.split("=") for word in variables.format(rank, port).split())
        dist.init_process_group("tutti")
        dist.all_gather_object(ranks := [None, None], rank)
        assert ranks == [0, 1]

    fork_ranks(main, 2)


def test_spawn_and_the_callers_rank_beat_the_variables(tmp_path):
    program = """
        import torch, torch.distributed as dist, torch.multiprocessing as mp
        def main(rank):
            dist.init_process_group("tutti", rank=rank, world_size=2)
            dist.all_reduce(total := torch.tensor(rank + 1))
            print(f"rank {dist.get_rank()} has {total}\\n", end="")
        if __name__ == "__main__":
            mp.spawn(main, nprocs=2)
    """
    variables = {
        "RANK": "5",
        "WORLD_SIZE": "9",
        "TUTTI_RANK": "3",
        "TUTTI_SIZE": "7",
        "MASTER_ADDR": "127.0.0.1",
    }
    assert_summed(
        run("python", script(tmp_path, program), env=variables | {"MASTER_PORT": str(free_port())}), 2
    )


def test_an_elastic_restart(tmp_path):
    crash = """
    import os
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        os._exit(1) if dist.get_rank() == 1 else dist.barrier()
    print("second attempt")
    """
    output = run(*torchrun(2, "--max-restarts=1"), script(tmp_path, SUM + crash))
    assert output.count("second attempt") == 2


def test_a_group_can_be_made_again_in_the_same_store():
    def main(rank, store):
        for attempt in range(3):
            dist.init_process_group("tutti", store=store, rank=rank, world_size=2)
            dist.all_reduce(total := torch.tensor(attempt))
            assert total == 2 * attempt
            dist.destroy_process_group()

    fork_ranks(main, 2)


def test_torchrun_on_two_hosts(tmp_path):
    launch = "torchrun --nnodes 2 --nproc-per-node 2 --node-rank $RANK --master-addr $MASTER_ADDR "
    launch += f"--master-port $MASTER_PORT {script(tmp_path, SUM)}"
    command = (ROOT / "scripts" / "testnet", "--hosts", 2, "--", "sh", "-c", launch)
    with started(*command, env={"TUTTI_LOG_LEVEL": "info"}) as process:
        output, _ = process.communicate(timeout=300)
    if process.returncode == 77:
        pytest.skip(f"this machine cannot make network namespaces: {output}")
    assert process.returncode == 0, output
    assert_summed(output, 4)


def test_gloo_socket_ifname():
    def main(rank, store):
        os.environ.update(GLOO_SOCKET_IFNAME="absent7", TUTTI_TRANSPORT="tcp")
        with pytest.raises(dist.DistBackendError, match="absent7"):
            dist.init_process_group("tutti", store=store, rank=rank, world_size=2)
        os.environ.update(TUTTI_INTERFACE="lo")
        dist.init_process_group("tutti", store=dist.PrefixStore("again", store), rank=rank, world_size=2)
        dist.barrier()

    fork_ranks(main, 2)


def test_a_script_for_intels_binding(tmp_path):
    program = """
        import oneccl_bindings_for_pytorch
        import os, torch, torch.distributed as dist
        from mpi4py import MPI
        os.environ.update(RANK=str(MPI.COMM_WORLD.rank), WORLD_SIZE=str(MPI.COMM_WORLD.size))
        dist.init_process_group(backend="ccl")
        dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
        print(f"rank {dist.get_rank()} has {total}\\n", end="")
    """
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "UCX_TLS": "sm,self"}
    variables["PYTHONPATH"] = os.pathsep.join([STAND_IN, *sys.path])
    assert_summed(
        run("mpiexec", "-launcher", "fork", "-n", 2, "python", script(tmp_path, program), env=variables), 2
    )


@pytest.mark.parametrize("position", [0, 1000])
def test_intels_binding_is_never_shadowed(tmp_path, position):
    script(tmp_path, "real = True", "oneccl_bindings_for_pytorch/__init__.py")

    def main(*_):
        sys.path.insert(0, STAND_IN)
        sys.path.insert(position, str(tmp_path))
        import oneccl_bindings_for_pytorch

        assert oneccl_bindings_for_pytorch.real and "ccl" not in dist.Backend.backend_list

    fork_ranks(main, 1)


@pytest.mark.parametrize("is_installed", [False, True])
def test_two_copies_of_the_stand_in(tmp_path, is_installed):
    shutil.copytree(STAND_IN, tmp_path / "copy")
    if is_installed:
        script(tmp_path, "", "oneccl_bindings_for_pytorch/__init__.py")

    def main(*_):
        sys.path[:0] = [STAND_IN, str(tmp_path / "copy"), str(tmp_path)]
        import oneccl_bindings_for_pytorch  # noqa: F401

        assert ("ccl" in dist.Backend.backend_list) != is_installed

    fork_ranks(main, 1)


@pytest.mark.parametrize("backend", ["gloo", None, "cpu:gloo"])
def test_replacing_gloo(backend, capfd):
    from tutti.torch import gloo

    def main(rank, store):
        os.environ["TUTTI_REPLACE_GLOO"] = "1"
        gloo.install()
        dist.init_process_group(backend, store=store, rank=rank, world_size=2)
        assert dist.get_backend() == (backend or "undefined")
        for group in (dist.group.WORLD, dist.new_group(), dist.new_group([0, 1], backend="gloo")):
            assert group._get_backend(torch.device("cpu")).name() == "tutti"
            dist.monitored_barrier(group)
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))(torch.ones(1)).backward()
        os.environ["TUTTI_REPLACE_GLOO"] = "0"
        assert dist.new_group(backend="gloo")._get_backend(torch.device("cpu")).name() == "gloo"
        os.environ["TUTTI_REPLACE_GLOO"] = "ja"
        with pytest.raises(dist.DistBackendError, match="TUTTI_REPLACE_GLOO cannot be 'ja'"):
            dist.new_group()

    fork_ranks(main, 2)
    assert capfd.readouterr().err.count("TUTTI_REPLACE_GLOO is set") == 1


@pytest.mark.parametrize(("backend", "for_cuda"), [("tutti", "tutti"), ("cpu:tutti,cuda:gloo", "gloo")])
def test_which_backend_has_cuda_tensors(backend, for_cuda):
    @on_ranks(2, backend=backend)
    def _(rank):
        assert dist.group.WORLD._get_backend(torch.device("cuda")).name() == for_cuda
        assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "tutti"
        dist.all_reduce(total := torch.tensor(1))
        dist.barrier()
        assert total == 2 and "libtutti_cuda" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("backend", ["cpu:tutti,cuda:nccl", "cuda:nccl,cpu:tutti"])
def test_settings_as_text_beside_nccl(backend, monkeypatch, capfd):
    class Nccl(dist.ProcessGroupGloo):
        """Needs no GPU. PyTorch's own code checks the options before it comes here."""

        Options = dist.ProcessGroupNCCL.Options

        def __init__(self, store, rank, size, options, device=None):
            assert isinstance(options, self.Options)
            super().__init__(store, rank, size)

    for name in ("ProcessGroupNCCL", "ProcessGroupNCCL2"):
        monkeypatch.setattr(dist.distributed_c10d, name, Nccl, raising=False)
    monkeypatch.setattr(dist.distributed_c10d, "_nccl2_device", lambda _: None, raising=False)

    @on_ranks(2, backend=backend, pg_options="allreduce=ring", env={"TUTTI_LOG_LEVEL": "info"})
    def _(rank):
        for group in (dist.group.WORLD, dist.new_group(pg_options="allreduce=recursive_doubling")):
            assert group._get_backend(torch.device("cuda")).name() == "gloo"
            dist.all_reduce(total := torch.tensor(1), group=group)
            assert total == 2

    log = capfd.readouterr().err
    assert "runs ring" in log and "runs recursive_doubling" in log


def test_a_second_plug_in_in_one_group():
    from tutti.torch import gloo

    def main(rank, store):
        dist.Backend.register_backend("other", dist.ProcessGroupGloo, devices=["cuda"])
        for backend in ("cpu:tutti,cuda:other", "cuda:other,cpu:tutti"):
            with pytest.raises(dist.DistBackendError, match=r"two plug-ins.* for other"):
                dist.init_process_group(backend, store=store, rank=0, world_size=1)
        assert gloo.substitute("cpu:gloo,cuda:other") == "cpu:gloo,cuda:other"

    fork_ranks(main, 1)


def test_an_accelerators_tensors_keep_their_backend(monkeypatch):
    from tutti.torch import gloo

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    assert gloo.substitute("gloo") == "cpu:tutti,cuda:gloo"
    assert gloo.substitute("cuda:nccl,cpu:gloo") == "cuda:nccl,cpu:tutti"
    assert gloo.substitute("nccl") == "nccl"


def test_exit_with_work_in_flight(tmp_path):
    program = """
        import os, sys, threading, time, torch, torch.distributed as dist
        dist.init_process_group("tutti")
        rank, lonely = dist.get_rank(), dist.new_group()
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        threading.Thread(target=dist.recv, args=(torch.ones(1), None, dist.new_group()), daemon=True).start()
        dist.irecv(torch.ones(1), group=dist.new_group())
        time.sleep(rank / 2)
        if rank == 0:
            dist.all_reduce(torch.ones(1), group=lonely, async_op=True).get_future().then(lambda _: None)
        future = dist.all_reduce(torch.full((1 << 22,), rank + 1), async_op=True).get_future()
        future.then(lambda done: print(f"rank {rank} has {done.value()[0][-1]}\\n", end=""))
    """
    output = run("tutti", "run", "-n", 2, "python", "-W", "ignore", script(tmp_path, program))
    warnings = (
        # The two threads that receive do wait for each other.
        "a cycle of waits",
        # Depending on timing, the ranks also notice the calls that they abandon.
        "has never received the data of a further call of rank 0",
        "had failed, unknown to the calls of rank",
    )
    lines = [line for line in output.splitlines() if not any(warning in line for warning in warnings)]
    assert sorted(lines) == ["rank 0 has 3", "rank 1 has 3"]
