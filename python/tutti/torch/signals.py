"""Ctrl-C during a wait.

A wait inside tutti calls back to run Python's signal handlers. A wait on a future, as at the end of DDP's
backward pass, is PyTorch's own and runs none: so a thread watches for Ctrl-C and makes the future fail.
"""

import os
import signal
import threading

import torch

_STOP = 0
_library = torch.library.Library("tutti", "IMPL")


def define_operator() -> None:
    # Python runs pending handlers on entering any function.
    _library.impl("run_signal_handlers", lambda: None, "CPU")


class _Watcher(threading.Thread):
    current: "_Watcher | None" = None

    def __init__(self) -> None:
        super().__init__(name="tutti-signals", daemon=True)
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.writer, False)

    def run(self) -> None:
        while (number := os.read(self.reader, 1)[0]) != _STOP:
            # Another handler may mean to carry on, for instance to save a checkpoint.
            if number == signal.SIGINT and signal.getsignal(number) is signal.default_int_handler:
                torch.ops.tutti.interrupt_futures()

    def close(self) -> None:
        if (other := signal.set_wakeup_fd(-1)) != self.writer:
            signal.set_wakeup_fd(other)
        os.close(self.reader)
        os.close(self.writer)
        _Watcher.current = None


def watch() -> None:
    """Does nothing where an event loop already has Python's one wake-up descriptor."""
    if _Watcher.current or threading.current_thread() is not threading.main_thread():
        return
    if (other := signal.set_wakeup_fd(-1)) != -1:
        signal.set_wakeup_fd(other)
        return
    _Watcher.current = watcher = _Watcher()
    signal.set_wakeup_fd(watcher.writer, warn_on_full_buffer=False)
    watcher.start()


def stop_watching() -> None:
    if watcher := _Watcher.current:
        os.write(watcher.writer, bytes([_STOP]))
        watcher.join()
        watcher.close()


def _forget() -> None:
    if watcher := _Watcher.current:
        watcher.close()


os.register_at_fork(after_in_child=_forget)
