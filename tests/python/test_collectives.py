"""Each call on arrays against NumPy, blocking and not, with and without out=."""

import functools

import numpy as np
import pytest
import tutti
from ranks import assert_same, on_ranks

OPERATORS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}


def data(rank, rows, columns=3):
    return np.random.default_rng(rank).integers(-4, 5, (rows, columns)).astype(np.float32)


def cases(rank, size, rows):
    """The call's name, its array and other arguments, and its result, which is ... if nothing is written."""
    root = size - 1
    every = [data(other, rows * size) for other in range(size)]
    own, total = every[rank], sum(every)
    block = slice(rank * rows, (rank + 1) * rows)
    yield "allreduce", own, {}, total
    yield "reduce", own, {"root": root}, total if rank == root else None
    yield "scan", own, {}, sum(every[: rank + 1])
    yield "exscan", own, {}, sum(every[:rank]) if rank else ...
    yield "allgather", own, {}, np.concatenate(every)
    yield "gather", own, {"root": root}, np.concatenate(every) if rank == root else None
    yield "scatter", own, {"root": root}, every[root][block]
    yield "reduce_scatter", own, {}, total[block]
    yield "alltoall", own, {}, np.concatenate([one[block] for one in every])

    counts = [other * rows for other in range(size)]
    uneven = [data(other, counts[other]) for other in range(size)]
    whole = [data(other, sum(counts)) for other in range(size)]
    part = slice(sum(counts[:rank]), sum(counts[: rank + 1]))
    gathered = np.concatenate(uneven)
    yield "allgatherv", uneven[rank], {"counts": counts}, gathered
    yield "gatherv", uneven[rank], {"counts": counts, "root": root}, gathered if rank == root else None
    yield "scatterv", whole[rank], {"counts": counts, "root": root}, whole[root][part]
    yield "reduce_scatterv", whole[rank], {"counts": counts}, sum(whole)[part]
    received = np.concatenate([one[part] for one in whole])
    yield "alltoallv", whole[rank], {"counts": counts, "out_counts": [counts[rank]] * size}, received


def with_gaps(array):
    """The same values, backwards, transposed and apart in memory."""
    view = np.full((array.shape[1] * 2, array.shape[0]), np.nan, array.dtype)[::2].T[::-1]
    view[...] = array
    return view


def check(call, arrange, array, expected):
    is_unwritten = expected is ...
    result = call(arrange(array))
    assert_same(result, array if is_unwritten else expected)

    source = arrange(array)
    source.flags.writeable = False
    out = arrange(np.full(array.shape if expected is None or is_unwritten else expected.shape, 7, "f4"))
    assert call(source, out=out) is (None if expected is None else out)
    assert_same(out, np.full_like(out, 7) if expected is None or is_unwritten else expected)
    assert_same(source, array)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_every_collective_in_every_form(size):
    @on_ranks(size)
    def _(world):
        for rows in (0, 2, 20_000):
            for name, array, arguments, expected in cases(world.rank, size, rows):
                for arrange in (np.copy, with_gaps):
                    blocking = functools.partial(getattr(world, name), **arguments)
                    starting = functools.partial(getattr(world.nonblocking(), name), **arguments)
                    for call in (
                        blocking,
                        lambda *given, start=starting, **more: start(*given, **more).wait(),
                    ):
                        check(call, arrange, array, expected)


def test_operators():
    @on_ranks(3)
    def _(world):
        every = [data(rank, 50).astype(np.int32) for rank in range(3)]
        own = every[world.rank]
        for name, function in OPERATORS.items():
            assert_same(world.allreduce(own.copy(), name), functools.reduce(function, every).astype(np.int32))
        assert_same(world.allreduce(own.copy(), "square_add"), sum(one**2 for one in every))
        assert_same(world.allreduce(own * 3.0, "mean"), sum(every) * 1.0)


