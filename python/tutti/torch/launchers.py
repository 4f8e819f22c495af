"""Lets env:// start under `tutti run`, mpirun and srun. It steps in only where PyTorch would give up."""

import contextlib
import ctypes
import functools
import hashlib
import os
import secrets
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlparse

import torch.distributed as dist

from tutti import PREFIX
from tutti.torch import shim

_LOOPBACK = "127.0.0.1"
# Seconds to wait for one peer, which may be no rank of the job.
_PEER_TIMEOUT = 5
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
    """What keeps other processes out of a group that meets in this store."""
    if os.environ.get("TUTTI_JOB_KEY"):
        return ""
    while isinstance(store, dist.PrefixStore):
        store = store.underlying_store
    return _key_settings.get(store.port, "") if isinstance(store, dist.TCPStore) else ""


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(shim.library(PREFIX)))
    except (shim.BuildError, OSError) as error:
        raise dist.DistBackendError(f"tutti: {error}") from None


def _launch(name: str) -> str:
    """See tutti_launch_property in tutti.h. Bad variables give no error, since arguments beat them."""
    value = ctypes.c_char_p()
    _library().tutti_launch_property(name.encode(), ctypes.byref(value))
    return os.fsdecode(value.value or b"")


def meet(original: Callable[..., Any], url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
    """`original` is PyTorch's handler of env://."""
    env = os.environ
    query = dict(parse_qsl(urlparse(url).query))
    given_rank, given_size = env.get("RANK") or _launch("rank"), env.get("WORLD_SIZE") or _launch("size")
    if not (given_rank and given_size):
        # A batch script has SLURM_PROCID without a step.
        if env.get("SLURM_PROCID") == "0" and not query and "RANK" not in env:
            yield dist.HashStore(), 0, 1
        else:
            yield from original(url, **options)
        return
    rank = int(query.setdefault("rank", given_rank))
    size = int(query.setdefault("world_size", given_size))
    address = env.get("TUTTI_ADDRESS", "")
    timeout = options.get("timeout", dist.default_pg_timeout)
    if env.get("MASTER_ADDR") and env.get("MASTER_PORT"):
        yield from original(f"env://?{urlencode(query)}", **options)
    elif address.startswith("@"):
        yield _local_store(address, rank, size, timeout), rank, size
    elif address:
        store, rank, size = next(dist.rendezvous(f"tcp://{address}?{urlencode(query)}", **options))
        _key_settings[store.port] = "require_key=true"
        yield store, rank, size
    elif (store := _store_of_launched_job(rank, size, timeout)) is not None:
        yield store, rank, size
    else:
        yield from original(f"env://?{urlencode(query)}", **options)


def _store_of_launched_job(rank: int, size: int, timeout: timedelta) -> Any:
    """None unless the group is the launcher's whole job, and the launcher says where its ranks are."""
    job = _launch("job")
    if not job or _launch("size") != str(size):
        return None
    if _launch("one_host") == "true":
        return _local_store(job, rank, size, timeout)
    return _store_on_first_host(job, rank, size, timeout) if _launch("host") else None


def _local_store(job: str, rank: int, size: int, timeout: timedelta) -> Any:
    """A store on any free port of loopback. Rank 0 tells the port through an abstract socket."""
    exchange = _PortExchange(job, rank, size, timeout)
    name = f"\0tutti-{exchange.label.hex()}-torch"
    if rank == 0:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(name)
            server.listen(size)
            return exchange.open_store(server, socket.create_server((_LOOPBACK, 0), backlog=size))

    def connect() -> socket.socket:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(name)
            return connection.dup()

    return exchange.find_store([connect], "rank 0")


def _store_on_first_host(job: str, rank: int, size: int, timeout: timedelta) -> Any:
    """A store on the host that the launcher names. Its port is told at one that follows from `job`."""
    exchange = _PortExchange(job, rank, size, timeout)
    first, last = map(int, _launch("ports").split("-"))
    ports = range(first, last + 1)
    if _launch("listens") == "true":
        for port in ports:
            try:
                server = _listen_everywhere(port, size)
            except OSError:
                continue
            with server:
                return exchange.open_store(server, _listen_everywhere(0, size))
        raise dist.DistStoreError(
            f"tutti: ports {first} to {last} are taken: set MASTER_ADDR and MASTER_PORT"
        )
    host = _launch("host")
    ways = [functools.partial(socket.create_connection, (host, port), _PEER_TIMEOUT) for port in ports]
    return exchange.find_store(ways, f"{host}, the first of SLURM_STEP_NODELIST, at ports {first} to {last}")


def _listen_everywhere(port: int, backlog: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=backlog, dualstack_ipv6=both)


def _is_allowed(connection: socket.socket) -> bool:
    """A local socket must lead to this user."""
    if connection.family != socket.AF_UNIX:
        return True
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


class _PortExchange:
    """One rank tells the others the port of its store. The label tells this job from others.

    A local socket admits only the user, so it can also carry a key. Otherwise the user's own is required.
    """

    _OFFER = struct.Struct("!8sH16s")
    _RECEIPT = struct.Struct("!8sI")

    def __init__(self, job: str, rank: int, size: int, timeout: timedelta) -> None:
        self.label = hashlib.sha256(os.fsencode(job)).digest()[:8]
        self._rank, self._size, self._timeout = rank, size, timeout
        self._deadline = time.monotonic() + timeout.total_seconds()

    def open_store(self, server: socket.socket, listener: socket.socket) -> Any:
        port = listener.getsockname()[1]
        options: dict[str, Any] = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
        store = dist.TCPStore(_LOOPBACK, port, self._size, True, self._timeout, **options)
        key = secrets.token_bytes(16) if server.family == socket.AF_UNIX else b""
        self._note_key(server, port, key)
        missing = set(range(self._size)) - {self._rank}
        server.settimeout(_PEER_TIMEOUT)
        while missing:
            if time.monotonic() > self._deadline:
                raise dist.DistStoreError(f"tutti: ranks {sorted(missing)} did not start in {self._timeout}")
            with contextlib.suppress(OSError, struct.error), server.accept()[0] as connection:
                if _is_allowed(connection):
                    connection.sendall(self._OFFER.pack(self.label, port, key))
                    label, rank = self._receive(connection, self._RECEIPT)
                    missing -= {rank} if label == self.label else set()
        return store

    def find_store(self, ways: Sequence[Callable[[], socket.socket]], where: str) -> Any:
        cause, pause = "no answer", 0.01
        while time.monotonic() < self._deadline:
            for connect in ways:
                try:
                    with connect() as connection:
                        label, port, key = self._receive(connection, self._OFFER)
                        if label != self.label or not _is_allowed(connection):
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
    def _note_key(connection: socket.socket, port: int, key: bytes) -> None:
        _key_settings[port] = (
            f"job_key={key.hex()}" if connection.family == socket.AF_UNIX else "require_key=true"
        )

    @staticmethod
    def _receive(connection: socket.socket, form: struct.Struct) -> tuple[Any, ...]:
        connection.settimeout(_PEER_TIMEOUT)
        with connection.makefile("rb") as stream:
            return form.unpack(stream.read(form.size))
