"""PyTorch's forms of parallelism, and its tools, on tutti."""

import copy
import inspect
import random
import time

import pytest
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from jobs import assert_equal, full_only, on_ranks
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

WIDTH = 32


def layers(count=4):
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(count)))


def gradients(model):
    whole = [p.grad.full_tensor() if hasattr(p.grad, "full_tensor") else p.grad for p in model.parameters()]
    return [gradient.to_dense() for gradient in whole]


def check_data_parallel(wrap, model=None, batch=None, scale=1, **tolerance):
    """Gradients equal those of one process that has the whole batch."""
    model = model or layers()
    batch = torch.randn(8, WIDTH) if batch is None else batch
    alone = copy.deepcopy(model)
    (alone(batch).square().mean() * scale).backward()
    parallel = wrap(model)
    # DDP rebuilds its buckets after the first step.
    for _ in range(3):
        parallel.zero_grad()
        parallel(batch.chunk(dist.get_world_size())[dist.get_rank()]).square().mean().backward()
        torch.testing.assert_close(gradients(parallel), gradients(alone), **tolerance)
    return parallel


def is_shared(tensor):
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps if "tutti-heap" in line]
    return any(int(start, 16) <= tensor.data_ptr() < int(end, 16) for start, end in ranges)


@pytest.mark.parametrize("shared", [False, True])
def test_ddp_buckets(shared):
    @on_ranks(2, env={"DDP_DISABLE_COMM_MEM": "0"} if shared else {})
    def _(rank):
        model = check_data_parallel(lambda m: DistributedDataParallel(m, gradient_as_bucket_view=True))
        assert {is_shared(p.grad) for p in model.parameters()} == {shared}


def test_ddp_with_sparse_gradients():
    @on_ranks(2)
    def _(rank):
        model = nn.Sequential(nn.Embedding(20, WIDTH, sparse=True), layers(1))
        check_data_parallel(DistributedDataParallel, model, torch.randint(20, (8, 3)))
        assert model[0].weight.grad.is_sparse


@pytest.mark.parametrize("hook", [default_hooks.allreduce_hook, default_hooks.fp16_compress_hook])
def test_ddp_hooks(hook):
    def wrap(model):
        model = DistributedDataParallel(model, bucket_cap_mb=0.001)
        model.register_comm_hook(None, hook)
        return model

    @on_ranks(2)
    def _(rank):
        check_data_parallel(wrap, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("uneven", [False, True])
def test_power_sgd_over_many_buckets_keeps_its_order(uneven):
    def train(hook, rank):
        torch.manual_seed(0)
        model = DistributedDataParallel(layers(8), bucket_cap_mb=0.001)
        model.register_comm_hook(powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2), hook)
        torch.manual_seed(rank)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        # A rank that has joined calls the hook outside any backward pass.
        with model.join(enable=uneven):
            for _ in range(4 + 4 * rank if uneven else 12):
                optimizer.zero_grad()
                model(torch.randn(4, WIDTH)).square().mean().backward()
                optimizer.step()
        return list(model.parameters())

    def one_at_a_time(state, bucket):
        (future := powerSGD_hook.powerSGD_hook(state, bucket)).wait()
        return future

    def jittered(state, bucket):
        time.sleep(random.SystemRandom().choice([0, 0, 0.002]))
        return powerSGD_hook.powerSGD_hook(state, bucket)

    @on_ranks(3)
    def _(rank):
        assert_equal(train(jittered, rank), train(one_at_a_time, rank))


@pytest.mark.parametrize("way", ["plain", "hybrid", "shared", "divided"])
def test_fsdp2(way):
    def wrap(model):
        shape, names = ((2, 2), ("copies", "shards")) if way == "hybrid" else ((4,), None)
        mesh = init_device_mesh("cpu", shape, mesh_dim_names=names)
        for module in [*model, model]:
            fully_shard(module, mesh=mesh)
            module.set_allocate_memory_from_process_group_for_comm(way == "shared")
            if way == "divided":
                module.set_gradient_divide_factor(2)
        return model

    @on_ranks(4)
    def _(rank):
        model = check_data_parallel(wrap, scale=2 if way == "divided" else 1)
        assert is_shared(model[0].weight.grad.to_local()) == (way == "shared")


