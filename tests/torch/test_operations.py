"""Every operation, dtype and operator gives the right values, whatever the tensors' layout."""

import functools
import itertools

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from jobs import assert_equal, meet, on_ranks
from torch.distributed import ReduceOp

RANKS = 3
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2]
COMPLEX = [torch.complex64, torch.complex128]
DTYPES = [*INTEGERS, *UNSIGNED, *FLOATS, *COMPLEX, torch.bool]

LAYOUTS = {
    "plain": lambda tensor: tensor.clone(),
    "transposed": lambda tensor: tensor.t().contiguous().t(),
    "strided": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
}


def values(rank, rows=2, dtype=torch.float32, columns=3):
    return (torch.arange(rows * columns).view(rows, columns) * (rank + 1) % 3 + rank % 2).to(dtype)


def same(actual, expected):
    assert actual.dtype == expected.dtype
    assert_equal(actual.cpu().to(torch.complex128), expected.cpu().to(torch.complex128))


def check_operators(rank, device):
    def fold(function):
        return lambda inputs: functools.reduce(function, inputs)

    arithmetic = [*INTEGERS, *UNSIGNED, *FLOATS]
    bitwise = [*INTEGERS, *UNSIGNED, torch.bool]
    table = [
        (ReduceOp.SUM, sum, DTYPES),
        (ReduceOp.AVG, lambda inputs: sum(inputs).double() / RANKS, arithmetic + COMPLEX),
        (ReduceOp.PRODUCT, fold(torch.mul), [*arithmetic, torch.bool]),
        (ReduceOp.MIN, fold(torch.minimum), [*arithmetic, torch.bool]),
        (ReduceOp.MAX, fold(torch.maximum), [*arithmetic, torch.bool]),
        (ReduceOp.BAND, fold(torch.bitwise_and), bitwise),
        (ReduceOp.BOR, fold(torch.bitwise_or), bitwise),
        (ReduceOp.BXOR, fold(torch.bitwise_xor), bitwise),
        (dist._make_nccl_premul_sum(0.5), lambda inputs: sum(inputs) / 2, FLOATS),
        (dist._make_nccl_premul_sum(torch.tensor([2.0]).to(device)), lambda inputs: sum(inputs) * 2, FLOATS),
    ]

    for op, reference, dtypes in table:
        for dtype in dtypes:
            exact = torch.bool if dtype == torch.bool else torch.int64
            expected = reference([values(r, RANKS, exact) for r in range(RANKS)]).to(dtype)
            own = values(rank, RANKS, dtype).to(device)
            everywhere, on_root, part = own.clone(), own.clone(), own.new_empty(1, 3)
            dist.all_reduce(everywhere, op)
            dist.reduce(on_root, 1, op)
            dist.reduce_scatter_tensor(part, own, op)
            same(everywhere, expected)
            same(on_root, expected if rank == 1 else own)
            same(part[0], expected[rank])


def test_every_operator_on_every_dtype():
    on_ranks(RANKS)(lambda rank: check_operators(rank, "cpu"))


def check_operations(rank, make, lay, async_op):
    def call(operation, *arguments, **options):
        if work := operation(*arguments, **options, async_op=async_op):
            work.wait()

    def blank(rows=2):
        return lay(make(7, rows))

    def check_list(actual, expected):
        same(torch.cat([tensor.cpu() for tensor in actual]), torch.cat(expected))

    everyone = range(RANKS)
    inputs = [make(r) for r in everyone]
    own = lay(inputs[rank])
    total = sum(make(r, 2 * RANKS, dtype=torch.int64) for r in everyone).to(own.dtype)

    call(dist.all_reduce, out := lay(make(rank, 2 * RANKS)))
    same(out, total)
    call(dist.broadcast, out := lay(inputs[rank]), 2)
    same(out, inputs[2])
    call(dist.all_gather, outs := [blank() for _ in everyone], own)
    check_list(outs, inputs)
    call(dist.all_gather, outs := [blank(r) for r in everyone], lay(make(rank, rank)))
    check_list(outs, [make(r, r) for r in everyone])
    call(dist.all_gather_into_tensor, out := blank(2 * RANKS), own)
    same(out, torch.cat(inputs))
    call(dist.gather, own, outs := [blank() for _ in everyone] if rank == 1 else None, 1)
    if rank == 1:
        check_list(outs, inputs)
        if hasattr(dist, "gather_single"):
            call(dist.gather_single, own, out := blank(2 * RANKS), 1)
            same(out, torch.cat(inputs))
    elif hasattr(dist, "gather_single"):
        call(dist.gather_single, own, None, 1)
    call(dist.scatter, out := blank(), [lay(x) for x in inputs] if rank == 2 else None, 2)
    same(out, inputs[rank])
    whole = make(rank, 2 * RANKS)
    call(dist.reduce_scatter_tensor, out := blank(), lay(whole))
    same(out, total.chunk(RANKS)[rank])
    call(dist.reduce_scatter, out := blank(rank + 1), [lay(x) for x in whole.split([1, 2, 3])])
    same(out, total.split([1, 2, 3])[rank])
    call(dist.all_to_all_single, out := blank(2 * RANKS), lay(whole))
    same(out, torch.cat([make(r, 2 * RANKS).chunk(RANKS)[rank] for r in everyone]))
    uneven = [make(r, 2 * RANKS).split([1, 2, 3])[rank] for r in everyone]
    call(
        dist.all_to_all_single,
        out := blank(RANKS * (rank + 1)),
        lay(whole),
        [rank + 1] * RANKS,
        [1, 2, 3],
    )
    same(out, torch.cat(uneven))
    call(
        dist.all_to_all,
        outs := [blank(rank + 1) for _ in everyone],
        [lay(x) for x in whole.split([1, 2, 3])],
    )
    check_list(outs, uneven)
    sending = dist.isend(own, (rank + 1) % RANKS)
    dist.recv(out := blank(), (rank - 1) % RANKS)
    sending.wait()
    same(out, inputs[rank - 1])
    call(dist.barrier)
    same(own, inputs[rank])


