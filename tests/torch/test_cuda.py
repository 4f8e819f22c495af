"""CUDA tensors. Ranks share the GPUs that there are, and most tests also run on the simulated driver."""

import functools
import importlib.util
import itertools
import time
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
import tutti
from gpus import delay, on_gpus
from jobs import meet
from test_operations import DTYPES, LAYOUTS, RANKS, check_operations, check_operators, same, values
from torch import Tensor, nn

LARGE = 1 << 18


def full(value: float, device: torch.device | str, count: int = LARGE) -> Tensor:
    return torch.full((count,), float(value)).to(device)


def holds(tensor: Tensor) -> list[float]:
    return tensor.cpu().unique().tolist()


def fill_late(tensor: Tensor, value: float) -> torch.Event:
    """The event passes once the current stream has done it."""
    source = torch.full(tensor.shape, float(value)).to(tensor.device)
    # Loading the kernel of a copy can wait for the device.
    tensor.copy_(torch.zeros(tensor.shape).to(tensor.device))
    delay(0.5)
    tensor.copy_(source)
    (filled := torch.Event(tensor.device)).record(torch.accelerator.current_stream(tensor.device.index))
    return filled


def check_every_operation(rank: int, device: torch.device) -> None:
    def lay(layout: str, tensor: Tensor) -> Tensor:
        laid = LAYOUTS[layout](tensor)
        return torch.empty_strided(laid.shape, laid.stride(), dtype=laid.dtype, device=device).copy_(laid)

    cases = [
        (dtype, "plain", 3) for dtype in (torch.bfloat16, torch.float8_e5m2, torch.complex64, torch.bool)
    ]
    cases += [*itertools.product([torch.float32], LAYOUTS, [0, 3]), (torch.int32, "plain", 40_000)]
    for (dtype, layout, columns), async_op in itertools.product(cases, [False, True]):
        make = functools.partial(values, dtype=dtype, columns=columns)
        check_operations(rank, make, functools.partial(lay, layout), async_op)


@on_gpus(RANKS)
def test_every_operation(rank: int, device: torch.device) -> None:
    check_every_operation(rank, device)


@on_gpus(RANKS, pg_options="transport=tcp")
def test_every_operation_over_tcp(rank: int, device: torch.device) -> None:
    check_every_operation(rank, device)


@on_gpus(RANKS)
def test_every_operation_with_a_rank_on_the_cpu(rank: int, device: torch.device) -> None:
    check_every_operation(rank, torch.device("cpu") if rank == 1 else device)


@on_gpus(RANKS)
def test_every_operator_on_every_dtype(rank: int, device: torch.device) -> None:
    check_operators(rank, device)


@on_gpus(2)
def test_coalesced_tensors_of_every_dtype(rank: int, device: torch.device) -> None:
    with dist._coalescing_manager(device=device, async_ops=True) as manager:
        for tensor in (tensors := [values(rank, dtype=dtype).to(device) for dtype in DTYPES]):
            dist.all_reduce(tensor)
    manager.works[0].get_future().wait()
    for tensor in tensors:
        same(tensor, (values(0) + values(1)).to(tensor.dtype))


@on_gpus(2)
def test_a_call_follows_its_stream_and_any_stream_sees_the_result(rank: int, device: torch.device) -> None:
    streams = [torch.accelerator.current_stream(device.index), torch.Stream(device)]
    for stream, step in itertools.product(streams, [1, 2]):
        tensor = full(0, device, 64)[::step]
        with stream:
            fill_late(tensor, rank + 1)
            work = dist.all_reduce(tensor, async_op=True)
        work.wait()
        with torch.Stream(device):
            assert holds(tensor) == [3]


