"""TUTTI_REPLACE_GLOO: the CPU side of a script's Gloo and default groups goes to tutti."""

import functools
import inspect
import os
import sys
from typing import Any

import _tutti_torch
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from tutti.torch import deepspeed, gloo_class, mixed


def _is_on() -> bool:
    value = os.environ.get("TUTTI_REPLACE_GLOO", "")
    if not _tutti_torch.replaces_gloo():
        return False
    if value.strip(" \t\r\n'\"").lower() not in ("on", "true", "yes", "1"):
        raise dist.DistBackendError(f"tutti: TUTTI_REPLACE_GLOO cannot be {value!r}: expected true or false")
    return True


def substitute(backend: str) -> str:
    """What serves a group that was asked to use `backend`. An accelerator's tensors keep their backend."""
    if ":" in backend:
        if "cpu:gloo" in backend and (others := mixed.other_plug_ins(backend)):
            _say_once(
                f"Gloo keeps the groups that also use {others[0]}, since a group holds only one plug-in"
            )
            return backend
        return ",".join("cpu:tutti" if pair == "cpu:gloo" else pair for pair in backend.split(","))
    if backend not in ("gloo", "undefined"):
        return backend
    if not hasattr(torch, "accelerator") or not torch.accelerator.is_available():
        return "tutti"
    config = str(c10d.BackendConfig(backend))
    return serving if (serving := substitute(config)) != config else backend


@functools.cache
def _say_once(text: str) -> None:
    print(f"tutti: {text}", file=sys.stderr, flush=True)


def install() -> None:
    # Every version makes every group here, however its caller imported init_process_group.
    original = c10d._new_process_group_helper
    signature = inspect.signature(original)

    @functools.wraps(original)
    def make_group(*positional: Any, **named: Any) -> Any:
        call = signature.bind(*positional, **named)
        asked = call.arguments["backend"]
        serving = substitute(asked) if _is_on() else asked
        if serving == asked:
            return original(*positional, **named)
        call.arguments["backend"] = serving
        group, store = original(*call.args, **call.kwargs)
        if group in c10d._world.pg_map:
            # Scripts and frameworks branch on the name that they asked for. The backend's type must stay
            # CUSTOM, since PyTorch's C++ casts whatever has the type GLOO to Gloo's class.
            c10d._world.pg_map[group] = (asked, store)
            if group.rank() == 0 and not _world_has_announced():
                _say_once("serving this job's Gloo groups, since TUTTI_REPLACE_GLOO is set")
        return group, store

    c10d._new_process_group_helper = make_group
    gloo_class.install(_is_on)
    deepspeed.install()


def _world_has_announced() -> bool:
    """Otherwise, as beside a default group on NCCL, the first rank of each group does."""
    return bool(dist.is_initialized() and "cpu:tutti" in dist.get_backend_config())
