"""TUTTI_REPLACE_GLOO for DeepSpeed, whose inference would go around torch.distributed."""

import functools
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

_MODULE = "deepspeed.comm.torch"


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(module)


class _Finder:
    """DeepSpeed has no plug-ins, so this waits for the import of its module."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


def _adapt(module: Any) -> None:
    # Its shared memory would take a minute to compile, and never be used.
    module.build_shm_op = lambda: None
    original, plain_sum = module.TorchBackend.inference_all_reduce, module.ReduceOp.SUM

    @functools.wraps(original)
    def inference_all_reduce(self: Any, tensor: torch.Tensor, op: Any, group: Any = None) -> Any:
        members = dist.group.WORLD if group is None else group
        is_fit = op is plain_sum and tensor.is_cpu and isinstance(members, dist.ProcessGroup)
        if not (is_fit and hasattr(torch.ops.tutti, "all_reduce_")):
            return original(self, tensor, op, group)
        torch.ops.tutti.all_reduce_.default(tensor, members.group_name)
        return tensor

    module.TorchBackend.inference_all_reduce = inference_all_reduce


def install() -> None:
    if _MODULE in sys.modules:
        _adapt(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _Finder())
