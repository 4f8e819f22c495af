"""Makes the MPItrampoline inside jaxlib load libtutti_jax.so."""

import ctypes
import importlib
import importlib.util
import mmap
import os
import struct
from pathlib import Path

import numpy as np

from tutti import PREFIX

LIBRARY = PREFIX / "lib" / "libtutti_jax.so"
_VARIABLE = "MPITRAMPOLINE_LIB"
_SYMBOL_TABLE = 2
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = np.dtype(
    {"names": ["name", "address"], "formats": ["<u4", "<u8"], "offsets": [0, 8], "itemsize": 24}
)


def load() -> None:
    if os.environ.get(_VARIABLE):
        raise RuntimeError(f"tutti: {_VARIABLE} gives JAX another library. Unset it to use tutti")
    # Programs that this one starts must not inherit it.
    os.environ[_VARIABLE] = str(LIBRARY)
    try:
        importlib.import_module("jax")
        if not _is_loaded():
            _start_again()
    finally:
        del os.environ[_VARIABLE]


def _is_loaded() -> bool:
    try:
        ctypes.CDLL(str(LIBRARY), os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _start_again() -> None:
    """jaxlib was imported earlier, and found no library. It exports no way to look again, but has one."""
    path = Path(importlib.import_module("jaxlib").__path__[0], "libjax_common.so")
    exported, start, has_started = "Wrapped_PyInit__jax", "mpitrampoline_init", "did_init_mpitrampoline"
    addresses = _addresses_in(path, [exported, start, has_started]) if path.exists() else {}
    if len(addresses) == 3:
        base = ctypes.cast(ctypes.CDLL(str(path))[exported], ctypes.c_void_p).value or 0
        base -= addresses[exported]
        ctypes.c_bool.from_address(base + addresses[has_started]).value = False
        ctypes.CFUNCTYPE(None)(base + addresses[start])()
    if not _is_loaded():
        raise RuntimeError("tutti: with this build of jaxlib, call tutti.jax.enable() before importing jax")


def _addresses_in(path: Path, names: list[str]) -> dict[str, int]:
    """Of those names that stand once in the symbol table of a 64-bit ELF file."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        first, count = struct.unpack_from("<Q12xH", image, 0x28)
        sections = [_SECTION.unpack_from(image, first + index * _SECTION.size) for index in range(count)]
        found = {}
        for kind, offset, size, link in sections:
            if kind != _SYMBOL_TABLE:
                continue
            symbols = np.frombuffer(image[offset : offset + size], _SYMBOL)
            _, texts, texts_size, _ = sections[link]
            for name in names:
                place = image.find(b"\0" + name.encode() + b"\0", texts, texts + texts_size)
                matches = symbols["address"][symbols["name"] == place + 1 - texts]
                if place >= 0 and len(matches) == 1:
                    found[name] = int(matches[0])
        return found