@pytest.mark.parametrize("async_op", [False, True])
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_every_operation_on_every_layout(transport, async_op):
    cases = [(dtype, "plain", 3) for dtype in DTYPES]
    cases += itertools.product([torch.float32], LAYOUTS, [0, 3, 40_000])

    @on_ranks(RANKS, pg_options=f"transport={transport}")
    def _(rank):
        for dtype, layout, columns in cases:
            make = functools.partial(values, dtype=dtype, columns=columns)
            check_operations(rank, make, LAYOUTS[layout], async_op)


@pytest.mark.parametrize("strided", [False, True])
def test_data_that_is_replaced_in_flight(strided):
    @on_ranks(2)
    def _(rank):
        # So large that freeing it unmaps it.
        tensor = torch.ones(2, 5 << 20).t() if strided else torch.ones(10 << 20)
        if rank == 0:
            work = dist.all_reduce(tensor, async_op=True)
            tensor.data = torch.zeros(1)
            meet("replaced")
            work.wait()
            assert tensor.tolist() == [0]
        else:
            meet("replaced")
            dist.all_reduce(tensor)
            assert (tensor == 2).all()


def test_sharded_tensors_on_the_cpu():
    from torch.distributed._shard import sharded_tensor, sharding_spec

    @on_ranks(RANKS)
    def _(rank):
        # Rank 2 has no shard.
        spec = sharding_spec.ChunkShardingSpec(0, ["rank:0/cpu", "rank:1/cpu"])
        sharded_tensor.full(spec, (4, 2), rank + 1.0).gather(0, whole := None if rank else torch.zeros(4, 2))
        assert rank or whole[:, 0].tolist() == [1, 1, 2, 2]


def test_tensors_that_share_memory():
    @on_ranks(2)
    def _(rank):
        for own in (rank, 1 - rank):
            whole = torch.zeros(2, 4)
            dist.all_gather_into_tensor(whole.view(-1), whole[own].fill_(rank + 1))
            assert whole.tolist() == [[1] * 4, [2] * 4]
            outs = list(torch.zeros(2, 4))
            dist.all_gather(outs, outs[own].fill_(rank + 1))
            assert torch.stack(outs).tolist() == [[1] * 4, [2] * 4]
            whole = torch.arange(4.0)
            dist.reduce_scatter_tensor(part := whole.view(2, 2)[own], whole)
            assert part.tolist() == [4 * rank, 4 * rank + 2]
        dist.all_to_all_single(both := torch.tensor([rank, 10 + rank]), both)
        assert both.tolist() == [10 * rank, 10 * rank + 1]
        dist.all_gather([one := torch.zeros(1)] * 2, torch.tensor([rank + 1.0]))
        assert one.item() == 2
        dist.all_gather_into_tensor(out := torch.empty(4), torch.tensor(rank + 1.0).expand(2))
        assert out.tolist() == [1, 1, 2, 2]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_collectives():
    shapes = [
        (2, torch.float32),
        (1, torch.int64),
        (0, torch.float32),
        (90_000, torch.float32),
        (3, torch.float32),
    ]

    @on_ranks(RANKS)
    def _(rank):
        def of(r, times=1):
            return [values(r, rows * times, dtype) for rows, dtype in shapes]

        def by_tensor(times=1):
            return zip(*(of(r, times) for r in range(RANKS)), strict=True)

        for device in (None, torch.device("cpu")):
            with dist._coalescing_manager(device=device, async_ops=True) as manager:
                for tensor in (tensors := of(rank)):
                    dist.all_reduce(tensor)
            manager.works[0].get_future().wait()
            assert_equal(tensors, [sum(inputs) for inputs in by_tensor()])
        with dist._coalescing_manager():
            for out, tensor in zip(outs := of(9, RANKS), of(rank), strict=True):
                dist.all_gather_into_tensor(out, tensor)
        assert_equal(outs, [torch.cat(inputs) for inputs in by_tensor()])
        with dist._coalescing_manager():
            for out, tensor in zip(outs := of(9), of(rank, RANKS), strict=True):
                dist.reduce_scatter_tensor(out, tensor)
        assert_equal(outs, [sum(inputs).tensor_split(RANKS)[rank] for inputs in by_tensor(RANKS)])
        dist.all_gather_coalesced(lists := [of(9)[2:] for _ in range(RANKS)], of(rank)[2:])
        assert_equal(lists, [of(r)[2:] for r in range(RANKS)])


