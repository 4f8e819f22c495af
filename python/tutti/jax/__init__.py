"""Sends the collectives of JAX's CPU backend to tutti.

    import tutti.jax
    tutti.jax.enable()
    jax.distributed.initialize()

jaxlib calls an MPI library of the user's choice, through MPItrampoline. tutti stands in for that library.
"""

import functools


@functools.cache
def enable() -> None:
    """Call it before `jax.distributed.initialize`, and before JAX's first computation."""
    from tutti.jax import trampoline

    # This comes first, since jaxlib looks for the library as it loads.
    trampoline.load()
    from tutti.jax import backend

    backend.install()
