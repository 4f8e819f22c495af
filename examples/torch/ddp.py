"""Trains with DDP under Gloo and under tutti, and checks the losses against a single process.

torchrun --nproc-per-node 2 ddp.py
"""

import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from training import compare_backends


def parallelize(model: nn.Module, group: dist.ProcessGroup) -> nn.Module:
    return DistributedDataParallel(model, process_group=group)


dist.init_process_group("tutti")
compare_backends("DDP", parallelize)
dist.destroy_process_group()
