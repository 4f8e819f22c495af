"""Arrays of any library: handing them to the extension module, and making new ones."""

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tutti import _native
from tutti._errors import ArgumentError

Array = Any
"""Anything with the buffer protocol or DLPack."""

_ANOTHER_PACKAGES = 2
_DLPACK_CUDA = (2, 13)
_LEGACY_DEFAULT_STREAM = 1


def _is_a(value: object, module: str, name: str) -> bool:
    """It never imports the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def export(array: Array, is_written: bool) -> object:
    """A view of it as a plain NumPy array, or else DLPack's capsule."""
    if _is_a(array, "torch", "Tensor"):
        if is_written and (array.is_conj() or array.is_neg()):
            raise ArgumentError("the tensor for the result is a conjugated or negated view")
        array = array.detach() if array.requires_grad else array
        return _capsule_of(array.resolve_conj().resolve_neg(), array.is_cuda)
    if _is_a(array, "numpy.ma", "MaskedArray"):
        raise TypeError("tutti would ignore a masked array's mask: pass its `filled()` or its `data`")
    # Only this way do JAX's arrays say that they are read-only.
    if isinstance(array, np.ndarray | np.generic) or _is_a(array, "jax", "Array"):
        view = np.asarray(array).view()
        view.flags.writeable &= isinstance(array, np.ndarray)
        return view
    try:
        return np.asarray(memoryview(array))
    except TypeError:
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"a {type(array).__name__} is not an array with the buffer protocol or DLPack. "
                "The calls whose names end in _object take any object"
            ) from None
    return _capsule_of(array, array.__dlpack_device__()[0] in _DLPACK_CUDA)


def _capsule_of(array: Array, is_on_gpu: bool) -> object:
    # Its library then makes that stream, which tutti uses, wait for the array's contents.
    options = {"stream": _LEGACY_DEFAULT_STREAM} if is_on_gpu else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return array.__dlpack__(**options)


def describe(dtype: np.dtype[Any]) -> tuple[str, int, int]:
    """Its letter in array.cpp, its bytes, and a number that tells it from others."""
    if dtype.hasobject:
        raise TypeError("an array of Python objects needs one of the calls whose names end in _object")
    kind = dtype.kind if dtype.isnative and dtype.isbuiltin != _ANOTHER_PACKAGES else "V"
    return "B" if dtype.name == "bfloat16" and dtype.isnative else kind, dtype.itemsize, hash(str(dtype))


def output_for(array: Array) -> Array:
    """For a call in place: the array itself, or a copy if its library has no mutable arrays."""
    return np.array(array) if isinstance(array, np.generic) or _is_a(array, "jax", "Array") else array


def rows_of(array: Array) -> int:
    shape = _model_of(array).shape
    return int(shape[0]) if shape else 1


def empty_like(array: Array, rows: int) -> Array:
    """With another first dimension. It is a tensor for a tensor, and otherwise NumPy's."""
    model = _model_of(array)
    shape = (rows, *model.shape[1:])
    return np.empty(shape, model.dtype) if isinstance(model, np.ndarray) else model.new_empty(shape)


def _model_of(array: Array) -> Array:
    if type(array) is np.ndarray or _is_a(array, "torch", "Tensor"):
        return array
    if array is None:
        raise ArgumentError("a rank that has no array must give one for the result, in out=")
    if isinstance(view := export(array, False), np.ndarray):
        return view
    try:
        return np.from_dlpack(array)
    except (BufferError, RuntimeError) as error:
        raise ArgumentError(f"NumPy cannot make an array like this one ({error}): give out=") from None


class _SharedMemory:
    def __init__(self, size: int) -> None:
        self._owner, address = _native.allocate(max(size, 1))
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, False),
        }


def empty(shape: int | Sequence[int], dtype: DTypeLike = float) -> NDArray[Any]:
    """Like `numpy.empty`, but in memory that the ranks of a host read directly, which saves a copy."""
    dtype = np.dtype(dtype)
    lengths = [operator.index(length) for length in np.atleast_1d(shape)]
    if dtype.hasobject:
        raise TypeError("shared memory cannot hold Python objects")
    if any(length < 0 for length in lengths):
        raise ArgumentError(f"the shape {shape} has a negative length")
    return np.ndarray(lengths, dtype, np.asarray(_SharedMemory(math.prod(lengths) * dtype.itemsize)))
