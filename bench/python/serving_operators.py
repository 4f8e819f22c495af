"""Times tutti's operator against DeepSpeed's or vLLM's own shared-memory allreduce.

Start it with `tutti run`. It prints pairs of batches as bench/versus does, or why the other cannot run here.
"""

import argparse
import os
import secrets
import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

sys.path.append(str(Path(__file__).resolve().parents[1] / "torch"))

from paired import Variant, measure, say

Operator = Callable[[torch.Tensor], object]


def deepspeeds(run_name: str) -> dict[torch.dtype, Operator]:
    from deepspeed.ops.op_builder import ShareMemCommBuilder

    # Its segments take their names from the last two.
    os.environ.update(LOCAL_SIZE=str(dist.get_world_size()), MASTER_ADDR="bench", MASTER_PORT=run_name)
    module = ShareMemCommBuilder().load(verbose=False)
    module.initialize(dist.get_world_size(), dist.get_rank())
    dist.barrier()
    for path in Path("/dev/shm").glob(f"*_bench_{run_name}_*"):
        path.unlink(missing_ok=True)
    dtypes = [torch.float32, torch.bfloat16][: module.vector_kernel_level()]
    return dict.fromkeys(dtypes, torch.ops.deepspeed.inference_all_reduce_.default)


def vllms(run_name: str) -> dict[torch.dtype, Operator]:
    from vllm.platforms.cpu import CpuPlatform

    CpuPlatform.import_kernels()
    if not hasattr(torch.ops._C, "init_shm_manager"):
        return {}
    handle = torch.ops._C.init_shm_manager(run_name, dist.get_world_size(), dist.get_rank(), 1)
    dist.barrier()
    torch.ops._C.join_shm_manager(handle, run_name)
    dist.barrier()
    operator = torch.ops._C.shm_allreduce.default
    return dict.fromkeys([torch.float32, torch.bfloat16], lambda tensor: operator(handle, tensor))


def compare(theirs: Operator, dtype: torch.dtype, size: int) -> None:
    first, second = (torch.empty(size // dtype.itemsize, dtype=dtype) for _ in range(2))
    ours, group_name, rank = torch.ops.tutti.all_reduce_.default, dist.group.WORLD.group_name, dist.get_rank()
    variants = {
        "theirs": Variant(lambda: theirs(first), lambda: first.fill_(rank)),
        "tutti": Variant(lambda: ours(second, group_name), lambda: second.fill_(rank)),
    }
    times = measure(variants, arguments.rounds, 0.015)
    if not first.equal(second) or second[0] != sum(range(dist.get_world_size())):
        raise SystemExit("a sum is wrong")
    for pair in zip(*times.values(), strict=True):
        say(f"pair {str(dtype).removeprefix('torch.')} {size} {pair[0]} {pair[1]}")


peers = {"deepspeed": deepspeeds, "vllm": vllms}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("peer", choices=peers)
parser.add_argument("--sizes", type=int, nargs="+", default=[2048 << 2 * step for step in range(7)])
parser.add_argument("--rounds", type=int, default=7)
arguments = parser.parse_args()

torch.set_num_threads(1)
dist.init_process_group("tutti")
dist.broadcast_object_list(names := [secrets.token_hex(4)])
operators = peers[arguments.peer](names[0])
for dtype in (torch.bfloat16, torch.float32):
    if dtype not in operators:
        say(f"unfit {str(dtype).removeprefix('torch.')}: it needs AVX-512")
        continue
    for size in arguments.sizes:
        compare(operators[dtype], dtype, size)
