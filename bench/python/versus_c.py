"""What Python adds to an allreduce of 8 B. The argument is the path of libbench_c_loop.so."""

import ctypes
import functools
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import tutti

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))

from alternating import alternate

world = tutti.join()
# After joining, so that it gets the library that the package has loaded.
library = ctypes.CDLL(sys.argv[1])
values, out = np.zeros((2, 2), np.float32)


def in_c(calls: int) -> None:
    if library.sum_repeatedly(ctypes.c_void_p(world.handle), ctypes.c_void_p(values.ctypes.data), 2, calls):
        raise SystemExit("the C call failed")


def in_place(calls: int) -> None:
    for _ in itertools.repeat(None, calls):
        world.allreduce(values)


def with_out(calls: int) -> None:
    for _ in itertools.repeat(None, calls):
        world.allreduce(values, out=out)


def batch(loop: Callable[[int], None], calls: int) -> float:
    world.barrier()
    start = time.perf_counter()
    loop(calls)
    return float(world.allreduce(np.array((time.perf_counter() - start) / calls), "max"))


times = alternate(
    {loop.__name__: functools.partial(batch, loop) for loop in (in_c, in_place, with_out)}, 31, 0.015
)
if world.rank == 0:
    for name in ("in_place", "with_out"):
        added = median(own - c for own, c in zip(times[name], times["in_c"], strict=True))
        print(f"{name}: {added * 1e6:.2f} us beyond the {median(times['in_c']) * 1e6:.2f} us of the C call")
