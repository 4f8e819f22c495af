"""dist.shrink_group keeps one device, and gives its backend the type GLOO or NCCL, which PyTorch casts to."""

import functools
from typing import Any

import torch
from torch.distributed import distributed_c10d as c10d


def install() -> None:
    original = getattr(c10d, "_create_shrunk_process_group", None)
    if original is None:
        return

    @functools.wraps(original)
    def create(backend: Any, *positional: Any, **named: Any) -> Any:
        group = original(backend, *positional, **named)
        if backend.name() == "tutti":
            custom = c10d.ProcessGroup.BackendType.CUSTOM
            for pair in c10d._world.pg_backend_config[group].split(","):
                device, _, name = pair.partition(":")
                if name in ("tutti", "ccl"):
                    group._register_backend(torch.device(device), custom, backend)
            group._set_default_backend(custom)
        return group

    c10d._create_shrunk_process_group = create
