"""Who gets into a group, and what its store holds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch.distributed as dist
from jobs import ROOT, fork_ranks, free_port
from tutti.torch import launchers

sys.path.append(str(ROOT / "tests" / "launchers"))

from members import CLEAN, mpis, two_hosts


def test_ranks_whose_keys_differ_form_no_group():
    def main(rank, store):
        os.environ["TUTTI_JOB_KEY"] = f"key {rank}"
        with pytest.raises(dist.DistError, match="rank 1 cannot start: rank 0 has another key"):
            dist.init_process_group("tutti", store=store, rank=rank, world_size=2)

    fork_ranks(main, 2)


def test_the_store_holds_no_key():
    def main(rank, store):
        os.environ.update(TUTTI_JOB_KEY="of the user", TUTTI_TRANSPORT="tcp")
        dist.init_process_group("tutti", store=store, rank=rank, world_size=2)
        dist.barrier()
        content = Path(store.path).read_bytes()
        assert b"public-" in content
        assert not re.search(rb"of the user|:[0-9a-f]{32}", content)
        dist.barrier()

    fork_ranks(main, 2)


def test_a_store_that_tutti_opens_on_a_network_needs_the_key_file(tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def main(rank, _):
        os.environ.update(TUTTI_RANK=str(rank), TUTTI_SIZE="2", TUTTI_ADDRESS=address)
        os.environ["XDG_CONFIG_HOME"] = str(tmp_path / str(rank))
        with pytest.raises(dist.DistError, match="has another key"):
            dist.init_process_group("tutti")

    fork_ranks(main, 2)


def test_a_store_that_tutti_opens_on_loopback_admits_no_other_writer():
    job = str(free_port())

    def main(rank, side):
        if rank == 2:
            open_store = dist.TCPStore("127.0.0.1", int(side.get("port")))
            with pytest.raises(dist.DistError, match="has another key"):
                dist.init_process_group("tutti", store=open_store, rank=1, world_size=2)
            side.set("refused", "")
            return
        os.environ.update(
            SLURM_PROCID=str(rank), SLURM_STEP_NUM_TASKS="2", SLURM_STEP_NUM_NODES="1", SLURM_JOB_ID=job
        )
        store, _, _ = next(launchers.meet(None, "env://"))
        side.set("port", str(store.port))
        if rank == 0:
            with pytest.raises(dist.DistError, match="has another key"):
                dist.init_process_group("tutti", store=store, rank=0, world_size=2)
        side.wait(["refused"])

    fork_ranks(main, 3)


STORES = """
import sys, torch.distributed as dist
address, key = sys.argv[1], f"{sys.argv[2]}/start/run/0"
real, copy = (dist.TCPStore(address, port, is_master=True, wait_for_workers=False) for port in (29500, 29501))
print(flush=True)
copy.set(key, real.get(key))
print(flush=True)
sys.stdin.read()
"""


def test_a_copy_of_torchruns_store_admits_no_native_rank():
    with two_hosts() as network:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

        def start(host, rank, port):
            variables = f"""RANK={rank} WORLD_SIZE=2 MASTER_ADDR={network.address(0)} MASTER_PORT={port}
                TORCHELASTIC_RUN_ID=run TORCHELASTIC_USE_AGENT_STORE=True TUTTI_TIMEOUT=120""".split()
            bench = (str(mpis.TUTTI), "bench", "barrier", "--calls", "1")
            return network.hosts[host].start(["env", *variables, *bench], env=CLEAN, **pipes)

        protocol = re.search(r'protocol_name = "(.*)"', (ROOT / "src/base/record.hpp").read_text())[1]
        command = [sys.executable, "-c", STORES, network.address(0), protocol]
        stores = network.hosts[0].start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stores.stdout.readline()
        first = start(0, 0, 29500)
        stores.stdout.readline()
        for host in (0, 1):
            assert "has another key" in start(host, 1, 29501).communicate(timeout=120)[0]
        for rank in (start(1, 1, 29500), first):
            output = rank.communicate(timeout=120)[0]
            assert rank.returncode == 0, output
        stores.communicate()
