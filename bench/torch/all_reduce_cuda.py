"""Times dist.all_reduce of fp32 CUDA tensors under tutti and another backend, with the ranks on one GPU."""

import argparse
import os
from statistics import median

import torch
import torch.distributed as dist
from paired import Variant, measure, median_ratio, say

SKIPPED = 77

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("peer", choices=["gloo", "nccl"])
parser.add_argument(
    "--sizes", type=int, nargs="+", default=[1 << n for n in range(20, 31, 2)], help="in bytes"
)
parser.add_argument("--rounds", type=int, default=7)
parser.add_argument("--device", type=torch.device, default="cuda:0", help="cpu rehearses it without a GPU")
arguments = parser.parse_args()
device, peer = arguments.device, arguments.peer

# Otherwise NCCL refuses two ranks on a card.
os.environ.setdefault("NCCL_MULTI_RANK_GPU_ENABLE", "1")
dist.init_process_group("tutti")
rank, ranks = dist.get_rank(), dist.get_world_size()
machine = "the CPU"
if device.type == "cuda":
    torch.cuda.set_device(device)
    machine = torch.cuda.get_device_name(device)
if peer == "nccl":
    version = torch.cuda.nccl.version()[:3] if dist.is_nccl_available() else (0,)
    machine += f", NCCL {'.'.join(map(str, version))}"
    if version < (2, 30):
        say(f"{machine}: two ranks on one card need NCCL 2.30 or later")
        dist.barrier()
        raise SystemExit(SKIPPED)
groups = {backend: dist.new_group(backend=backend) for backend in (peer, "tutti")}


def finish() -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def variant(tensor: torch.Tensor, group: dist.ProcessGroup) -> Variant:
    def prepare() -> None:
        tensor.fill_(rank + 1)
        finish()
        # The ranks take turns on the card, so one's fill would otherwise count in another's time.
        dist.barrier()

    def run() -> None:
        dist.all_reduce(tensor, group=group)
        finish()

    return Variant(run, prepare)


say(f"{ranks} ranks on {machine}, PyTorch {torch.__version__}")
say(f"{'bytes':>11} {peer + ' us':>12} {'tutti us':>12} {'tutti GB/s':>11} {peer + ' / tutti':>13}")
for size in arguments.sizes:
    tensors = {backend: torch.empty(size // 4, device=device) for backend in groups}
    times = measure({name: variant(tensors[name], groups[name]) for name in groups}, arguments.rounds, 0.05)
    for backend, tensor in tensors.items():
        if not tensor.eq(ranks * (ranks + 1) // 2).all():
            raise SystemExit(f"{backend} gave a wrong sum")
    theirs, ours = median(times[peer]), median(times["tutti"])
    ratio = median_ratio(times[peer], times["tutti"])
    say(f"{size:11} {theirs * 1e6:12.1f} {ours * 1e6:12.1f} {size / ours / 1e9:11.1f} {ratio:13.2f}")
dist.destroy_process_group()
