"""torch.ops.tutti.all_reduce_, the sum for serving frameworks."""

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
