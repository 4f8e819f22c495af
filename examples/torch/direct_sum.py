"""A compiled layer whose columns the ranks share, summed by tutti's operator.

torchrun --nproc-per-node 2 direct_sum.py
"""

import torch
import torch.distributed as dist

dist.init_process_group("tutti")
group = dist.group.WORLD


def layer(inputs: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    hidden = inputs @ weights
    torch.ops.tutti.all_reduce_.default(hidden, group.group_name)
    return hidden.relu()


torch.manual_seed(0)
inputs, weights = torch.randn(1, 8 * group.size()), torch.randn(8 * group.size(), 4)
own = slice(8 * group.rank(), 8 * group.rank() + 8)
compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
torch.testing.assert_close(compiled(inputs[:, own], weights[own]), (inputs @ weights).relu())
print(f"rank {group.rank()} has the output of a single process")
