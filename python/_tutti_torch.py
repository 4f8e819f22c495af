"""Tells PyTorch the name "tutti". This runs inside every `import torch`, of any version.

Until a program asks for tutti, nothing else is imported and PyTorch behaves as it does without it. This is no
part of the package, since a program may have a module called tutti of its own.
"""

import atexit
import os
import sys
from types import FrameType
from typing import Any

_C10D = "torch.distributed.distributed_c10d"
_OFF = ("off", "false", "no", "0", "")

# The backends that tutti serves.
names: set[str] = set()
_is_registered = False
_watches_rendezvous = False


def register() -> None:
    global _is_registered
    import torch.distributed as dist

    if _is_registered or not dist.is_available():
        return
    _is_registered = True
    register_as("tutti")
    # This early, it runs after the script's own handlers, which may still communicate.
    atexit.register(_prepare_exit)

    env = os.environ
    if _is_tutti_job():
        from tutti.torch import launchers

        launchers.export_ranks()
    if replaces_gloo():
        from tutti.torch import gloo

        gloo.install()
    # PyTorch meets before it looks at a name such as "cpu:tutti,cuda:nccl". Here it would fail to.
    # The library knows the launchers, but importing PyTorch must not load it, so a hint has to do.
    launchers_variables = ["TUTTI_RANK", "TUTTI_ADDRESS", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"]
    launchers_variables += ["PMI_RANK", "PMIX_RANK", "PALS_RANKID"]
    torchruns_variables = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
    if any(map(env.get, launchers_variables)) and not all(map(env.get, torchruns_variables)):
        _watch_rendezvous()


def register_with_vllm() -> None:
    if replaces_gloo():
        register()
        from tutti import vllm

        vllm.install()


def register_as(name: str) -> None:
    """Leaves the name alone if another backend has it."""
    from torch.distributed import Backend

    if name not in Backend.backend_list:
        Backend.register_backend(name, _create_backend, extended_api=True, devices=["cpu", "cuda"])
        setattr(Backend, name.upper(), _Name(name))
        names.add(name)


def replaces_gloo() -> bool:
    """Also for a value that makes no sense, which is then refused."""
    return os.environ.get("TUTTI_REPLACE_GLOO", "").strip(" \t\r\n'\"").lower() not in _OFF


def backends_in(text: str) -> set[str]:
    """Of one name, or of a list such as "cpu:tutti,cuda:nccl"."""
    return {pair.rpartition(":")[2] for pair in text.lower().split(",")}


def frame_of(function: str) -> FrameType | None:
    """The call of that function of PyTorch's which this thread is in."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame.f_code.co_name, frame.f_globals.get("__name__")) != (function, _C10D):
        frame = frame.f_back
    return frame


class _Name:
    """Backend.TUTTI. Backend("tutti") reads it, which is the first sign that a program asks for tutti."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: object = None) -> str:
        if frame_of("__new__"):
            _watch_rendezvous()
            if helper := frame_of("_new_process_group_helper"):
                from tutti.torch import mixed

                mixed.prepare(helper)
        return self._name


def _is_tutti_job() -> bool:
    return bool(os.environ.get("TUTTI_RANK") and os.environ.get("TUTTI_SIZE"))


def _watch_rendezvous() -> None:
    global _watches_rendezvous
    handlers = getattr(sys.modules.get("torch.distributed.rendezvous"), "_rendezvous_handlers", {})
    if _watches_rendezvous or "env" not in handlers:
        return
    _watches_rendezvous = True
    original = handlers["env"]

    def meet(url: str, **options: Any) -> Any:
        caller = frame_of("init_process_group")
        backend = str(caller.f_locals.get("backend")) if caller else ""
        if not (names & backends_in(backend) or _is_tutti_job() or replaces_gloo()):
            return original(url, **options)
        from tutti.torch import launchers

        return launchers.meet(original, url, **options)

    handlers["env"] = meet


def _create_backend(group: Any, options: object) -> Any:
    from tutti.torch import backend

    return backend.create(group, options)


def _prepare_exit() -> None:
    if backend := sys.modules.get("tutti.torch.backend"):
        backend.prepare_exit()