def test_functional_collectives():
    @on_ranks(RANKS)
    def _(rank):
        group, own = dist.group.WORLD, values(rank, RANKS)
        inputs = [values(r, RANKS) for r in range(RANKS)]
        assert_equal(functional.all_reduce(own, "avg", group) + 0, sum(inputs) / RANKS)
        assert_equal(functional.all_gather_tensor(own, 1, group) + 0, torch.cat(inputs, 1))
        assert_equal(functional.reduce_scatter_tensor(own, "sum", 0, group)[0] + 0, sum(inputs)[rank])
        assert_equal(functional.broadcast(own, 1, group) + 0, inputs[1])
        assert_equal(functional.all_to_all_single(own, None, None, group) + 0, torch.stack(inputs)[:, rank])
        assert_equal(functional.all_reduce_coalesced([own, own], "sum", group)[1] + 0, sum(inputs))
        assert_equal(functional.all_reduce(own * 1j, "sum", group) + 0, sum(inputs) * 1j)


def test_objects():
    @on_ranks(RANKS)
    def _(rank):
        everyone = [{"text": "x" * 1000 * r} for r in range(RANKS)]
        dist.all_gather_object(outs := [None] * RANKS, everyone[rank])
        assert outs == everyone
        dist.gather_object(everyone[rank], outs := [None] * RANKS if rank == 1 else None, 1)
        assert outs == (everyone if rank == 1 else None)
        dist.scatter_object_list(outs := [None], everyone if rank == 2 else None, 2)
        assert outs == [everyone[rank]]
        dist.broadcast_object_list(outs := [everyone[rank]], 2)
        assert outs == [everyone[2]]
        if rank == 1:
            dist.send_object_list(everyone, 0)
        elif rank == 0:
            assert dist.recv_object_list(outs := [None] * RANKS, 1) == 1
            assert outs == everyone


def test_messages_match_by_tag_and_complete_by_polling():
    @on_ranks(2)
    def _(rank):
        tensors = {tag: torch.full((tag * 100_000,), tag * (1 - rank)) for tag in (1, 2)}
        if rank == 0:
            works = [dist.isend(tensors[tag], 1, tag=tag) for tag in (1, 2)]
        else:
            works = [dist.irecv(tensors[tag], 0, tag=tag) for tag in (2, 1)]
        while not all(work.is_completed() for work in works):
            pass
        assert [tensor.unique().item() for tensor in tensors.values()] == [1, 2]

        if rank == 0:
            assert dist.recv(tensors[1], tag=7) == 1
        else:
            dist.send(tensors[1], 0, tag=7)

        incoming = torch.empty(1 << 20)
        batch = [dist.P2POp(dist.isend, torch.full((1 << 20,), rank + 1.0), 1 - rank)]
        batch.append(dist.P2POp(dist.irecv, incoming, 1 - rank))
        futures = [work.get_future() for work in dist.batch_isend_irecv(batch)]
        assert torch.futures.wait_all(futures)[1][0].unique().item() == 2 - rank


def total(group):
    dist.all_reduce(tensor := torch.tensor(10 ** dist.get_rank()), group=group)
    return tensor.item()


@pytest.mark.skipif(torch.__version__ < "2.16", reason="older versions split only an accelerator's groups")
def test_split_groups():
    @on_ranks(4, device_id=torch.device("cpu", 0))
    def _(rank):
        for group in (dist.split_group(split_ranks=[[3, 0, 1]]), dist.new_group([0, 1, 3])):
            assert group == dist.GroupMember.NON_GROUP_MEMBER if rank == 2 else total(group) == 1011


