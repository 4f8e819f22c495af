"""The ways into a job."""

from typing import Any, Protocol

from tutti import _native
from tutti._communicator import Communicator
from tutti._settings import Value, text_of

_ANY_RANK = -1


class Store(Protocol):
    """A key-value store that all ranks reach. It may hold the keys of earlier jobs."""

    def set(self, key: str, value: bytes, /) -> object:
        """Replaces any value that the key has."""

    def get(self, key: str, /) -> bytes | None:
        """None if the key does not exist yet."""


def join(settings: str = "", **named: Value) -> Communicator:
    """Joins the job that the launcher describes. A process that was started on its own is a job of one.

    Settings are text or keywords: `join("timeout=60s")` is `join(timeout="60s")`.
    """
    return Communicator(_native.join(text_of(settings, named)))


def make_id(settings: str = "", **named: Value) -> bytes:
    """A secret that lets processes join one job. This process must live until they all have."""
    return _native.make_id(text_of(settings, named))


def join_id(id: bytes, rank: int, size: int, settings: str = "", **named: Value) -> Communicator:
    """Joins the job of an id from `make_id`, for instance in a process of `multiprocessing`."""
    return Communicator(_native.join_id(id, rank, size, text_of(settings, named)))


def join_store(store: Store, rank: int, size: int, settings: str = "", **named: Value) -> Communicator:
    """Joins the job whose ranks meet in `store`. Whoever can write to the store is trusted."""
    return Communicator(_native.join_store(store, rank, size, text_of(settings, named)))


def join_mpi(comm: Any, settings: str = "", **named: Value) -> Communicator:
    """A job of the ranks of mpi4py's communicator. All of them call it."""
    return Communicator(_native.join_mpi(comm.handle, text_of(settings, named)))


def join_running(addresses: str, rank: int | None = None, settings: str = "", **named: Value) -> Communicator:
    """Waits until a running job admits this process with `grow`. It gets `rank` if that is free."""
    wanted = _ANY_RANK if rank is None else rank
    return Communicator(_native.join_running(addresses, wanted, text_of(settings, named)))
