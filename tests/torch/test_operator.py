"""torch.ops.tutti.all_reduce_, the sum for serving frameworks."""

import time

import pytest
import torch
import torch.distributed as dist
from jobs import assert_equal, full_only, on_ranks


def test_it_sums_in_the_named_group_in_order_with_other_calls():
    @on_ranks(3)
    def _(rank):
        pair = dist.new_group([0, 1])
        matrix = torch.ones(2, 3, dtype=torch.bfloat16)
        earlier = dist.all_reduce(large := torch.ones(1 << 20), async_op=True)
        torch.ops.tutti.all_reduce_(matrix[:, 1], dist.group.WORLD.group_name)
        assert matrix.tolist() == [[1, 3, 1]] * 2
        earlier.wait()
        assert_equal(large, torch.full_like(large, 3))
        if rank < 2:
            torch.ops.tutti.all_reduce_(matrix, pair.group_name)
            assert matrix.tolist() == [[2, 6, 2]] * 2
        with pytest.raises(RuntimeError, match="absent"):
            torch.ops.tutti.all_reduce_(matrix, "absent")


def test_it_meets_all_reduce_waits_for_callbacks_and_reports_a_mismatch():
    @on_ranks(2)
    def _(rank):
        name = dist.group.WORLD.group_name
        for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.int64):
            values = torch.full((3,), 1.5).to(dtype)
            expected = values * 2
            dist.all_reduce(values) if rank else torch.ops.tutti.all_reduce_(values, name)
            assert_equal(values, expected)

        first, second = torch.ones(2), torch.ones(3)

        def later(_):
            time.sleep(0.05 * rank)
            dist.all_reduce(first)

        future = dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future().then(later)
        torch.ops.tutti.all_reduce_(second, name)
        future.wait()
        assert (first.tolist(), second.tolist()) == ([2] * 2, [2] * 3)
        with pytest.raises(dist.DistBackendError, match="2 x float32"):
            torch.ops.tutti.all_reduce_(torch.ones(1 + rank), name)


@pytest.mark.parametrize("compiler", ["aot_eager", pytest.param("inductor", marks=full_only)])
def test_torch_compile_traces_it_without_a_break(compiler):
    @on_ranks(2)
    def _(rank):
        group_name = dist.group.WORLD.group_name

        @torch.compile(backend=compiler, fullgraph=True)
        def layer(inputs):
            partial = inputs * 2
            before = partial + 1
            torch.ops.tutti.all_reduce_(partial, group_name)
            return before, partial.relu()

        for length in (3, 5):
            before, after = layer(torch.full((length,), rank + 1.0))
            assert (before.tolist(), after.tolist()) == ([2 * rank + 3] * length, [6] * length)