@on_gpus(2)
def test_an_asynchronous_call_does_not_hold_its_stream(rank: int, device: torch.device) -> None:
    if rank == 1:
        meet("the stream has gone on")
    work = dist.all_reduce(tensor := full(rank + 1, device), async_op=True)
    if rank == 0:
        assert holds(full(5, device)) == [5] and not work.is_completed()
        meet("the stream has gone on")
    while not work.is_completed():
        time.sleep(0.001)
    assert holds(tensor) == [3]


@on_gpus(2)
def test_a_call_keeps_its_tensors_from_the_allocator(rank: int, device: torch.device) -> None:
    if rank == 1:
        meet("dropped")
    outputs = [full(0, device, 2 * LARGE), full(0, device, 64)[::2]]
    inputs = [full(rank + 1, device), full(rank + 1, device, 32)[::2]]
    works = [dist.all_gather_into_tensor(output, inputs.pop(0), async_op=True) for output in outputs]
    others = [full(9, device, count) for count in (LARGE, 16, 32) * 4]
    if rank == 0:
        meet("dropped")
    for work in works:
        work.wait()
    assert [holds(tensor) for tensor in outputs + others] == [[1, 2]] * 2 + [[9]] * len(others)


@on_gpus(2)
def test_a_future_orders_the_streams_of_its_callbacks(rank: int, device: torch.device) -> None:
    def overwrite(future: torch.futures.Future) -> Tensor:
        (tensor,) = future.value()
        assert holds(tensor) == [3]
        fill_late(tensor, 7)
        return tensor

    for coalesced in (False, True):
        tensor = full(rank + 1, device)
        if coalesced:
            dist.group.WORLD._start_coalescing(device)
        work = dist.all_reduce(tensor, async_op=True)
        if coalesced:
            work = dist.group.WORLD._end_coalescing(device)
        assert holds(work.get_future().then(overwrite).wait()) == [7]


@on_gpus(2)
def test_a_call_that_is_held_back_keeps_its_place_in_the_stream(rank: int, device: torch.device) -> None:
    first, second = full(rank + 1, device), full(0, device)
    stream = torch.Stream(device)
    works = []

    def issue(_: Tensor) -> None:
        if rank == 1:
            meet("held")
        with stream:
            # During a backward pass, this future holds the next call back.
            dist.all_reduce(first, async_op=True).get_future()
            fill_late(second, rank + 1)
            works.append(dist.all_reduce(second, async_op=True))
            if rank == 0:
                delay(5)
                (later := torch.Event(device)).record(stream)
                meet("held")
                works[0].wait()
                assert not later.query()

    (leaf := torch.ones((), requires_grad=True)).register_hook(issue)
    leaf.backward()
    works[0].wait()
    assert holds(first) == holds(second) == [3]


@on_gpus(2)
def test_a_barrier_on_a_named_gpu_follows_its_stream(rank: int, device: torch.device) -> None:
    filled = fill_late(full(0, device), 1)
    dist.barrier(device_ids=[device.index])
    assert filled.query()


@on_gpus(2)
def test_tensors_on_two_devices_are_refused(rank: int, device: torch.device) -> None:
    others = ["cpu", *(f"cuda:{i}" for i in range(torch.accelerator.device_count()) if i != device.index)]
    for other in others[:2]:
        with pytest.raises(dist.DistBackendError, match=f"on one device, not on {other} and {device}"):
            dist.all_gather_into_tensor(full(0, other, 2), full(1, device, 1))
    dist.all_reduce(tensor := full(1, device))
    assert holds(tensor) == [2]


@on_gpus(3, bound=True)
def test_groups_that_are_split_and_shrunk(rank: int, device: torch.device) -> None:
    def check(group: dist.ProcessGroup | None, total: int) -> None:
        for where in (device, "cpu"):
            dist.all_reduce(tensor := full(10**rank, where), group=group)
            assert holds(tensor) == [total]
        dist.barrier(group)

    check(dist.split_group(split_ranks=[[0, 2], [1]]), 10 if rank == 1 else 101)
    dist.barrier()
    if rank != 2:
        dist.shrink_group([2])
        check(None, 11)


