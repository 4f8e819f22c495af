"""Lets env:// start under `tutti run`, mpirun and srun. It steps in only where PyTorch would give up."""

import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlparse

import torch.distributed as dist

# The variables for the rank and the size. The innermost launcher comes first.
_PLACES = (
    ("RANK", "WORLD_SIZE"),
    ("TUTTI_RANK", "TUTTI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


def install() -> None:
    env = os.environ
    # Scripts and frameworks read torchrun's variables before they make a group.
    if "RANK" not in env and env.get("TUTTI_RANK") and env.get("TUTTI_SIZE"):
        env.update(RANK=env["TUTTI_RANK"], WORLD_SIZE=env["TUTTI_SIZE"])
        if env.get("TUTTI_ADDRESS", "").startswith("@"):
            env.update(LOCAL_RANK=env["RANK"], LOCAL_WORLD_SIZE=env["WORLD_SIZE"])
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    original = handlers["env"]

    def meet(url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
        query = dict(parse_qsl(urlparse(url).query))
        launched = next(((env[a], env[b]) for a, b in _PLACES if env.get(a) and env.get(b)), None)
        if launched is None:
            yield from original(url, **options)
            return
        rank = int(query.setdefault("rank", env.get("RANK") or launched[0]))
        size = int(query.setdefault("world_size", env.get("WORLD_SIZE") or launched[1]))
        address = env.get("TUTTI_ADDRESS", "")
        if env.get("MASTER_ADDR") and env.get("MASTER_PORT"):
            yield from original(f"env://?{urlencode(query)}", **options)
        elif address and not address.startswith("@"):
            yield from handlers["tcp"](f"tcp://{address}?{urlencode(query)}", **options)
        elif job := address[1:] or _job_on_this_host(size):
            timeout = options.get("timeout", dist.default_pg_timeout)
            yield _local_store(f"\0{job}-torch", rank, size, timeout), rank, size
        else:
            yield from original(f"env://?{urlencode(query)}", **options)

    handlers["env"] = meet


def _peer(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    process, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return process, user


def _job_on_this_host(size: int) -> str | None:
    """A name that only this job's ranks arrive at, if its launcher put them all on one host."""
    env = os.environ
    if env.get("OMPI_COMM_WORLD_LOCAL_SIZE") == str(size) and "PMIX_NAMESPACE" in env:
        return f"tutti-{env['PMIX_NAMESPACE'][-60:]}"
    if env.get("MPI_LOCALNRANKS") == str(size) and "PMI_FD" in env:
        # Its other end is the one process that started them.
        with socket.socket(fileno=os.dup(int(env["PMI_FD"]))) as connection:
            return f"tutti-hydra-{_peer(connection)[0]}"
    if env.get("SLURM_STEP_NUM_NODES") == "1" and env.get("SLURM_STEP_NUM_TASKS") == str(size):
        return f"tutti-slurm-{env.get('SLURM_JOB_ID')}-{env.get('SLURM_STEP_ID')}"
    return None


def _local_store(name: str, rank: int, size: int, timeout: timedelta) -> Any:
    """A store on any free port of loopback. Rank 0 tells the port through the abstract socket `name`."""
    host = "127.0.0.1"
    if rank != 0:
        return dist.TCPStore(host, _ask_port(name, timeout), size, False, timeout)
    listener = socket.create_server((host, 0), backlog=size)
    port = listener.getsockname()[1]
    store = dist.TCPStore(
        host, port, size, True, timeout, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    _tell_port(name, port, size - 1, timeout)
    return store


def _tell_port(name: str, port: int, others: int, timeout: timedelta) -> None:
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen(others)
        server.settimeout(timeout.total_seconds())
        while others:
            try:
                connection, _ = server.accept()
            except TimeoutError:
                raise dist.DistStoreError(
                    f"tutti: {others} of the ranks did not start in {timeout}"
                ) from None
            with connection:
                if _peer(connection)[1] == os.geteuid():
                    connection.sendall(struct.pack("H", port))
                    others -= 1


def _ask_port(name: str, timeout: timedelta) -> int:
    deadline = time.monotonic() + timeout.total_seconds()
    while time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout.total_seconds())
            mine = connection.connect_ex(name) == 0 and _peer(connection)[1] == os.geteuid()
            if mine and (answer := connection.recv(2)):
                return int(struct.unpack("H", answer)[0])
        time.sleep(0.01)
    raise dist.DistStoreError(f"tutti: rank 0 did not start in {timeout}")
