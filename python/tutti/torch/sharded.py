"""ShardedTensor.gather goes through a GPU for any backend but Gloo that takes CUDA tensors, GPU or none."""

import functools
from typing import Any

import _tutti_torch
import torch
import torch.distributed as dist


def install() -> None:
    try:
        from torch.distributed._shard.sharded_tensor import ShardedTensor

        original = ShardedTensor._get_preferred_device
    except (ImportError, AttributeError):
        return

    @functools.wraps(original)
    def preferred_device(tensor: Any) -> Any:
        if dist.get_backend(tensor._process_group) not in _tutti_torch.names:
            return original(tensor)
        shards = tensor.local_shards()
        if shards:
            return shards[0].tensor.device
        on_cpu = all(shard.placement.device().type == "cpu" for shard in tensor.metadata().shards_metadata)
        return torch.device("cpu") if on_cpu else original(tensor)

    ShardedTensor._get_preferred_device = preferred_device