@on_gpus(2)
def test_a_mismatch_reaches_a_future(rank: int, device: torch.device) -> None:
    with pytest.raises(RuntimeError, match=r"4 x float32.*8 x float32|8 x float32.*4 x float32"):
        dist.all_reduce(full(1, device, 4 << rank), async_op=True).get_future().wait()
    assert holds(full(1, device)) == [1]


@on_gpus(2, computes=True)
def test_memory_that_is_freed_and_allocated_again(rank: int, device: torch.device) -> None:
    for number in range(4):
        dist.all_reduce(tensor := full(rank + number, device, 1 << 24))
        assert holds(tensor) == [2 * number + 1]
        del tensor
        torch.cuda.empty_cache()


@on_gpus(2, computes=True, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
def test_memory_that_peers_cannot_map(rank: int, device: torch.device) -> None:
    dist.all_reduce(tensor := full(rank + 1, device, 1 << 24))
    assert holds(tensor) == [3]


@on_gpus(2, computes=True)
def test_sparse_tensors(rank: int, device: torch.device) -> None:
    work = dist.all_reduce(tensor := values(rank).to(device).to_sparse(), async_op=True)
    same(work.get_future().wait()[0].to_dense(), values(0) + values(1))
    same(tensor.to_dense(), values(0) + values(1))


@on_gpus(2, computes=True)
def test_ddp_and_fsdp2(rank: int, device: torch.device) -> None:
    from test_training import WIDTH, check_data_parallel, layers
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cuda", (2,))
    assert mesh.get_group()._get_backend(device).name() == "tutti"
    for wrap in (
        functools.partial(nn.parallel.DistributedDataParallel, bucket_cap_mb=0.001),
        functools.partial(fully_shard, mesh=mesh),
    ):
        check_data_parallel(wrap, layers().to(device), torch.randn(8, WIDTH).to(device))


def check_beside_nccl(device: torch.device) -> None:
    for where, name in ((device, "nccl"), (torch.device("cpu"), "tutti")):
        assert name in dist.group.WORLD._get_backend(where).name()
        dist.all_reduce(tensor := full(1, where))
        assert holds(tensor) == [dist.get_world_size()]


@on_gpus(1, computes=True, backend="cpu:tutti,cuda:nccl")
def test_beside_nccl_on_one_gpu(rank: int, device: torch.device) -> None:
    check_beside_nccl(device)


@on_gpus(2, computes=True, backend="cpu:tutti,cuda:nccl")
def test_beside_nccl_on_two_gpus(rank: int, device: torch.device) -> None:
    check_beside_nccl(device)


@pytest.mark.skipif(not importlib.util.find_spec("numpy"), reason="this host has no NumPy")
@on_gpus(2)
def test_import_tutti_takes_a_gpus_arrays_through_dlpack(rank, device):
    class Exported:
        """PyTorch's own `__dlpack__` needs streams that the simulated driver lacks."""

        def __init__(self, tensor):
            self.tensor, self.__dlpack_device__ = tensor, lambda: (2, 0)

        def __dlpack__(self, stream, max_version):
            assert stream == 1
            return torch.utils.dlpack.to_dlpack(self.tensor)

    store = dist.distributed_c10d._get_default_store()
    hooks = SimpleNamespace(set=store.set, get=lambda key: store.get(key) if store.check([key]) else None)
    with tutti.join_store(hooks, rank, 2) as world:
        tensor = full(rank + 1, device)
        world.allreduce(Exported(tensor))
        world.nonblocking().allreduce(Exported(tensor)).wait()
        assert holds(tensor) == [6]
        with pytest.raises(tutti.ArgumentError, match="must be contiguous"):
            world.allreduce(Exported(tensor[::2]))
        with pytest.raises(tutti.ArgumentError, match="on one device"):
            world.allreduce(Exported(tensor), out=full(0, "cpu"))
