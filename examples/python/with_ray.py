"""Collectives between Ray's actors, and Ray Train. Run it with `python with_ray.py`."""

import tempfile

import numpy as np
import ray
import torch
import tutti.ray
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer, prepare_model
from ray.util import collective


class Worker:
    def add_up(self, rank: int) -> list[float]:
        tutti.ray.register()
        collective.init_collective_group(2, rank, backend="tutti")
        values = np.array([1.0, rank])
        collective.allreduce(values)
        return list(values.tolist())


def train() -> None:
    rank = ray.train.get_context().get_world_rank()
    model = prepare_model(torch.nn.Linear(2, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    # Each worker sees only one of the two inputs.
    for _ in range(30):
        optimizer.zero_grad()
        (model(torch.eye(2)[rank]) - (rank + 1)).square().sum().backward()
        optimizer.step()
    print(f"worker {rank} has learnt {model.module.weight[0].round(decimals=3).tolist()}", flush=True)


ray.init(num_cpus=2, include_dashboard=False)
workers = [ray.remote(Worker).remote() for _ in range(2)]
print("the actors have", ray.get([worker.add_up.remote(rank) for rank, worker in enumerate(workers)]))

with tempfile.TemporaryDirectory() as folder:
    TorchTrainer(
        train,
        torch_config=TorchConfig(backend="tutti"),
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=folder),
    ).fit()
