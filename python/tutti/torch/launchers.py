"""Lets env:// start under `tutti run`, mpirun and srun. It steps in only where PyTorch would give up."""

import contextlib
import functools
import hashlib
import os
import re
import secrets
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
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
_LOOPBACK = "127.0.0.1"
# The same ports as in src/bootstrap/rendezvous.cpp.
_LOWEST_PORT, _PORT_RUNS, _PORTS_TRIED = 20000, 1100, 8
# Seconds to wait for one peer, which may be a stranger.
_PATIENCE = 5
# Anyone who reaches a store can write it. So the groups of each that is opened here, by its port, need a key.
_key_settings: dict[int, str] = {}


def export_ranks() -> None:
    """Scripts and frameworks read torchrun's variables before they make a group."""
    env = os.environ
    if "RANK" not in env:
        env.update(RANK=env["TUTTI_RANK"], WORLD_SIZE=env["TUTTI_SIZE"])
        if env.get("TUTTI_ADDRESS", "").startswith("@"):
            env.update(LOCAL_RANK=env["RANK"], LOCAL_WORLD_SIZE=env["WORLD_SIZE"])


def key_setting(store: Any) -> str:
    """What keeps strangers out of a group that meets in this store."""
    if os.environ.get("TUTTI_JOB_KEY"):
        return ""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return _key_settings.get(store.port, "") if isinstance(store, dist.TCPStore) else ""


