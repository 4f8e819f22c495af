"""TUTTI_REPLACE_GLOO for libraries that construct ProcessGroupGloo themselves, as torchft and vLLM do."""

import functools
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

_Type = dist.ProcessGroup.BackendType


def _is_tutti(backend: object) -> bool:
    return isinstance(backend, torch._C._distributed_c10d.Backend) and backend.name() == "tutti"


def _make_backend(
    store: Any,
    rank: int,
    size: int,
    timeout: Any = dist.default_pg_timeout,
    enable_reconfigure: bool = False,
    options: Any = None,
) -> Any:
    """Takes the arguments of either of Gloo's constructors."""
    from tutti.torch import backend

    if not isinstance(timeout, timedelta):
        options = timeout
    if options is not None:
        timeout, enable_reconfigure = options._timeout, getattr(options, "enable_reconfigure", False)
    return backend.join(store, rank, size, timeout, reconfigurable=enable_reconfigure)


def install(is_on: Callable[[], bool]) -> None:
    if not hasattr(dist, "ProcessGroupGloo"):
        return
    gloo: Any = dist.ProcessGroupGloo

    class Choosing(type(gloo)):  # type: ignore[misc]
        def __call__(cls, *positional: Any, **named: Any) -> Any:
            if cls is not stand_in:
                return super().__call__(*positional, **named)
            # PyTorch's own groups have been given to tutti earlier, if they can be.
            keeps_gloo = sys._getframe(1).f_globals is vars(c10d) or not is_on()
            return (gloo if keeps_gloo else _make_backend)(*positional, **named)

        def __instancecheck__(cls, instance: object) -> bool:
            if cls is stand_in:
                return isinstance(instance, gloo) or _is_tutti(instance)
            return bool(super().__instancecheck__(instance))

    stand_in = Choosing("ProcessGroupGloo", (gloo,), {"__module__": gloo.__module__, "__doc__": gloo.__doc__})
    for module in (dist, c10d, torch._C._distributed_c10d):
        setattr(module, "ProcessGroupGloo", stand_in)  # noqa: B010
    _register_as_custom_too()


def _register_as_custom_too() -> None:
    """PyTorch's C++ casts a default backend of the type GLOO to Gloo's class."""
    register, set_default = dist.ProcessGroup._register_backend, dist.ProcessGroup._set_default_backend

    def serves_cpu(group: Any) -> bool:
        cpu = torch.device("cpu")
        return cpu in group._device_types and _is_tutti(group._get_backend(cpu))

    @functools.wraps(register)
    def register_backend(group: Any, device: Any, backend_type: Any, backend: Any = None) -> None:
        stands_in = backend_type == _Type.GLOO and _is_tutti(backend)
        register(group, device, _Type.CUSTOM if stands_in else backend_type, backend)
        if stands_in and group.name() == "gloo":
            set_default(group, _Type.CUSTOM)

    @functools.wraps(set_default)
    def set_default_backend(group: Any, backend_type: Any) -> None:
        set_default(group, _Type.CUSTOM if backend_type == _Type.GLOO and serves_cpu(group) else backend_type)

    dist.ProcessGroup._register_backend = register_backend
    dist.ProcessGroup._set_default_backend = set_default_backend
