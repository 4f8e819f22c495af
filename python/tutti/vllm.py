"""Gives the tensor parallelism of vLLM's CPU build to tutti. vLLM loads this under TUTTI_REPLACE_GLOO."""

from typing import Any

import torch
from vllm import envs
from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator
from vllm.platforms.cpu import CpuPlatform


class TuttiCommunicator(CpuCommunicator):  # type: ignore[misc]
    """Its groups are tutti's already. This keeps them from vLLM's shared memory, and sums directly."""

    def __init__(self, *positional: Any, **named: Any) -> None:
        super().__init__(*positional, **named)
        self._group_name = self.device_group.group_name

    def _all_group_ranks_share_shm_group_name(self) -> bool:
        return False

    def all_reduce(self, input_: torch.Tensor) -> torch.Tensor:
        torch.ops.tutti.all_reduce_.default(input_, self._group_name)
        return input_


def install() -> None:
    # Not as a platform plug-in, since VLLM_TARGET_DEVICE=cpu skips those.
    CpuPlatform.get_device_communicator_cls = staticmethod(lambda: f"{__name__}.{TuttiCommunicator.__name__}")
    # These variables are in the key of vLLM's compiled models, which hold one communicator's operator.
    envs.environment_variables["TUTTI_REPLACE_GLOO"] = lambda: "1"