def meet(original: Callable[..., Any], url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
    """`original` is PyTorch's handler of env://."""
    env = os.environ
    query = dict(parse_qsl(urlparse(url).query))
    launched = next(((env[a], env[b]) for a, b in _PLACES if env.get(a) and env.get(b)), None)
    if launched is None:
        # A batch script has SLURM_PROCID without a step.
        if env.get("SLURM_PROCID") == "0" and not query and "RANK" not in env:
            yield dist.HashStore(), 0, 1
        else:
            yield from original(url, **options)
        return
    rank = int(query.setdefault("rank", env.get("RANK") or launched[0]))
    size = int(query.setdefault("world_size", env.get("WORLD_SIZE") or launched[1]))
    address = env.get("TUTTI_ADDRESS", "")
    timeout = options.get("timeout", dist.default_pg_timeout)
    if env.get("MASTER_ADDR") and env.get("MASTER_PORT"):
        yield from original(f"env://?{urlencode(query)}", **options)
    elif address and not address.startswith("@"):
        store, rank, size = next(dist.rendezvous(f"tcp://{address}?{urlencode(query)}", **options))
        _key_settings[store.port] = "require_key=true"
        yield store, rank, size
    elif job := address[1:] or _job_on_this_host(size):
        yield _local_store(f"\0{job}-torch", rank, size, timeout), rank, size
    elif env.get("SLURM_STEP_NODELIST") and env.get("SLURM_STEP_NUM_TASKS") == str(size):
        yield _slurm_store(rank, size, timeout), rank, size
    else:
        yield from original(f"env://?{urlencode(query)}", **options)


def _peer(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    process, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return process, user


def _slurm_step() -> str:
    return f"tutti-slurm-{os.environ.get('SLURM_JOB_ID')}-{os.environ.get('SLURM_STEP_ID')}"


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
        return _slurm_step()
    return None


def _local_store(name: str, rank: int, size: int, timeout: timedelta) -> Any:
    """A store on any free port of loopback. Rank 0 tells the port through the abstract socket `name`."""
    door = _Door(name, rank, size, timeout)
    if rank == 0:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(name)
            server.listen(size)
            return door.open_store(server, socket.create_server((_LOOPBACK, 0), backlog=size))

    def connect() -> socket.socket:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(name)
            return connection.dup()

    return door.find_store([connect], "rank 0")


def _slurm_store(rank: int, size: int, timeout: timedelta) -> Any:
    """A store on the step's first node. Its port is told at one of a few that follow from the step's name."""
    env = os.environ
    door = _Door(_slurm_step(), rank, size, timeout)
    first = _LOWEST_PORT + int.from_bytes(door.label, "big") % _PORT_RUNS * _PORTS_TRIED
    ports = range(first, first + _PORTS_TRIED)
    # With --distribution=arbitrary, rank 0 may be on any node.
    if env.get("SLURM_NODEID") == env.get("SLURM_LOCALID") == "0":
        for port in ports:
            try:
                server = _listen_everywhere(port, size)
            except OSError:
                continue
            with server:
                return door.open_store(server, _listen_everywhere(0, size))
        raise dist.DistStoreError(
            f"tutti: ports {first} to {ports[-1]} are taken: set MASTER_ADDR and MASTER_PORT"
        )
    # "gpu[007-009,12]-ib,cpu3" starts with gpu007-ib.
    host = re.sub(r"\[(\d+)[^]]*]", r"\1", env["SLURM_STEP_NODELIST"]).split(",")[0]
    ways = [functools.partial(socket.create_connection, (host, port), _PATIENCE) for port in ports]
    return door.find_store(ways, f"{host}, the first of SLURM_STEP_NODELIST, at ports {first} to {ports[-1]}")


def _listen_everywhere(port: int, backlog: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=backlog, dualstack_ipv6=both)


def _is_welcome(connection: socket.socket) -> bool:
    return connection.family != socket.AF_UNIX or _peer(connection)[1] == os.geteuid()


class _Door:
    """Where one rank tells the others the port of its store. The label tells this job from others.

    A local socket admits only the user, so it can also carry a key. Otherwise the user's own is required.
    """

    _OFFER = struct.Struct("!8sH16s")
    _RECEIPT = struct.Struct("!8sI")

    def __init__(self, job: str, rank: int, size: int, timeout: timedelta) -> None:
        self.label = hashlib.sha256(job.encode()).digest()[:8]
        self._rank, self._size, self._timeout = rank, size, timeout
        self._deadline = time.monotonic() + timeout.total_seconds()

    def open_store(self, server: socket.socket, listener: socket.socket) -> Any:
        port = listener.getsockname()[1]
        options: dict[str, Any] = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
        store = dist.TCPStore(_LOOPBACK, port, self._size, True, self._timeout, **options)
        key = secrets.token_bytes(16) if server.family == socket.AF_UNIX else b""
        self._note_key(server, port, key)
        missing = set(range(self._size)) - {self._rank}
        server.settimeout(_PATIENCE)
        while missing:
            if time.monotonic() > self._deadline:
                raise dist.DistStoreError(f"tutti: ranks {sorted(missing)} did not start in {self._timeout}")
            with contextlib.suppress(OSError, struct.error), server.accept()[0] as connection:
                if _is_welcome(connection):
                    connection.sendall(self._OFFER.pack(self.label, port, key))
                    label, rank = self._hear(connection, self._RECEIPT)
                    missing -= {rank} if label == self.label else set()
        return store

    def find_store(self, ways: Sequence[Callable[[], socket.socket]], where: str) -> Any:
        cause, pause = "no answer", 0.01
        while time.monotonic() < self._deadline:
            for connect in ways:
                try:
                    with connect() as connection:
                        label, port, key = self._hear(connection, self._OFFER)
                        if label != self.label or not _is_welcome(connection):
                            continue
                        connection.sendall(self._RECEIPT.pack(label, self._rank))
                        self._note_key(connection, port, key)
                        is_local = connection.family == socket.AF_UNIX
                        host = _LOOPBACK if is_local else connection.getpeername()[0]
                except (OSError, struct.error) as error:
                    cause = str(error)
                else:
                    return dist.TCPStore(host, port, self._size, False, self._timeout)
            time.sleep(pause := min(pause * 1.5, 0.5))
        raise dist.DistStoreError(f"tutti: {where} did not answer in {self._timeout} ({cause})")

    @staticmethod
    def _note_key(door: socket.socket, port: int, key: bytes) -> None:
        _key_settings[port] = f"job_key={key.hex()}" if door.family == socket.AF_UNIX else "require_key=true"

    @staticmethod
    def _hear(connection: socket.socket, form: struct.Struct) -> tuple[Any, ...]:
        connection.settimeout(_PATIENCE)
        with connection.makefile("rb") as stream:
            return form.unpack(stream.read(form.size))