def test_tensor_parallelism():
    @on_ranks(2)
    def _(rank):
        model, batch = layers(2), torch.randn(4, WIDTH)
        alone = copy.deepcopy(model)
        parallelize_module(
            model, init_device_mesh("cpu", (2,)), {"0": ColwiseParallel(), "1": RowwiseParallel()}
        )
        for either in (model, alone):
            either(batch).square().mean().backward()
        torch.testing.assert_close(gradients(model), gradients(alone))


def test_pipeline_parallelism():
    @on_ranks(3)
    def _(rank):
        model, batch, target = layers(3), torch.randn(8, WIDTH), torch.randn(8, WIDTH)
        alone = copy.deepcopy(model)
        nn.functional.mse_loss(alone(batch), target).backward()
        stage = PipelineStage(model[rank], rank, 3, torch.device("cpu"))
        schedule = Schedule1F1B(stage, 4, loss_fn=nn.functional.mse_loss)
        schedule.step(*([batch] if rank == 0 else []), target=target if rank == 2 else None)
        torch.testing.assert_close(gradients(model[rank]), gradients(alone[rank]))


def test_data_loader_workers():
    @on_ranks(2)
    def _(rank):
        for _ in range(2):
            for batch in torch.utils.data.DataLoader(
                range(8), 2, num_workers=2, multiprocessing_context="fork"
            ):
                work = dist.all_reduce(total := batch.clone(), async_op=True)
                assert_equal(work.get_future().wait(), [2 * batch])
        assert total.tolist() == [12, 14]


def test_deterministic_algorithms():
    @on_ranks(4, pg_options="transport=tcp")
    def _(rank):
        torch.use_deterministic_algorithms(True)
        inputs = torch.randn(4, 300_000)
        for count in (5, 300_000):
            dist.all_reduce(tensor := inputs[rank, :count].clone())
            assert_equal(tensor, (inputs[0] + inputs[1] + inputs[2] + inputs[3])[:count])


def test_settings_for_a_group_and_for_a_call(capfd):
    @on_ranks(2, pg_options="allreduce=ring log_level=info")
    def _(rank):
        dist.all_reduce(torch.ones(10))
        if "config" in inspect.signature(dist.all_reduce).parameters:
            with pytest.raises(dist.DistBackendError, match="allreduce=absent"):
                dist.all_reduce(torch.ones(10), config={"allreduce": "absent"})

    assert "runs ring" in capfd.readouterr().err


def test_debug_level_detail():
    @on_ranks(2, env={"TORCH_DISTRIBUTED_DEBUG": "DETAIL"})
    def _(rank):
        check_data_parallel(DistributedDataParallel)
        with pytest.raises(RuntimeError, match="Detected mismatch between collectives"):
            dist.all_reduce(torch.ones(rank + 1))


def test_profiler():
    @on_ranks(2)
    def _(rank):
        with torch.profiler.profile(record_shapes=True) as profile:
            dist.all_reduce(torch.ones(5))
            dist.broadcast(torch.ones(7), 0, async_op=True).get_future().wait()
        events = {event.name: event for event in profile.events() if event.name.startswith("tutti:")}
        assert {name: event.input_shapes for name, event in events.items()} == {
            "tutti:all_reduce": [[5]],
            "tutti:broadcast": [[7]],
        }


def test_inference_mode_and_parameters():
    @on_ranks(2)
    def _(rank):
        with torch.inference_mode():
            made_inside = torch.ones(2, 3).t()
            dist.all_reduce(made_inside)
            dist.all_reduce(made_inside, async_op=True).get_future().wait()
        assert made_inside.unique().item() == 4
        parameter = nn.Parameter(torch.full((2, 3), float(rank)).t())
        dist.broadcast(parameter, 1, async_op=True).get_future().wait()
        assert parameter.unique().item() == 1 and parameter.is_leaf


@pytest.mark.parametrize("compiler", ["aot_eager", pytest.param("inductor", marks=full_only)])
def test_compile(compiler, tmp_path):
    def function(tensor):
        doubled = tensor * 2
        dist.all_reduce(doubled)
        return functional.all_gather_tensor(doubled + tensor, 0, dist.group.WORLD) + 1

    @on_ranks(
        2, timeout=300, env={"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    )
    def _(rank):
        compiled = torch.compile(function, backend=compiler, fullgraph=True)
        assert compiled(torch.tensor([rank + 1.0])).tolist() == [8, 9]
        check_data_parallel(lambda model: torch.compile(DistributedDataParallel(model), backend=compiler))