def test_groups():
    @on_ranks(4)
    def _(rank):
        assert total(dist.new_group(backend="gloo")) == 1111
        pairs, _ = dist.new_subgroups(2)
        assert total(pairs) == (11 if rank < 2 else 1100)
        alone, _ = dist.new_subgroups(1)
        assert total(alone) == 10**rank
        # Older versions name this group by how many its members already have, so they must have equally many.
        if rank != 2:
            assert total(dist.new_group([0, 1, 3], use_local_synchronization=True)) == 1011
        dist.destroy_process_group(pairs)
        assert total(None) == 1111


def test_sparse_tensors():
    def sparse(rank):
        indices = torch.tensor([[0, 4, 4, 2]])[:, : 2 * rank]
        return torch.sparse_coo_tensor(indices, values(rank, 2 * rank), (5, 3), check_invariants=True)

    @on_ranks(RANKS)
    def _(rank):
        total = sum(sparse(r).to_dense() for r in range(RANKS))
        work = dist.all_reduce(tensor := sparse(rank), async_op=True)
        assert_equal(work.get_future().wait()[0].to_dense(), total)
        assert_equal(tensor.to_dense(), total)
        dist.all_reduce(tensor := sparse(rank), ReduceOp.AVG)
        assert_equal(tensor.to_dense(), total / RANKS)
        for different in (torch.ones(rank + 1), torch.ones(2, dtype=torch.int32 if rank else torch.float32)):
            with pytest.raises(dist.DistBackendError, match="has another shape, dtype"):
                dist.all_reduce(different.to_sparse())


def test_polling_and_futures_race_with_the_completion_worker():
    @on_ranks(2)
    def _(rank):
        for number in range(1000):
            # Only the work refers to the input, so dropping it takes the GIL.
            work = dist.all_gather_into_tensor(
                out := torch.empty(3, 2).t(), torch.ones(1, 3) * rank, async_op=True
            )
            for _ in range(number % 100):
                work.is_completed()
            work.get_future().wait()
            assert out.tolist() == [[0] * 3, [1] * 3]


def test_large_tensors_with_gaps_are_used_where_they_lie():
    rows = RANKS * 200

    @on_ranks(RANKS)
    def _(rank):
        def columns(tensor):
            """A view of a wider matrix, whose other columns must stay as they are."""
            wide = torch.full((tensor.size(0), tensor.size(1) + 5), -7.0)
            return wide[:, 2:-3].copy_(tensor)

        def check(view, expected):
            same(view, expected)
            assert int((view._base == -7).sum()) == 5 * view.size(0)

        inputs = [values(r, rows, columns=300) for r in range(RANKS)]
        own = inputs[rank]
        # Ranks need not agree on which of their tensors have gaps.
        summed = columns(own)
        dist.all_reduce(summed if rank > 0 else own.clone())
        check(summed, sum(inputs) if rank > 0 else own)

        with torch.profiler.profile() as profile:
            copied, whole, swapped = columns(own), columns(torch.cat(inputs) * 0), columns(own * 0)
            source, part = columns(own), columns(own[:200] * 0)
            with torch.profiler.record_function("calls"):
                dist.broadcast(copied, 1)
                dist.all_gather_into_tensor(whole, source)
                dist.all_to_all_single(swapped, source)
                dist.reduce_scatter_tensor(part, source)
        start = next(event.time_range.start for event in profile.events() if event.name == "calls")
        assert "aten::copy_" not in [
            event.name for event in profile.events() if event.time_range.start > start
        ]
        check(copied, inputs[1])
        check(whole, torch.cat(inputs))
        check(swapped, torch.cat([one.chunk(RANKS)[rank] for one in inputs]))
        check(part, sum(inputs).chunk(RANKS)[rank])

        # The output lies between the tensors of a list.
        wide = torch.full((200 * (RANKS + 1), 305), -7.0)
        parts = [wide[200 * at :].view(-1)[: 200 * 300].view(200, 300) for at in (0, 2, 3)]
        for one, rows_of_rank in zip(parts, own.chunk(RANKS), strict=True):
            one.copy_(rows_of_rank)
        dist.reduce_scatter(wide[200:400, 2:-3], parts)
        same(wide[200:400, 2:-3], sum(inputs).chunk(RANKS)[rank])

        # The input lies within the output.
        whole = columns(torch.cat([own] * RANKS))
        dist.all_gather_into_tensor(whole, whole.chunk(RANKS)[rank])
        check(whole, torch.cat(inputs))
