"""Times JAX's psum between two processes, on its Gloo and on tutti.

A process has one kind of collectives, so two jobs take turns, and each sleeps while the other runs. The
arguments are the rounds, and the sizes in bytes. It prints pairs of batches as bench/versus does.
"""

import functools
import multiprocessing
import socket
import sys
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import tutti.jax

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))

from alternating import alternate

RANKS = 2


def serve(backend: str, address: str, rank: int, orders: Connection) -> None:
    if backend == "tutti":
        tutti.jax.enable()
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    jax.distributed.initialize(address, RANKS, rank, coordinator_bind_address=address)
    mesh, spec = Mesh(jax.devices(), "i"), PartitionSpec("i")
    psum = jax.jit(jax.shard_map(lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=spec, out_specs=spec))

    @functools.lru_cache(1)
    def ones(size: int) -> Any:
        own = np.ones(size // 4, np.float32)
        return jax.make_array_from_process_local_data(NamedSharding(mesh, spec), own)

    while order := orders.recv():
        size, runs = order
        values = psum(ones(size))
        if not (np.asarray(values.addressable_data(0)) == RANKS).all():
            raise SystemExit(f"{backend} gave a wrong sum")
        # The processes wake at different times.
        values = psum(values).block_until_ready()
        start = time.perf_counter()
        for _ in range(runs):
            # An unchanged input would measure the cache.
            values = psum(values).block_until_ready()
        orders.send((time.perf_counter() - start) / runs)


def start_job(backend: str) -> list[Connection]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    pipes = [multiprocessing.Pipe() for _ in range(RANKS)]
    for rank, (_, theirs) in enumerate(pipes):
        multiprocessing.get_context("spawn").Process(
            target=serve, args=(backend, address, rank, theirs)
        ).start()
    return [own for own, _ in pipes]


def batch(job: list[Connection], size: int, runs: int) -> float:
    for rank in job:
        rank.send((size, runs))
    return float(max(rank.recv() for rank in job))


def main() -> None:
    jobs = {backend: start_job(backend) for backend in ("gloo", "tutti")}
    for size in map(int, sys.argv[2:]):
        batches = {backend: functools.partial(batch, job, size) for backend, job in jobs.items()}
        for pair in zip(*alternate(batches, int(sys.argv[1]), 0.05).values(), strict=True):
            print("pair psum", size, *pair, flush=True)
    for job in jobs.values():
        for rank in job:
            rank.send(None)


if __name__ == "__main__":
    main()
