"""Arrays of every library, dtype and layout."""

import array
import ctypes
import gc
import mmap
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
import tutti
from ranks import assert_same, on_ranks

NUMBERS = [*"bBhHiIlLefdFD", ml_dtypes.bfloat16]
MOVED_ONLY = [
    "U3",
    "S2",
    "M8[s]",
    ">f4",
    "g",
    "G",
    ml_dtypes.float8_e5m2,
    ml_dtypes.int4,
    [("a", "u1"), ("b", "f8")],
]


class OnlyDlpack:
    def __init__(self, inner):
        self.inner, self.__dlpack_device__ = inner, inner.__dlpack_device__

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__()


def test_dtypes():
    @on_ranks(2)
    def _(world):
        for dtype in NUMBERS:
            for step in (1, 2):
                values = (np.arange(12) + world.rank).astype(dtype)[::step]
                assert_same(world.allreduce(values), (np.arange(12) * 2 + 1).astype(dtype)[::step])
        assert_same(world.allreduce(np.array([1 + 2j]) * (world.rank + 1)), np.array([3 + 6j]))
        assert_same(world.allreduce(np.array([world.rank, 0], bool)), np.array([True, False]))
        for dtype in map(np.dtype, MOVED_ONLY):
            whole = np.random.default_rng(0).integers(0, 9, 8 * dtype.itemsize, np.uint8).view(dtype)
            own = whole[world.rank :: 2]
            gathered = world.allgather(own)
            assert gathered.dtype == dtype
            assert gathered.tobytes() == whole[::2].tobytes() + whole[1::2].tobytes()
            assert world.broadcast(own.copy()).tobytes() == whole[::2].tobytes()
            with pytest.raises(tutti.ArgumentError, match="moved, but not reduced"):
                world.allreduce(own)


def test_bfloat16_is_summed_in_float32_whoever_holds_it():
    @on_ranks(3)
    def _(world):
        # Added in turn as bf16, the ones would be lost.
        value = 256 if world.rank == 1 else 1
        tensor = torch.full((4,), value, dtype=torch.bfloat16)
        own = [np.full(4, value, ml_dtypes.bfloat16), tensor, OnlyDlpack(tensor)][world.rank]
        world.allreduce(own)
        assert [float(one) for one in (own if world.rank == 0 else tensor)] == [258] * 4


def test_the_buffer_protocol():
    @on_ranks(2)
    def _(world):
        assert list(world.allreduce(array.array("d", [1, world.rank]))) == [2, 1]
        assert world.allreduce(bytearray([1, world.rank])) == bytearray([2, 1])
        assert list(world.allreduce((ctypes.c_int * 2)(1, world.rank))) == [2, 1]
        assert world.allreduce(memoryview(bytearray([1, 5, 2]))[::2]).obj == bytearray([2, 5, 4])
        assert world.allgather(b"ab").tobytes() == b"abab"
        assert_same(world.allreduce(np.float32(1.5)), np.array(3, np.float32))


def test_tensors():
    @on_ranks(2)
    def _(world):
        matrix = torch.arange(6.0).reshape(2, 3)
        world.allreduce(matrix[:, 1])
        assert matrix.tolist() == [[0, 2, 2], [3, 8, 5]]
        weight = torch.nn.Parameter(torch.full((2,), float(world.rank)))
        assert world.broadcast(weight, 1) is weight
        assert weight.tolist() == [1, 1]
        gathered = world.allgather(torch.tensor([world.rank], dtype=torch.bfloat16))
        assert (gathered.dtype, gathered.tolist()) == (torch.bfloat16, [0, 1])
        conjugate = torch.tensor([1j]).conj()
        assert world.allreduce(conjugate.imag, out=torch.zeros(1)).tolist() == [-2]
        with pytest.raises(tutti.ArgumentError, match="conjugated"):
            world.allreduce(conjugate)
        for wrap in (OnlyDlpack, OldDlpack):
            world.allreduce(wrap((values := np.ones(4))[1::2]))
            assert_same(values, np.array([1.0, 2, 1, 2]))
            assert_same(world.allgather(wrap(np.ones(1))), np.ones(2))


