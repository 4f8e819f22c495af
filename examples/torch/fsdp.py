"""Trains with FSDP2 under Gloo and under tutti, and checks the losses against a single process.

torchrun --nproc-per-node 2 fsdp.py
"""

import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from training import compare_backends


def parallelize(model: nn.Module, group: dist.ProcessGroup) -> nn.Module:
    mesh = DeviceMesh.from_group(group, "cpu")
    for block in model.children():
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh)


dist.init_process_group("tutti")
compare_backends("FSDP2", parallelize)
dist.destroy_process_group()
