"""Lets older versions of PyTorch do with tutti what they allow only for Gloo."""

import functools
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d


def install() -> None:
    original = c10d.monitored_barrier
    if "GLOO" not in original.__code__.co_names:
        return

    @functools.wraps(original)
    def monitored_barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> Any:
        if c10d._rank_not_in_group(group) or not _serves_cpu(dist.get_backend_config(group)):
            return original(group, timeout, wait_all_ranks)
        if isinstance(timeout, float):
            timeout = timedelta(seconds=timeout)
        limit = c10d.default_pg_timeout if timeout is None else timeout
        return (group or dist.group.WORLD).monitored_barrier(limit, wait_all_ranks=wait_all_ranks)

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier


def _serves_cpu(config: str) -> bool:
    return not {"cpu:tutti", "cpu:ccl"}.isdisjoint(config.split(","))
