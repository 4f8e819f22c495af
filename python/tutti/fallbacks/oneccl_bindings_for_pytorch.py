"""Stands in for Intel's binding where that is not installed: tutti then serves backend="ccl".

Frameworks take this module as a sign of oneCCL, so it is on the path only if the user puts it there.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path


def _specs() -> Iterator[importlib.machinery.ModuleSpec | None]:
    for finder in sys.meta_path:
        if finder is importlib.machinery.PathFinder:
            yield from (finder.find_spec(__name__, [folder]) for folder in sys.path)
        else:
            yield finder.find_spec(__name__, None)


def _is_stand_in(spec: importlib.machinery.ModuleSpec) -> bool:
    """The path may hold several copies of this file, even from other releases."""
    path = Path(spec.origin or "")
    return path.name == f"{__name__}.py" and path.is_file() and b"_tutti_torch" in path.read_bytes()


def _install() -> None:
    for spec in _specs():
        if spec and spec.loader and not _is_stand_in(spec):
            sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return
    from _tutti_torch import register, register_as

    register()
    register_as("ccl")


_install()
