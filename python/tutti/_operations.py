"""Collectives and messages on arrays. One text serves the blocking and the non-blocking calls."""

from collections.abc import Callable, Sequence
from typing import Final, Generic, TypeVar

from numpy import integer, ndarray

from tutti._arrays import Array, empty_like, output_for, rows_of
from tutti._errors import ArgumentError

ANY_SOURCE: Final = -1
ANY_TAG: Final = -1

# As in tutti.h.
_ALLREDUCE, _REDUCE, _BROADCAST, _ALLGATHER, _ALLGATHERV, _REDUCE_SCATTER, _REDUCE_SCATTERV = range(7)
_ALLTOALL, _ALLTOALLV, _GATHER, _GATHERV, _SCATTER, _SCATTERV, _SCAN, _EXSCAN = range(8, 16)
_BARRIER, _SEND, RECEIVE = range(16, 19)


Result = TypeVar("Result")


class Operations(Generic[Result]):
    """The calls of a communicator. A blocking call returns its result, and a non-blocking one a `Request`.

    An array is anything with the buffer protocol or DLPack. The result goes into `out`, which may have any
    shape with the right number of elements. Without `out`, a call whose result is as large as its array
    works in place, and any other makes a new array. Blocks and counts are in rows of `array`.

    `op` is "sum", "product", "min", "max", "mean" or "square_add", or for integers and bool "logical_and",
    "logical_or", "logical_xor", "bitwise_and", "bitwise_or" or "bitwise_xor".
    """

    rank: int
    """This process's number, from 0."""
    size: int
    """The number of ranks."""

    def __init__(self, rank: int, size: int, call: Callable[..., Result]) -> None:
        self.rank, self.size, self._call = rank, size, call

    def allreduce(self, array: Array, op: str = "sum", out: Array = None) -> Result:
        """Combines the arrays of all ranks, element by element. Every rank gets the same bits."""
        if out is None:
            # The test saves a call, which would be a fifth of what Python adds.
            out = array if type(array) is ndarray else output_for(array)
        return self._call(_ALLREDUCE, array, out, op)

    def reduce(self, array: Array, root: int = 0, op: str = "sum", out: Array = None) -> Result:
        """Like `allreduce`, but only the root gets the result. The other ranks get None."""
        out = _in_place(array, out) if self._is(root) else None
        return self._call(_REDUCE, array, out, op, root)

    def scan(self, array: Array, op: str = "sum", out: Array = None) -> Result:
        """Combines the arrays of this rank and all lower ones."""
        return self._call(_SCAN, array, _in_place(array, out), op)

    def exscan(self, array: Array, op: str = "sum", out: Array = None) -> Result:
        """Combines the arrays of all lower ranks. On rank 0 nothing is written."""
        return self._call(_EXSCAN, array, _in_place(array, out), op)

    def broadcast(self, array: Array, root: int = 0) -> Result:
        """Copies the root's array, which may be read-only, into that of every other rank."""
        if self._is(root):
            return self._call(_BROADCAST, output_for(array), None, None, root)
        return self._call(_BROADCAST, None, output_for(array), None, root)

    def allgather(self, array: Array, out: Array = None) -> Result:
        """Concatenates the arrays of all ranks, in rank order."""
        return self._call(_ALLGATHER, array, self._for_all_blocks(array, out))

    def gather(self, array: Array, root: int = 0, out: Array = None) -> Result:
        """Like `allgather`, but only the root gets the result. The other ranks get None."""
        out = self._for_all_blocks(array, out) if self._is(root) else None
        return self._call(_GATHER, array, out, None, root)

    def scatter(self, array: Array, root: int = 0, out: Array = None) -> Result:
        """Gives each rank its block of the root's array. With `out`, the other ranks' arrays may be None."""
        out = self._for_one_block(array, out)
        return self._call(_SCATTER, array if self._is(root) else None, out, None, root)

    def reduce_scatter(self, array: Array, op: str = "sum", out: Array = None) -> Result:
        """Like `allreduce`, but each rank gets only its block of the result."""
        return self._call(_REDUCE_SCATTER, array, self._for_one_block(array, out), op)

    def alltoall(self, array: Array, out: Array = None) -> Result:
        """Sends block i to rank i. Block i of the result comes from rank i."""
        return self._call(_ALLTOALL, array, _in_place(array, out))

    def allgatherv(self, array: Array, counts: Sequence[int], out: Array = None) -> Result:
        """Like `allgather`, where rank i has `counts[i]` rows."""
        return self._call(_ALLGATHERV, array, self._for_counts(array, counts, out), None, 0, 0, None, counts)

    def gatherv(self, array: Array, counts: Sequence[int], root: int = 0, out: Array = None) -> Result:
        """Like `gather`, where rank i has `counts[i]` rows. Only the root's counts are used."""
        out = self._for_counts(array, counts, out) if self._is(root) else None
        return self._call(_GATHERV, array, out, None, root, 0, None, counts)

    def scatterv(self, array: Array, counts: Sequence[int], root: int = 0, out: Array = None) -> Result:
        """Like `scatter`, where rank i gets `counts[i]` rows."""
        out = self._for_own_count(array, counts, out)
        return self._call(_SCATTERV, array if self._is(root) else None, out, None, root, 0, counts)

    def reduce_scatterv(
        self, array: Array, counts: Sequence[int], op: str = "sum", out: Array = None
    ) -> Result:
        """Like `reduce_scatter`, where rank i gets `counts[i]` rows."""
        out = self._for_own_count(array, counts, out)
        return self._call(_REDUCE_SCATTERV, array, out, op, 0, 0, counts)

    def alltoallv(
        self, array: Array, counts: Sequence[int], out_counts: Sequence[int], out: Array = None
    ) -> Result:
        """Sends `counts[i]` rows to rank i, and receives `out_counts[i]` rows from it."""
        out = self._for_counts(array, out_counts, out)
        return self._call(_ALLTOALLV, array, out, None, 0, 0, counts, out_counts)

    def barrier(self) -> Result:
        """Ends once every rank has called it."""
        return self._call(_BARRIER)

    def send(self, array: Array, destination: int, tag: int = 0) -> Result:
        """Sends a message. It may not end before the message is received."""
        return self._call(_SEND, array, None, None, destination, tag)

    def receive(self, out: Array, source: int = ANY_SOURCE, tag: int = 0) -> Result:
        """Receives a message into `out`, which may be longer. The result is a `Received`."""
        return self._call(RECEIVE, None, out, None, source, tag)

    def _is(self, root: int) -> bool:
        if not isinstance(root, int | integer):
            raise TypeError(f"the root must be a rank, not a {type(root).__name__}")
        return bool(root == self.rank)

    def _for_all_blocks(self, array: Array, out: Array) -> Array:
        return empty_like(array, rows_of(array) * self.size) if out is None else out

    def _for_one_block(self, array: Array, out: Array) -> Array:
        return empty_like(array, rows_of(array) // self.size) if out is None else out

    def _for_counts(self, array: Array, counts: Sequence[int], out: Array) -> Array:
        return empty_like(array, sum(self._checked(counts))) if out is None else out

    def _for_own_count(self, array: Array, counts: Sequence[int], out: Array) -> Array:
        return empty_like(array, self._checked(counts)[self.rank]) if out is None else out

    def _checked(self, counts: Sequence[int]) -> Sequence[int]:
        if len(counts) != self.size or min(counts) < 0:
            raise ArgumentError(f"the counts must be {self.size} numbers, none of them negative")
        return counts


def _in_place(array: Array, out: Array) -> Array:
    return output_for(array) if out is None else out