def test_a_field_of_packed_records_keeps_its_neighbours():
    @on_ranks(2)
    def _(world):
        records = np.array([(1, 2.5), (3, 4.5)], [("a", "u1"), ("b", "f8")])
        world.allreduce(records["b"])
        assert records.tolist() == [(1, 5), (3, 9)]


def test_what_is_read_only_is_never_written(tmp_path):
    size = 3 << 20
    (tmp_path / "data").write_bytes(bytes([1]) * size)

    @on_ranks(3)
    def _(world):
        frozen = np.ones(2)
        frozen.flags.writeable = False
        records = np.zeros(2, "u1,u1")
        records.flags.writeable = False
        for one in (frozen, b"ab", OnlyDlpack(frozen), np.broadcast_to(1.0, 2), records):
            with pytest.raises(ValueError, match="read-only"):
                world.receive(one)
        with pytest.raises(ValueError, match="share their memory"):
            world.allreduce(torch.ones(1).expand(3))
        assert_same(world.allreduce(np.broadcast_to(1.0, 2), out=np.empty(2)), np.full(2, 3.0))

        with (tmp_path / "data").open("rb") as file:
            protected = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        received = world.broadcast(protected if world.rank == 0 else bytearray(size))
        assert received[:] == protected[:]
        assert_same(world.allreduce(protected, out=np.empty(size, np.uint8)), np.full(size, 3, np.uint8))


def test_what_is_no_array():
    @on_ranks(1)
    def _(world):
        for value in ([1, 2], 3, "text", np.array([{}]), np.zeros(1, "O,i")):
            with pytest.raises(TypeError, match="end in _object"):
                world.broadcast(value)
        with pytest.raises(TypeError, match="mask"):
            world.allreduce(np.ma.array([1, 2], mask=[0, 1]))


def test_no_reference_is_kept():
    @on_ranks(1)
    def _(world):
        values, strided, tensor = np.ones(4), np.ones(8)[::2], torch.ones(4, dtype=torch.float64)

        def references():
            for one in (values, strided, tensor):
                world.allreduce(values, out=one)
                world.nonblocking().allreduce(one).wait()
                with pytest.raises(ValueError, match="one dtype"):
                    world.allreduce(one, out=np.ones(4, int))
            gc.collect()
            return [sys.getrefcount(one) for one in (values, strided, tensor)], tensor._use_count()

        assert references() == references()


def test_shared_arrays():
    def is_shared(values):
        with open("/proc/self/maps") as maps:
            fields = (line.replace("-", " ", 1).split() for line in maps)
            return next(f[2] for f in fields if int(f[0], 16) <= values.ctypes.data < int(f[1], 16)) == "rw-s"

    @on_ranks(2)
    def _(world):
        view = tutti.empty((4, 100_000), np.float32)[1:]
        gc.collect()
        others = [tutti.empty(400_000, np.float32) for _ in range(3)]
        assert is_shared(view)
        assert not is_shared(np.empty(400_000))
        assert not any(np.shares_memory(view, other) for other in others)
        for _ in range(10):
            view[:] = world.rank + 1
            assert_same(world.allreduce(view), np.full((3, 100_000), 3, np.float32))
        assert (tutti.empty(0).shape, tutti.empty((), ml_dtypes.bfloat16).shape) == ((0,), ())
        address = others.pop().ctypes.data
        assert tutti.empty(400_000, np.float32).ctypes.data == address
        with pytest.raises(MemoryError):
            tutti.empty(1 << 50)
        with pytest.raises(ValueError, match="negative"):
            tutti.empty((-1, -1))
        with pytest.raises(TypeError, match="Python objects"):
            tutti.empty(1, object)
