"""Makes the backend of one process group."""

import ctypes
import os
import threading
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from tutti import PREFIX
from tutti.torch import launchers, mixed, older, sharded, shim, shrinking, signals

_Backend = torch._C._distributed_c10d.Backend
_lock = threading.Lock()
_loaded = threading.Event()


def _load() -> None:
    with _lock:
        if _loaded.is_set():
            return
        try:
            path = shim.find() or shim.build_once()
            # A shim in the cache has no path to the library, but finds one that is loaded.
            ctypes.CDLL(str(shim.library(PREFIX)))
            ctypes.CDLL(str(path))
        except (shim.BuildError, OSError) as error:
            raise dist.DistBackendError(f"tutti: {error}") from None
        signals.define_operator()
        older.install()
        sharded.install()
        shrinking.install()
        # With device_id=, new_group calls this on ranks outside the group, which tutti does not need.
        if not hasattr(_Backend, "perform_nocolor_split"):
            _Backend.perform_nocolor_split = lambda self, device: None
        _loaded.set()


def _settings(store: Any, options: object) -> str:
    lines = [launchers.key_setting(store)]
    interfaces = os.environ.get("GLOO_SOCKET_IFNAME")
    if interfaces and not os.environ.get("TUTTI_INTERFACE"):
        lines.append(f"interface='{interfaces}'")
    if isinstance(options, str):
        lines.append(options)
    elif not (options is None or isinstance(options, _Backend.Options)):
        raise dist.DistBackendError(
            f"tutti: pg_options takes settings such as 'allreduce=ring', not a {type(options).__name__}"
        )
    return "\n".join(lines)


def join(
    store: Any,
    rank: int,
    size: int,
    timeout: timedelta,
    options: object = None,
    *,
    name: str | None = None,
    global_ranks: Sequence[int] = (),
    reconfigurable: bool = False,
    replaces: Any = None,
) -> Any:
    settings = _settings(store, options)
    _load()
    signals.watch()
    holder = dist.ProcessGroup(store, rank, size)
    milliseconds = -(-timeout // timedelta(milliseconds=1))
    replaced = None if replaces is None else replaces.boxed()
    torch.ops.tutti.join(holder.boxed(), milliseconds, settings, name, global_ranks, reconfigurable, replaced)
    return holder._get_backend(torch.device("cpu"))


def create(group: Any, options: object) -> Any:
    """`group` is PyTorch's description of it, and `options` the caller's pg_options."""
    return join(
        group.store,
        group.group_rank,
        group.group_size,
        group.timeout,
        mixed.withheld_settings() or options,
        name=group.group_id,
        global_ranks=group.global_ranks_in_group,
        reconfigurable=getattr(group, "enable_reconfigure", False),
    )


def make_group(store: Any, rank: int, size: int, timeout: timedelta, settings: str, replaces: Any) -> Any:
    backend = join(store, rank, size, timeout, settings, replaces=replaces)
    group = dist.ProcessGroup(store, rank, size)
    custom = dist.ProcessGroup.BackendType.CUSTOM
    for device in ("cpu", "cuda"):
        group._register_backend(torch.device(device), custom, backend)
    group._set_default_backend(custom)
    return group


def prepare_exit() -> None:
    if _loaded.is_set():
        signals.stop_watching()
        torch.ops.tutti.prepare_exit()
