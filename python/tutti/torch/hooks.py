"""A communication hook for DistributedDataParallel: gradients travel as int8, with error feedback.

model.register_comm_hook(Int8State(), int8_hook)
"""

import torch
import torch.distributed as dist

# As in src/codec/int8.hpp, so that the library finds nothing more to round.
_BLOCK = 32
_SCALE_SHIFT = 15
# As in the setting `quantize`.
_MOST_EXACT_BYTES = 64 * 1024


class Int8State:
    """What rounding has so far taken from the gradients of one model: four bytes for each parameter.

    All ranks of `process_group` make it together. That is DDP's group, of any backend.
    """

    def __init__(self, process_group: dist.ProcessGroup | None = None) -> None:
        whole = process_group or dist.group.WORLD
        self.group = dist.new_group(
            dist.get_process_group_ranks(whole),
            backend="tutti",
            pg_options="quantize=int8",
            use_local_synchronization=whole is not dist.group.WORLD,
        )
        # Only the library knows whether the ranks share one host, where it leaves all sums exact.
        probe = torch.tensor([1, 1e-6], dtype=torch.float32, device="cpu").repeat(_MOST_EXACT_BYTES)
        dist.all_reduce(probe, group=self.group)
        self.spans_hosts = bool(probe[1] == 0)
        self._residuals: dict[int, tuple[list[int], torch.Tensor]] = {}

    def residual_of(self, bucket: dist.GradBucket) -> torch.Tensor:
        """Padded to whole blocks. It starts again from zero when DDP rebuilds its buckets."""
        parameters = [id(parameter) for parameter in bucket.parameters()]
        if self._residuals.get(bucket.index(), (None,))[0] != parameters:
            blocks = -(-bucket.buffer().numel() // _BLOCK)
            self._residuals[bucket.index()] = (
                parameters,
                torch.zeros(blocks, _BLOCK, dtype=torch.float32, device="cpu"),
            )
        return self._residuals[bucket.index()][1]


def round_to_int8(blocks: torch.Tensor) -> torch.Tensor:
    """Each row of fp32 numbers as it would arrive. One with an infinity or a NaN stays as it is."""
    largest = blocks.abs().amax(dim=1, keepdim=True)
    bits = (largest / 127).clamp_(min=2.0**-126).view(torch.int32)
    step = ((bits + (1 << _SCALE_SHIFT - 1)) >> _SCALE_SHIFT << _SCALE_SHIFT).view(torch.float32)
    return torch.where(largest < 2.0**127, (blocks / step).round_().mul_(step), blocks)


def int8_hook(state: Int8State, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """Averages the gradients. What rounding takes from them now is added to those of the next step."""
    gradients = bucket.buffer()
    share = 1 / dist.get_world_size(state.group)
    is_fit = (
        gradients.is_cpu
        and not gradients.is_sparse
        and gradients.dtype in (torch.float32, torch.bfloat16, torch.float16)
    )
    if state.spans_hosts and is_fit and gradients.nbytes > _MOST_EXACT_BYTES:
        residual = state.residual_of(bucket)
        residual.view(-1)[: len(gradients)].add_(gradients, alpha=share)
        rounded = round_to_int8(residual)
        # An overflow must not outlast its step.
        residual.sub_(rounded).nan_to_num_(0, 0, 0)
        message = rounded.view(-1)[: len(gradients)]
    else:
        message = gradients.mul_(share)

    def finish(done: torch.futures.Future[list[torch.Tensor]]) -> torch.Tensor:
        return done.value()[0].to(gradients.dtype)

    result: torch.futures.Future[torch.Tensor] = (
        dist.all_reduce(message, group=state.group, async_op=True).get_future().then(finish)
    )
    return result
