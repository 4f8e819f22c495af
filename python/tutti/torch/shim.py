"""Finds or compiles the shim: the C++ backend, which fits only the PyTorch that it was compiled for."""

import contextlib
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from tutti import PREFIX

OLDEST_TORCH = (2, 11)
SOURCES = PREFIX / "share" / "torch"
BUILD_AHEAD = "python -m tutti.torch.build"


class BuildError(Exception):
    pass


def library(prefix: Path) -> Path:
    found = sorted((prefix / "lib").glob("libtutti.so*"))
    if not found:
        raise BuildError(f"{prefix / 'lib'} lacks libtutti.so: install tutti-ccl again")
    return found[0]


def file_name() -> str:
    """The same for PyTorch's CPU and GPU builds of one commit, whose interfaces do not differ."""
    digest = hashlib.sha256(f"{torch.version.git_version} {torch.compiled_with_cxx11_abi()}".encode())
    for path in [*sorted(SOURCES.glob("*.?pp")), PREFIX / "include" / "tutti" / "tutti.h"]:
        digest.update(path.read_bytes())
    version = torch.__version__.partition("+")[0]
    return f"shim-torch{version}-{platform.machine()}-{digest.hexdigest()[:12]}.so"


def cache() -> Path:
    if folder := os.environ.get("TORCH_EXTENSIONS_DIR"):
        return Path(folder, "tutti")
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tutti")


def find() -> Path | None:
    name = file_name()
    return next((path for path in (PREFIX / "lib" / name, cache() / name) if path.exists()), None)


def _command(output: Path, extra: Sequence[str]) -> list[str]:
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST_TORCH:
        raise BuildError("tutti needs PyTorch {}.{} or later".format(*OLDEST_TORCH))
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        raise BuildError(
            f"there is no C++ compiler {compiler[0]!r}. Install g++ 12 or later, or name one in CXX, or run "
            f"`{BUILD_AHEAD}` on a machine that has one and shares this environment"
        )
    home = Path(torch.__file__).parent
    header = Path("torch/csrc/distributed/c10d/Backend.hpp")
    if not (home / "include" / header).exists():
        raise BuildError(f"this PyTorch came without its headers: {home / 'include' / header} is missing")
    # As one unit, since PyTorch's headers take most of the time.
    first, *others = sorted(SOURCES.glob("*.cpp"))
    return [
        *compiler,
        *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-s"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{PREFIX / 'include'}", f"-isystem{home / 'include'}", f"-isystem{sys.prefix}/include"),
        *(word for source in others for word in ("-include", str(source))),
        *(str(first), "-o", str(output), str(library(PREFIX)), "-Wl,-rpath,$ORIGIN"),
        *(f"-L{home / 'lib'}", "-ltorch_cpu", "-lc10"),
        *extra,
    ]


def build(folder: Path, extra: Sequence[str] = ()) -> Path:
    """The file appears whole or not at all. `extra` goes to the compiler."""
    path = folder / file_name()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        output = Path(scratch, path.name)
        command = _command(output, extra)
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            lines = result.stderr.splitlines()
            raise BuildError(
                f"{command[0]} failed with status {result.returncode} (g++ 12 or later works):\n"
                + "\n".join(([line for line in lines if "error" in line] or lines)[:10])
            )
        output.replace(path)
    return path


@contextlib.contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """The kernel drops this lock with its process, so a killed build leaves nothing to clean up."""
    with (folder / "lock").open("w") as file:
        # On a file system without locks, each rank builds for itself.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def build_once() -> Path:
    """Into the cache. Of ranks that start together, one compiles and the others wait."""
    folder = cache()
    problem = f"cannot compile the backend for PyTorch {torch.__version__}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _turn(folder):
            if path := find():
                return path
            _command(folder, ())
            print(
                f"tutti: compiling the backend for PyTorch {torch.__version__} into {folder}; "
                "this takes about a minute, once",
                file=sys.stderr,
                flush=True,
            )
            return build(folder)
    except OSError as error:
        raise BuildError(f"{problem}: {error}. Name a writable folder in TORCH_EXTENSIONS_DIR") from None
    except BuildError as error:
        raise BuildError(f"{problem}: {error}") from None
