"""The sections of docs/performance.md that figures.py renews.

A section is a function that runs benchmarks and returns paragraphs and tables in Markdown. To add one, list
it here and put its markers into the page. Its docstring is its line in `figures.py --help`.
"""

from collections.abc import Callable

from . import host, links, mpi, python, pytorch, shaped_network
from .context import Context

SECTIONS: dict[str, Callable[[Context], list[str]]] = {
    "libraries": mpi.libraries,
    "crowded": mpi.crowded,
    "oneccl": mpi.oneccl,
    "pytorch": pytorch.all_reduce,
    "pytorch-overhead": pytorch.overhead,
    "ddp": pytorch.ddp,
    "training-network": pytorch.training_network,
    "numpy": python.numpy,
    "jax": python.jax,
    "serving-operators": python.serving_operators,
    "vllm": python.vllm,
    "preload": mpi.preload,
    "preload-calls": mpi.preload_calls,
    "preload-network": mpi.preload_network,
    "programs": mpi.programs,
    "applications": mpi.applications,
    "openmpi": shaped_network.openmpi,
    "reorder": shaped_network.reorder,
    "loops": shaped_network.loops,
    "tuner": shaped_network.tuner,
    "simulated": shaped_network.simulated,
    "codecs": pytorch.codecs,
    "compression": pytorch.compression,
    "compressed-training": pytorch.compressed_training,
    "recovery": pytorch.recovery,
    "long-links": pytorch.long_links,
    "scale": links.scale,
    "transports": links.transports,
    "streams": links.streams,
    "encryption": links.encryption,
    "itself": host.itself,
    "faults": host.faults,
    "memory": host.memory,
}

__all__ = ["SECTIONS", "Context"]
