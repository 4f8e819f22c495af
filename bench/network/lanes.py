"""Runs several networks at once, as far as the processors can carry their packets."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from grid import KIB, Case, Record

LANES_PER_CORE = 2


@dataclass(frozen=True)
class Task:
    part: str
    case: Case
    measure: Callable[[], Record]
    alone: bool = False

    def lanes(self, available: int) -> int:
        """The cost of a network lies in its packets, and a bottleneck keeps those few."""
        if self.alone or self.case.size < 64 * KIB:
            return available
        return min(available, {"delay": 3 if self.case.large else 2, "even": 2}.get(self.case.layout, 1))

    def length(self) -> int:
        """Only for putting the longest first."""
        slowness = {"slow": 4, "racks": 2, "traffic": 2}.get(self.case.layout, 1)
        return self.case.size * slowness * (2 if self.case.collective in ("allreduce", "broadcast") else 1)


def run_all(tasks: Sequence[Task], lanes: int) -> Iterator[tuple[Task, Record | Exception]]:
    finished: queue.Queue[tuple[Task, Record | Exception]] = queue.Queue()

    def work(task: Task) -> None:
        try:
            finished.put((task, task.measure()))
        except Exception as error:
            finished.put((task, error))

    # Narrow tasks fill the lanes that wide ones leave, so the wide go first.
    waiting = sorted(tasks, key=lambda task: (task.lanes(lanes), task.length()), reverse=True)
    free = lanes
    while waiting or free < lanes:
        if task := next((task for task in waiting if task.lanes(lanes) <= free), None):
            waiting.remove(task)
            free -= task.lanes(lanes)
            # A daemon, so that Ctrl-C ends the process, and with it every network.
            threading.Thread(target=work, args=[task], daemon=True).start()
        else:
            done, result = finished.get()
            free += done.lanes(lanes)
            yield done, result
