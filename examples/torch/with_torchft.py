"""One replica of a torchft job, with DDP or DiLoCo. Replicas may be killed and started at any time.

torchft_lighthouse --bind 127.0.0.1:29510 --min_replicas 1 --join_timeout_ms 1000 &
export TORCHFT_LIGHTHOUSE=http://127.0.0.1:29510
torchrun --master_port 29600 with_torchft.py ddp &
torchrun --master_port 29601 with_torchft.py ddp
"""

import argparse
import contextlib
import time
from datetime import timedelta
from typing import Any

import torch
import torchft
from torch import nn
from torchft.local_sgd import DiLoCo
from tutti.torchft import ProcessGroupTutti

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("method", choices=["ddp", "diloco"])
parser.add_argument("--steps", type=int, default=100, help="those that the replicas commit together")
parser.add_argument("--pause", type=float, default=0.1, help="seconds for each, as a real model would take")
parser.add_argument("--hostname", default="127.0.0.1", help="at which the other replicas reach this one")
arguments = parser.parse_args()
is_ddp = arguments.method == "ddp"
INNER_STEPS = 1 if is_ddp else 4

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 1))
test_inputs = torch.randn(1000, 8)
torch.seed()
inner = torch.optim.Adam(model.parameters(), lr=0.01)


def loss_on(network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(network(inputs), inputs.sum(1, keepdim=True).div(3).tanh())


def load_state(state: dict[str, Any]) -> None:
    model.load_state_dict(state["model"])
    inner.load_state_dict(state["optimizer"])


manager = torchft.Manager(
    pg=ProcessGroupTutti(timeout=timedelta(seconds=30)),
    load_state_dict=load_state,
    state_dict=lambda: {"model": model.state_dict(), "optimizer": inner.state_dict()},
    min_replica_size=1,
    use_async_quorum=is_ddp,
    hostname=arguments.hostname,
)
network = torchft.DistributedDataParallel(manager, model) if is_ddp else model
optimizer = torchft.Optimizer(manager, inner) if is_ddp else inner
outer = torch.optim.SGD(model.parameters(), lr=0.7)
with contextlib.nullcontext() if is_ddp else DiLoCo(manager, [model], inner, outer, sync_every=INNER_STEPS):
    while manager.current_step() < arguments.steps:
        for _ in range(INNER_STEPS):
            optimizer.zero_grad()
            loss_on(network, torch.randn(64, 8)).backward()
            optimizer.step()
        print(f"step {manager.current_step()} with {manager.num_participants()} replicas", flush=True)
        time.sleep(arguments.pause)
print(f"the loss is {loss_on(model, test_inputs):.8f}", flush=True)
manager.shutdown(wait=False)
