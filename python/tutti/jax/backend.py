"""Makes JAX's CPU client with tutti's collectives, and lets `tutti run` start JAX."""

import ctypes
import functools
import inspect
import os
import socket
from typing import Any

import jax
from jax._src import clusters, compiler, distributed, xla_bridge
from jax._src.lib import _jax

import tutti
from tutti.jax import trampoline

_LOOPBACK = "127.0.0.1"
# XLA uses it until the process ends.
world: tutti.Communicator | None = None


class _Store:
    """That of JAX's coordination service."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def set(self, key: str, value: bytes) -> None:
        self._client.key_value_set_bytes(key, value, allow_overwrite=True)

    def get(self, key: str) -> bytes | None:
        try:
            return bytes(self._client.key_value_try_get_bytes(key))
        except jax.errors.JaxRuntimeError as error:
            if "NOT_FOUND" in str(error):
                return None
            raise


def _make_client() -> Any:
    global world
    job = distributed.global_state
    if job.client is None or job.num_processes == 1:
        return xla_bridge.make_cpu_client()
    if world is None or (world.rank, world.size) != (job.process_id, job.num_processes):
        world = tutti.join_store(_Store(job.client), job.process_id, job.num_processes)
    ctypes.CDLL(str(trampoline.LIBRARY)).tutti_jax_serve(ctypes.c_void_p(world.handle))
    collectives = _jax.make_mpi_collectives()
    collectives.Init()
    client = xla_bridge.make_cpu_client(collectives)
    if (devices := client.local_device_count()) != 1:
        raise RuntimeError(f"tutti serves one CPU device in each process, and this one has {devices}")
    return client


def _refuse_partial_meshes() -> None:
    """XLA makes each group of devices with a split of all processes, so a part of them would meet others."""
    original = compiler.compile_or_get_cached
    signature = inspect.signature(original)

    @functools.wraps(original)
    def compile_checked(*positional: Any, **named: Any) -> Any:
        arguments = signature.bind(*positional, **named).arguments
        devices = len(arguments["executable_devices"])
        if world is not None and arguments["backend"].platform == "cpu" and 1 < devices < world.size:
            raise RuntimeError(
                f"tutti: a computation on several CPU devices must use all {world.size}, but this one uses "
                f"{devices}. Give its mesh another axis for the rest"
            )
        return original(*positional, **named)

    compiler.compile_or_get_cached = compile_checked


def _choose_coordinator(port: str | None) -> str:
    global world
    world = tutti.join()
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = port or world.broadcast_object(probe.getsockname()[1])
    if not (address := os.environ["TUTTI_ADDRESS"]).startswith("@"):
        return f"{address.rpartition(':')[0]}:{port}"
    # JAX would listen on every interface, and answers anyone.
    os.environ.setdefault("JAX_COORDINATOR_BIND_ADDRESS", f"{_LOOPBACK}:{port}")
    return f"{_LOOPBACK}:{port}"


def _define_launcher() -> None:
    """JAX asks each subclass whether it has started the job."""

    class TuttiRun(clusters.ClusterEnv):  # type: ignore[misc]
        name = "tutti"

        @classmethod
        def is_env_present(cls) -> bool:
            return all(os.environ.get(name) for name in ("TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ADDRESS"))

        @classmethod
        def get_process_count(cls) -> int:
            return int(os.environ["TUTTI_SIZE"])

        @classmethod
        def get_process_id(cls) -> int:
            return int(os.environ["TUTTI_RANK"])

        @classmethod
        def get_coordinator_address(
            cls, timeout_secs: int | None, override_coordinator_port: Any = None
        ) -> str:
            return _choose_coordinator(override_coordinator_port)

    # The innermost launcher counts, and this may run inside a job of Slurm's.
    launchers = clusters.ClusterEnv._cluster_types
    launchers.remove(TuttiRun)
    launchers.insert(0, TuttiRun)


def install() -> None:
    if xla_bridge.backends_are_initialized():
        raise RuntimeError("tutti: call tutti.jax.enable() before JAX's first computation, or jax.devices()")
    xla_bridge.register_backend_factory("cpu", _make_client, priority=0, fail_quietly=False)
    _refuse_partial_meshes()
    _define_launcher()
