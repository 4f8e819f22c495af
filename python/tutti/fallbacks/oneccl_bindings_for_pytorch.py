"""Stands in for Intel's binding where that is not installed: tutti then serves backend="ccl"."""

import importlib.machinery
import importlib.util
import os
import sys

import torch  # noqa: F401
from tutti.torch import register, register_as


def _install() -> None:
    # This folder follows site-packages on the path, but other folders may follow it.
    here = os.path.realpath(os.path.dirname(__file__))
    elsewhere = [folder for folder in sys.path if os.path.realpath(folder) != here]
    for finder in sys.meta_path:
        spec = finder.find_spec(__name__, elsewhere if finder is importlib.machinery.PathFinder else None)
        if spec and spec.loader:
            sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return
    register()
    register_as("ccl")


_install()
