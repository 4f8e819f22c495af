"""The build backend of `pip install`: like the Makefile, it first installs what the build lacks."""

import os
import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import (
    build_sdist,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]


def build_wheel(*positional: Any, **named: Any) -> str:
    provide = Path(__file__).with_name("provide")
    variables = subprocess.run(
        ["bash", provide, "pip", "env", "-0"], stdout=subprocess.PIPE, check=True
    ).stdout
    for entry in filter(None, variables.split(b"\0")):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value
    return str(build.build_wheel(*positional, **named))
