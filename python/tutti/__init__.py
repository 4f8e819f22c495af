"""tutti, a collective communication library.

    world = tutti.join()
    world.allreduce(array)

PyTorch finds its backend without this import.
"""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

# The package's folder is an installed prefix of tutti: bin, lib and include.
PREFIX = Path(__file__).parent

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "PREFIX",
    "ArgumentError",
    "Communicator",
    "CommunicatorError",
    "Error",
    "Operations",
    "Received",
    "Request",
    "Store",
    "empty",
    "join",
    "join_id",
    "join_mpi",
    "join_running",
    "join_store",
    "make_id",
    "setting",
]

if TYPE_CHECKING:
    from tutti._arrays import empty
    from tutti._communicator import Communicator
    from tutti._errors import ArgumentError, CommunicatorError, Error
    from tutti._joining import Store, join, join_id, join_mpi, join_running, join_store, make_id
    from tutti._operations import ANY_SOURCE, ANY_TAG, Operations
    from tutti._requests import Received, Request
    from tutti._settings import setting
else:
    # This package may be imported inside `import torch`, which must load neither the library nor NumPy.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tutti' has no attribute {name!r}")
        if "t" in sys.abiflags:
            raise ImportError(f"tutti.{name} needs a build of Python that is not free-threaded")
        for part in ("arrays", "communicator", "errors", "joining", "operations", "requests", "settings"):
            defined = vars(importlib.import_module(f"tutti._{part}"))
            globals().update({one: defined[one] for one in __all__ if one in defined})
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


# For a PyTorch that was told not to load plug-ins by itself.
if hasattr(sys.modules.get("torch.distributed"), "Backend"):
    from _tutti_torch import register

    register()
