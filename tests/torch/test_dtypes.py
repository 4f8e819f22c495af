"""Calls that only move data take any dtypes whose bytes agree, and sums keep their precision."""

import pytest
import torch
import torch.distributed as dist
from jobs import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
WARNING = "no value is converted"


def data(rank, rows=1, columns=16):
    return ((torch.arange(rows * columns) + 50 * rank) % 251).to(torch.uint8).view(rows, columns)


def move_in_every_way(rank, given, taken, columns):
    """Inputs have the dtype `given`, and outputs `taken`. These methods leave all checks to the backend."""
    group, ranks = dist.group.WORLD, dist.get_world_size()
    own, whole = data(rank, 1, columns), data(rank, ranks, columns)
    gathered = torch.cat([data(r, 1, columns) for r in range(ranks)])
    exchanged = torch.stack([data(r, ranks, columns)[rank] for r in range(ranks)])

    def check(expected, call):
        out = torch.zeros_like(expected)
        call(out.view(taken)).wait()
        assert torch.equal(out, expected)

    def blocks(tensor):
        return list(tensor.split(1))

    def rooted(options, root):
        (options := options()).rootRank = root
        return options

    mine, all_mine, each = own.view(given), whole.view(given), [1] * ranks
    check(data(1, 1, columns), lambda out: group.broadcast(out.copy_(own.view(taken)), 1))
    check(gathered, lambda out: group.allgather([blocks(out)], [mine]))
    check(gathered, lambda out: group._allgather_base(out, mine))
    check(exchanged, lambda out: group.alltoall_base(out, all_mine, [], []))
    check(exchanged, lambda out: group.alltoall_base(out, all_mine, each, each))
    check(exchanged, lambda out: group.alltoall(blocks(out), blocks(all_mine)))
    check(
        gathered if rank == 0 else 0 * gathered,
        lambda out: group.gather([] if rank else [blocks(out)], [mine], rooted(dist.GatherOptions, 0)),
    )
    check(
        data(0, ranks, columns)[rank : rank + 1],
        lambda out: group.scatter([out], [] if rank else [blocks(all_mine)], rooted(dist.ScatterOptions, 0)),
    )
    # Only some ranks' two entries have one dtype.
    twice, inputs = torch.stack([gathered, gathered]), [mine, own.view(torch.int16 if rank else given)]
    check(twice, lambda out: group.allgather_into_tensor_coalesced(list(out), inputs))
    check(twice, lambda out: group.allgather_coalesced([list(out[:, r]) for r in range(ranks)], inputs))
    sending = dist.isend(mine, (rank + 1) % ranks)
    check(data((rank - 1) % ranks, 1, columns), lambda out: group.recv([out], (rank - 1) % ranks, 0))
    sending.wait()


@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_every_call_that_moves_data(transport):
    dtypes = [torch.float32, torch.int64, torch.uint8, torch.bfloat16, torch.int32, torch.float8_e5m2]

    @on_ranks(3, pg_options=f"transport={transport}")
    def _(rank):
        for columns in (16, 300_000):
            for shift in (0, 3):
                move_in_every_way(rank, dtypes[rank + shift], dtypes[rank + shift], columns)
                move_in_every_way(rank, dtypes[rank + shift], dtypes[rank + shift - 1], columns)


CALLS = {
    "broadcast": lambda tensor: dist.broadcast(tensor, 0),
    "gather": lambda tensor: dist.gather(tensor, list(tensor.repeat(2, 1)) if dist.get_rank() else None, 1),
    "receive": lambda tensor: dist.recv(tensor, 0) if dist.get_rank() else dist.send(tensor, 1),
}


@pytest.mark.parametrize("call", CALLS)
def test_two_wide_types_give_a_process_one_warning(call, capfd):
    def log_of(*pairs):
        @on_ranks(2)
        def _(rank):
            for pair in 2 * pairs:
                CALLS[call](data(rank)[0].view(pair[rank]))

        return capfd.readouterr().err

    quiet = [(torch.float32, torch.uint8), (torch.int8, torch.int64), (torch.bfloat16, torch.bfloat16)]
    assert WARNING not in log_of(*quiet)
    log = log_of((torch.bfloat16, torch.float16), (torch.float32, torch.int64))
    assert log.count(": rank 1 gives") == 1 and log.count(": rank 0 gives") <= 1
    assert (
        f"rank 1 gives float16 where rank 0 gives bfloat16. The bytes are moved as they are, and {WARNING}"
        in log
    )


def test_bytes_that_differ_and_sums_are_a_mismatch():
    @on_ranks(2)
    def _(rank):
        first, second = dist.new_group(), dist.new_group()
        tensor = torch.ones(4, dtype=torch.int16 if rank else torch.float32)
        with pytest.raises(dist.DistBackendError, match=r"4 x float32.* 4 x int16"):
            dist.all_gather_into_tensor(tensor.repeat(2), tensor, group=first)
        with pytest.raises(dist.DistBackendError, match=r"4 x float32.* 4 x int32"):
            dist.all_reduce(tensor.int() if rank else tensor, group=second)
        dist.barrier()


@pytest.mark.parametrize("variable", ["CCL_ALLREDUCE", "TUTTI_ALLREDUCE"])
def test_a_named_algorithm_sums_16_bit_floats_in_fp32(variable):
    @on_ranks(3, env={variable: "ring"})
    def _(rank):
        # In the type itself, adding 1 to the large number changes nothing.
        for dtype, large in ((torch.bfloat16, 256), (torch.float16, 2048)):
            dist.all_reduce(tensor := torch.full((3000,), 1 if rank else large, dtype=dtype))
            assert tensor.unique().tolist() == [large + 2]
