"""Collectives and messages on any Python object. Each is two calls: the pickles' sizes, then their bytes."""

import functools
import itertools
import operator
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from tutti._errors import ArgumentError
from tutti._operations import ANY_SOURCE, Operations
from tutti._requests import Request

# In place of a size: that rank could not pickle, and the others must not wait for it.
_FAILED = -1
# Tells the first message of an object from an array.
_MARK = int.from_bytes(b"pickled", "little")
# Keeps the two messages of an object together when several threads send.
_sending = threading.Lock()


class _Pickles:
    """What one rank contributes."""

    def __init__(self, values: Sequence[Any], count: int) -> None:
        self.error: Exception | None = None
        try:
            if isinstance(values, Mapping | Set):
                raise TypeError(f"the objects must be in a list, not in a {type(values).__name__}")
            if len(values) != count:
                raise ArgumentError(f"there are {len(values)} objects for {count} ranks")
            pickles = [pickle.dumps(value, pickle.HIGHEST_PROTOCOL) for value in values]
        except Exception as error:
            self.error, pickles = error, []
        self.sizes = np.array([_FAILED] * count if self.error else [len(one) for one in pickles], np.int64)
        self.data = b"".join(pickles)

    def check(self, sizes: Any, root: int | None = None) -> None:
        """`sizes` come from the root, or else one from each rank."""
        if self.error:
            raise self.error
        if _FAILED in sizes:
            rank = list(sizes).index(_FAILED) if root is None else root
            raise ArgumentError(f"rank {rank} could not pickle its objects, and has raised the cause")


def _unpickled(data: Any, sizes: Any) -> list[Any]:
    ends = itertools.accumulate(sizes, initial=0)
    return [pickle.loads(data[start:end]) for start, end in itertools.pairwise(ends)]


class ObjectOperations(Operations[Any], ABC):
    """Blocking calls that pickle their objects. If one rank of a collective cannot, all raise."""

    @abstractmethod
    def nonblocking(self) -> Operations[Request]: ...

    def broadcast_object(self, value: Any = None, root: int = 0) -> Any:
        """Returns the root's object."""
        own = _Pickles([value if self.rank == root else None], 1)
        sizes = self.broadcast(own.sizes, root)
        own.check(sizes, root)
        if self.rank != root:
            return pickle.loads(self.broadcast(np.empty(sizes[0], np.uint8), root))
        self.broadcast(own.data, root)
        return value

    def allgather_object(self, value: Any) -> list[Any]:
        """Returns the objects of all ranks, in rank order."""
        own = _Pickles([value], 1)
        own.check(sizes := self.allgather(own.sizes))
        return _unpickled(self.allgatherv(own.data, sizes), sizes)

    def gather_object(self, value: Any, root: int = 0) -> list[Any] | None:
        """Like `allgather_object`, but only the root gets the list. The other ranks get None."""
        own = _Pickles([value], 1)
        own.check(sizes := self.allgather(own.sizes))
        data = self.gatherv(own.data, sizes, root)
        return None if data is None else _unpickled(data, sizes)

    def scatter_object(self, values: Sequence[Any] = (), root: int = 0) -> Any:
        """Returns this rank's entry in the root's list."""
        own = _Pickles(values if self.rank == root else [None] * self.size, self.size)
        own.check(sizes := self.broadcast(own.sizes, root), root)
        return pickle.loads(self.scatterv(own.data, sizes, root))

    def alltoall_object(self, values: Sequence[Any]) -> list[Any]:
        """Sends entry i to rank i. Entry i of the result comes from rank i."""
        own = _Pickles(values, self.size)
        own.check(sizes := self.alltoall(own.sizes.copy()))
        return _unpickled(self.alltoallv(own.data, own.sizes, sizes), sizes)  # type: ignore[arg-type]

    def allreduce_object(self, value: Any, op: Callable[[Any, Any], Any] = operator.add) -> Any:
        """Combines the objects of all ranks with `op`, in rank order."""
        if not callable(op):
            raise TypeError(f"op must be a function of two objects, such as max, and not {op!r}")
        return functools.reduce(op, self.allgather_object(value))

    def send_object(self, value: Any, destination: int, tag: int = 0) -> None:
        """Sends an object to `receive_object`. It may not return before that is called."""
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        calls = self.nonblocking()
        with _sending:
            requests = [calls.send(part, destination, tag) for part in (np.array([_MARK, len(data)]), data)]
        for request in requests:
            request.wait()

    def receive_object(self, source: int = ANY_SOURCE, tag: int = 0) -> Any:
        """Returns an object from `send_object`. Threads that call it at once must use different tags."""
        header = np.zeros(2, np.int64)
        source, tag, _ = self.receive(header, source, tag)
        if header[0] != _MARK:
            raise ArgumentError(f"rank {source} sent the array {header} with tag {tag}, and not an object")
        data = np.empty(header[1], np.uint8)
        self.receive(data, source, tag)
        return pickle.loads(data)  # type: ignore[arg-type]
