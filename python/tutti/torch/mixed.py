"""Groups in which tutti serves some devices and other backends the rest, such as "cpu:tutti,cuda:nccl".

PyTorch tells a backend nothing of the others, so this looks into the call that is making the group.
"""

import ctypes
import sys
from types import FrameType

import _tutti_torch
import torch.distributed as dist

_WITHHELD = "tutti's settings"


def other_plug_ins(backend: str) -> list[str]:
    """A group holds one backend of each type, and all plug-ins have the same type."""
    custom = dist.ProcessGroup.BackendType.CUSTOM
    others = _tutti_torch.backends_in(backend) - _tutti_torch.names
    return sorted(name for name in others if dist.Backend.backend_type_map.get(name, custom) == custom)


def prepare(helper: FrameType) -> None:
    """Runs inside _new_process_group_helper, before it has made any backend."""
    variables = helper.f_locals
    backend = str(variables.get("backend"))
    backends = _tutti_torch.backends_in(backend)
    if backends <= _tutti_torch.names or backends.isdisjoint(_tutti_torch.names):
        return
    if others := other_plug_ins(backend):
        raise dist.DistBackendError(
            f"tutti: {backend!r} names two plug-ins, but PyTorch would give all tensors to the first. Make a "
            f"group of its own for {others[0]}"
        )
    # Every backend gets the same pg_options, and NCCL refuses text.
    if isinstance(settings := variables.get("backend_options"), str):
        variables[_WITHHELD], variables["backend_options"] = settings, None
        if sys.version_info < (3, 13):
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(helper), ctypes.c_int(0))


def withheld_settings() -> str | None:
    """The pg_options that `prepare` took from the group which is being made."""
    helper = _tutti_torch.frame_of("_new_process_group_helper")
    return helper.f_locals.get(_WITHHELD) if helper else None
