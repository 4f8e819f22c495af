"""A group of ranks, and its life."""

import json
from collections.abc import Iterable
from typing import Any, NoReturn

from tutti import _native
from tutti._errors import ArgumentError
from tutti._objects import ObjectOperations
from tutti._operations import RECEIVE, Operations
from tutti._requests import Request
from tutti._settings import Value, text_of

_NO_COLOR = -1


class Communicator(ObjectOperations):
    """A group of ranks, from `tutti.join`. All its ranks must make its collective calls in the same order.

    A new communicator inherits the settings of the one that makes it, and takes more in the same way as
    `tutti.join`. It is closed when it is dropped, or at the end of a `with` block.
    """

    hosts: int
    """The number of hosts that its ranks are on."""
    handle: int
    """The address of its `tutti_comm`, for C code. It is valid until the communicator is closed."""

    def __init__(self, comm: "_native.Comm", call_settings: str = "") -> None:
        self._comm, self._call_settings = comm, call_settings
        rank, size, self.hosts, self.handle = _native.describe(comm)
        run, start_natively = _native.bind(comm, call_settings)
        super().__init__(rank, size, run)

        def start(operation: int, *arguments: Any) -> Request:
            return Request(comm, start_natively(operation, *arguments), operation == RECEIVE)

        self._nonblocking = Operations(rank, size, start)

    def nonblocking(self) -> Operations[Request]:
        """The same calls on arrays, each of which returns a `Request` at once."""
        return self._nonblocking

    def using(self, settings: str = "", /, **named: Value) -> "Communicator":
        """This communicator, with these settings for each call: `world.using(allreduce="ring")`."""
        return Communicator(self._comm, text_of(f"{self._call_settings}\n{settings}", named))

    def split(
        self, color: int | None, key: int = 0, settings: str = "", **named: Value
    ) -> "Communicator | None":
        """Ranks of one color form a communicator, ordered by key and then rank. The color None gives None."""
        if color is not None and color < 0:
            raise ArgumentError(f"the color is {color}, but must be at least 0, or None")
        part = _native.split(self._comm, _NO_COLOR if color is None else color, key, text_of(settings, named))
        return None if part is None else Communicator(part)

    def duplicate(self, settings: str = "", **named: Value) -> "Communicator":
        """Another communicator of the same ranks, whose calls never meet those of this one."""
        return Communicator(_native.duplicate(self._comm, text_of(settings, named)))

    def shrink(self, excluded: Iterable[int] = (), settings: str = "", **named: Value) -> "Communicator":
        """A communicator of the ranks that are still there, without the excluded. All those call it, once."""
        return Communicator(_native.shrink(self._comm, list(excluded), text_of(settings, named)))

    def grow(
        self, addresses: str, count: int = 2**31 - 1, seconds: float = 0, settings: str = "", **named: Value
    ) -> "Communicator | None":
        """A communicator of these ranks and up to `count` that wait in `tutti.join_running`, or None.

        `addresses` lists HOST:PORT or @NAME, with commas. The call waits up to `seconds` for that many.
        """
        grown = _native.grow(self._comm, addresses, count, seconds, text_of(settings, named))
        return None if grown is None else Communicator(grown)

    def abort(self, reason: str = "the program called abort") -> None:
        """Fails the communicator on every rank. Any thread may call it."""
        _native.abort(self._comm, reason)

    def close(self) -> None:
        """Leaves the communicator, without waiting for other ranks. Calls that have started go on."""
        _native.close(self._comm)

    def last_choice(self) -> tuple[str, str]:
        """The algorithm of the latest collective, and why it was chosen."""
        return _native.last_choice(self._comm)

    def report(self) -> str:
        """What has run on this rank's communicators of the job, and why."""
        return _native.report(self._comm, False)

    def report_data(self) -> dict[str, Any]:
        """The report in its JSON form, parsed."""
        return dict(json.loads(_native.report(self._comm, True)))

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a communicator belongs to its process, and cannot be pickled: each process joins")

    def __repr__(self) -> str:
        return f"<tutti.Communicator, rank {self.rank} of {self.size}>"
