"""A rank that makes the calls that its input names, one a line, and answers each with a line of JSON.

Usage: scripted_rank.py LIBTUTTI_PATH|tutti|gloo TIMEOUT. The words are backends of PyTorch.
The calls go to a second communicator, so that the timeout does not apply to the start.
"""

import array
import ctypes
import json
import sys
import time
from datetime import timedelta
from typing import Any

# From tutti.h.
TYPES = {"int32": (4, "i"), "float32": (10, "f")}
OPERATORS = {"sum": 0, "max": 3}


class Config(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("settings", ctypes.c_char_p), ("zeros", ctypes.c_char * 256))


class Native:
    def __init__(self, path: str, timeout: float) -> None:
        self.library = ctypes.CDLL(path)
        self.library.tutti_last_error.restype = ctypes.c_char_p
        world, self.comm = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("join", None, ctypes.byref(world))
        config = Config(ctypes.sizeof(Config), f"timeout={timeout}s".encode())
        self.call("duplicate", world, ctypes.byref(config), ctypes.byref(self.comm))

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, f"tutti_{name}")(*arguments) != 0:
            raise RuntimeError(self.library.tutti_last_error().decode())

    def allreduce(self, count: str = "1000", kind: str = "float32", operator: str = "sum") -> float:
        code, letter = TYPES[kind]
        data = array.array(letter, [1]) * int(count)
        start = ctypes.c_void_p(data.buffer_info()[0])
        self.call("allreduce", self.comm, start, start, ctypes.c_uint64(len(data)), code, OPERATORS[operator])
        return float(data[0])

    def broadcast(self, root: str) -> None:
        data = (ctypes.c_float * 1000)()
        self.call("broadcast", self.comm, data, ctypes.c_uint64(len(data)), TYPES["float32"][0], int(root))

    def shrink(self) -> None:
        rest = ctypes.c_void_p()
        self.call("shrink", self.comm, None, 0, None, ctypes.byref(rest))
        self.comm = rest


class PyTorch:
    def __init__(self, backend: str, timeout: float) -> None:
        import torch
        import torch.distributed as dist

        self.torch, self.dist = torch, dist
        dist.init_process_group(backend)
        dist.barrier()
        self.group = dist.new_group(timeout=timedelta(seconds=timeout))

    def allreduce(self, count: str = "1000", kind: str = "float32", operator: str = "sum") -> float:
        data = self.torch.ones(int(count), dtype=getattr(self.torch, kind))
        self.dist.all_reduce(data, getattr(self.dist.ReduceOp, operator.upper()), self.group)
        return float(data[0])

    def broadcast(self, root: str) -> None:
        self.dist.broadcast(self.torch.ones(1000), int(root), self.group)


def perform(rank: Any, line: str) -> dict[str, object]:
    """A line holds calls with semicolons between them. The first that fails ends it."""
    answer: dict[str, object] = {"began": time.monotonic(), "error": None, "result": None}
    used = time.process_time()
    try:
        for name, *words in (call.split() for call in line.split(";")):
            if name == "exit":
                sys.exit()
            answer["result"] = getattr(rank, name)(*words)
    except RuntimeError as error:
        answer["error"] = str(error)
    return answer | {"ended": time.monotonic(), "processor_time": time.process_time() - used}


def main() -> None:
    rank = (Native if "/" in sys.argv[1] else PyTorch)(sys.argv[1], float(sys.argv[2]))
    for line in sys.stdin:
        print(json.dumps(perform(rank, line)), flush=True)


if __name__ == "__main__":
    main()
