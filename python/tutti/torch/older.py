"""Lets older versions of PyTorch do with tutti what they allow only for Gloo."""

import types
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


def install() -> None:
    public = c10d.monitored_barrier
    if not isinstance(public, types.FunctionType) or "GLOO" not in public.__code__.co_names:
        return
    original = types.FunctionType(public.__code__, public.__globals__)

    def serve(group: Any, timeout: Any, wait_all_ranks: bool) -> Any:
        if c10d._rank_not_in_group(group) or not _serves_cpu(dist.get_backend_config(group)):
            return original(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        limit = c10d.default_pg_timeout if timeout is None else timeout
        return (group or dist.group.WORLD).monitored_barrier(limit, wait_all_ranks=wait_all_ranks)

    def monitored_barrier(group: Any, timeout: Any, wait_all_ranks: bool, *, _serve: Any) -> Any:
        return _serve(group, timeout, wait_all_ranks)

    # In place, since the program may have imported the function by now.
    public.__code__, public.__kwdefaults__ = monitored_barrier.__code__, {"_serve": serve}


def _serves_cpu(config: str) -> bool:
    return not {"cpu:tutti", "cpu:ccl"}.isdisjoint(config.split(","))