def test_calls_in_place_return_their_array():
    @on_ranks(2)
    def _(world):
        array = np.full(4, world.rank + 1)
        assert world.allreduce(array) is array
        assert world.broadcast(array, 1) is array
        assert_same(array, np.full(4, 3))
        whole = np.zeros((2, 3))
        whole[world.rank] = world.rank + 1
        assert_same(world.allgather(whole[world.rank], out=whole), np.array([[1.0] * 3, [2.0] * 3]))
        assert_same(world.allgather(np.array(world.rank)), np.arange(2))
        assert_same(world.scatter(whole if world.rank == 0 else None, out=np.empty(3)), whole[world.rank])
        assert world.barrier() is None
        rows = np.full((world.rank + 1, 2), world.rank)
        assert_same(world.allgatherv(rows, [1, 2], out=np.empty(6, int)), np.array([0, 0, 1, 1, 1, 1]))
        assert type(world.broadcast(np.float64(1))) is np.ndarray
        with pytest.raises(TypeError, match="root must be a rank"):
            world.reduce(array, array)


def test_messages():
    @on_ranks(2)
    def _(world):
        if world.rank == 0:
            world.send(np.array([1j, 2j]), 1, tag=5)
            world.send(np.arange(10.0)[::-3], 1)
            return
        out = np.ones(6, complex)[::2]
        assert world.receive(out, tag=tutti.ANY_TAG) == tutti.Received(source=0, tag=5, size=2)
        assert_same(out, np.array([1j, 2j, 1]))
        world.receive(out := np.empty(4), 0)
        assert_same(out, np.array([9.0, 6, 3, 0]))


REFUSED = {
    "op cannot be 'add'": lambda world: world.allreduce(np.ones(2), "add"),
    "bitwise_or": lambda world: world.allreduce(np.ones(2), "bitwise_or"),
    "out has 3 elements, but needs 2": lambda world: world.allreduce(np.ones(2), out=np.ones(3)),
    "out has 2 elements, but needs 4": lambda world: world.allgather(np.ones(2), out=np.ones(2)),
    "one dtype": lambda world: world.allreduce(np.ones(2), out=np.ones(2, np.int64)),
    "alltoall: 2 ranks cannot share a first dimension of 1": lambda world: world.alltoall(np.ones((1, 4))),
    "must have one dtype": lambda world: world.allgather(np.ones(1, "M8[s]"), out=np.ones(2, "M8[ms]")),
    "cannot share a first dimension of 3": lambda world: world.reduce_scatter(np.ones((3, 2))),
    "counts must be 2 numbers": lambda world: world.allgatherv(np.ones(1), [1]),
    "3 counts for 2 ranks": lambda world: world.allgatherv(np.ones(1), [1, 1, 0], out=np.ones(2)),
    "allgatherv: out has 3 elements, but needs 2": lambda world: world.allgatherv(
        np.ones(1), [1, 1], out=np.ones(3)
    ),
    "-1 is out of range": lambda world: world.reduce_scatterv(np.ones(3), [4, -1], out=np.ones(1)),
    "do not add up": lambda world: world.reduce_scatterv(np.ones(3), [1, 1]),
    "root": lambda world: world.broadcast(np.ones(2), 2),
    "out of range": lambda world: world.send(np.ones(2), 2**32),
    "overlap": lambda world: world.allreduce((array := np.ones(4))[:3], out=array[1:]),
    "the array is None": lambda world: world.allreduce(None),
    "allreduce: the array is None": lambda world: world.allreduce(None, out=np.ones(2)),
    "must give one for the result": lambda world: world.scatter(None),
    "only the operators sum and mean": lambda world: world.allreduce(np.ones(2, complex), "product"),
    "nonsense": lambda world: world.using(allreduce="nonsense").allreduce(np.ones(2)),
}


def test_a_refused_call_names_its_fault_and_leaves_the_communicator_working():
    @on_ranks(2)
    def _(world):
        for text, call in REFUSED.items():
            with pytest.raises(tutti.ArgumentError, match=text):
                call(world)
        assert_same(world.allreduce(np.ones(1)), np.array([2.0]))
