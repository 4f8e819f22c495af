"""Non-blocking calls: waiting for them, awaiting them, and keeping them alive until they end."""

import atexit
import contextlib
import functools
import os
import sys
import weakref
from collections import OrderedDict
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

from tutti import _native
from tutti._errors import Error

if TYPE_CHECKING:
    import asyncio


class Received(NamedTuple):
    """What a receive has matched. `size` is the number of elements."""

    source: int
    tag: int
    size: int


# A call goes on if the program drops its request. Freeing that would wait for it.
_running: "OrderedDict[_native.Request, tuple[_native.Comm, bool]]" = OrderedDict()


class Request:
    """A call that advances while the program does other work. Leave its arrays alone until it has finished.

    `await request` is `wait()` for asyncio.
    """

    def __init__(self, comm: "_native.Comm", request: "_native.Request", is_receive: bool) -> None:
        self._request, self._is_receive = request, is_receive
        _watch_for_exit()
        _forget_finished()
        _running[request] = comm, is_receive

    def wait(self) -> Any:
        """Returns what the blocking call would return, or raises what it would raise."""
        try:
            return _native.wait(self._request)
        finally:
            self._forget_if_finished()

    def test(self) -> bool:
        """Whether the call has finished, so that `wait` would not block."""
        _native.test(self._request)
        return self._forget_if_finished()

    def cancel(self) -> bool:
        """Withdraws a receive that no message has matched and no thread is waiting for. True if it did."""
        is_cancelled = self._is_receive and _native.cancel(self._request)
        self._forget_if_finished()
        return is_cancelled

    def __await__(self) -> Generator[Any, None, Any]:
        if not self.test():
            import asyncio

            loop = asyncio.get_running_loop()
            if loop not in _notifiers:
                _notifiers[loop] = _Notifier()
            yield from _notifiers[loop].until_finished(self._request, loop).__await__()
        return self.wait()

    def _forget_if_finished(self) -> bool:
        if is_finished := _native.is_finished(self._request):
            _running.pop(self._request, None)
        return is_finished


class _Notifier:
    """Wakes one event loop when its requests finish, with one descriptor and no thread."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._waiters: dict[asyncio.Future[None], _native.Request] = {}

    async def until_finished(self, request: "_native.Request", loop: "asyncio.AbstractEventLoop") -> None:
        if not self._waiters:
            self._descriptor = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
            loop.add_reader(self._descriptor, self._wake)
        future = loop.create_future()
        self._waiters[future] = request
        try:
            _native.notify(request, self._descriptor)
            if not _native.is_finished(request):
                await future
        finally:
            del self._waiters[future]
            if _native.is_finished(request) or request not in self._waiters.values():
                _native.notify(request, -1)
            if not self._waiters:
                loop.remove_reader(self._descriptor)
                os.close(self._descriptor)

    def _wake(self) -> None:
        os.eventfd_read(self._descriptor)
        for future, request in self._waiters.items():
            if _native.is_finished(request) and not future.done():
                future.set_result(None)


_notifiers: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Notifier]" = weakref.WeakKeyDictionary()


def _forget_finished() -> None:
    """Looks at the oldest requests only, so that starting one stays quick however many are open."""
    while _running:
        try:
            request, entry = _running.popitem(last=False)
        except KeyError:
            return
        if not _native.is_finished(request):
            _running[request] = entry
            return


def _uncaught() -> BaseException | None:
    """Consoles and test runners also note exceptions that they show, but those have not reached the top."""
    trace = getattr(sys, "last_traceback", None)
    has_ended_the_program = trace is not None and trace.tb_frame.f_back is None and not hasattr(sys, "ps1")
    # A process of multiprocessing ends while it handles its exception.
    return getattr(sys, "last_value", None) if has_ended_the_program else sys.exc_info()[1]


@atexit.register
def _finish_all() -> None:
    """After an uncaught exception the other ranks may never make their calls, so nothing is waited for."""
    uncaught = _uncaught()
    for request, (comm, is_receive) in list(_running.items()):
        with contextlib.suppress(Error):
            if is_receive:
                _native.cancel(request)
            elif isinstance(uncaught, Exception | KeyboardInterrupt) and not _native.test(request):
                _native.abort(comm, f"the program ended with an uncaught {type(uncaught).__name__}")
            else:
                _native.wait(request)
    _running.clear()


@functools.cache
def _watch_for_exit() -> None:
    """A forked process of multiprocessing runs no handlers of atexit."""
    if (package := sys.modules.get("multiprocessing")) and package.parent_process():
        package.util.Finalize(None, _finish_all, exitpriority=0)


os.register_at_fork(after_in_child=_running.clear)
os.register_at_fork(after_in_child=_watch_for_exit.cache_clear)
