"""Stands in for Intel's binding where that is not installed: tutti then serves backend="ccl".

Frameworks take this module as a sign of oneCCL, so it is on the path only if the user puts it there.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _install() -> None:
    here = os.path.realpath(os.path.dirname(__file__))
    elsewhere = [folder for folder in sys.path if os.path.realpath(folder) != here]
    for finder in sys.meta_path:
        spec = finder.find_spec(__name__, elsewhere if finder is importlib.machinery.PathFinder else None)
        if spec and spec.loader:
            sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return
    from _tutti_torch import register, register_as

    register()
    register_as("ccl")


_install()
