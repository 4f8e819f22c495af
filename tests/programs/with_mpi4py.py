"""Usage: with_mpi4py.py ROUNDS. Checks mpi4py's collectives on buffers and on pickled objects."""

import sys
from array import array
from pathlib import Path

assert "libmpi." not in Path("/proc/self/maps").read_text(), "the MPI must be loaded late"
from mpi4py import MPI  # noqa: E402

LENGTH = 1000


def data_of(rank, length):
    return array("d", range(10000 * rank, 10000 * rank + length))


def sum_below(ranks, length):
    first = 5000 * ranks * (ranks - 1)
    return array("d", range(first, first + ranks * length, ranks))


def empty(length):
    return array("d", [-1]) * length


def joined(blocks):
    return sum(blocks, array("d"))


def reductions(comm, root):
    me, ranks = comm.rank, comm.size
    mine, got = data_of(me, LENGTH), empty(LENGTH)
    comm.Allreduce(mine, got)
    assert got == sum_below(ranks, LENGTH)
    got = mine[:]
    comm.Allreduce(MPI.IN_PLACE, got, MPI.MAX)
    assert got == data_of(ranks - 1, LENGTH)
    comm.Reduce(mine, got if me == root else None, root=root)
    assert me != root or got == sum_below(ranks, LENGTH)
    comm.Exscan(mine, got)
    assert me == 0 or got == sum_below(me, LENGTH)
    comm.Scan(mine, got)
    assert got == sum_below(me + 1, LENGTH)

    long, total = data_of(me, LENGTH * ranks), sum_below(ranks, LENGTH * ranks)
    comm.Reduce_scatter_block(long, got)
    assert got == total[LENGTH * me :][:LENGTH]
    counts, got = list(range(1, ranks + 1)), empty(me + 1)
    comm.Reduce_scatter(long[: sum(counts)], got, counts)
    assert got == total[sum(counts[:me]) :][: me + 1]


def equal_blocks(comm, root):
    me, ranks = comm.rank, comm.size
    mine, gathered = data_of(me, LENGTH), joined(data_of(rank, LENGTH) for rank in range(ranks))
    comm.Barrier()
    got = mine[:]
    comm.Bcast(got, root)
    assert got == data_of(root, LENGTH)
    whole = empty(LENGTH * ranks) if me == root else None
    comm.Gather(mine, whole, root)
    assert me != root or whole == gathered
    got = empty(LENGTH)
    comm.Scatter(whole, got, root)
    assert got == mine
    whole = empty(LENGTH * ranks)
    comm.Allgather(mine, whole)
    assert whole == gathered
    comm.Alltoall(data_of(me, LENGTH * ranks), whole)
    assert whole == joined(data_of(rank, LENGTH * ranks)[LENGTH * me :][:LENGTH] for rank in range(ranks))


def objects(comm, root):
    """Their sizes differ, so mpi4py uses the collectives that take counts."""
    me, ranks = comm.rank, comm.size
    things = [{"rank": rank, "text": "x" * 300 * rank} for rank in range(ranks)]
    assert comm.bcast(things if me == root else None, root) == things
    assert comm.gather(things[me], root) == (things if me == root else None)
    assert comm.scatter(things if me == root else None, root) == things[me]
    assert comm.allgather(things[me]) == things
    assert comm.alltoall([(me, thing) for thing in things]) == [(rank, things[me]) for rank in range(ranks)]
    assert comm.allreduce([me]) == list(range(ranks))


def python_operator(comm):
    def keep_left(left, right, _datatype):
        right[:] = left

    op = MPI.Op.Create(keep_left, commute=False)
    got = data_of(comm.rank, LENGTH)
    comm.Allreduce(MPI.IN_PLACE, got, op)
    assert got == data_of(0, LENGTH)
    op.Free()


def check(comm):
    for root in range(comm.size):
        reductions(comm, root)
        equal_blocks(comm, root)
        objects(comm, root)
    python_operator(comm)


world = MPI.COMM_WORLD
for _ in range(int(sys.argv[1])):
    check(world)
for color, key in (0, -world.rank), (world.rank % 2, 0):
    part = world.Split(color, key)
    check(part)
    part.Free()
sys.stdout.write(f"rank {world.rank} passed on {MPI.get_vendor()[0]}\n")
