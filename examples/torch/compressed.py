"""Trains a small language model with DDP in several ways, and plots its loss against time.

tutti run -n 4 python compressed.py --plot loss.svg

It only gains where the ranks are on several hosts with slow links between them. The model learns the bytes
of Python's own documentation, so nothing is downloaded.
"""

import argparse
import statistics
import time
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.nn.parallel import DistributedDataParallel
from tutti.torch.hooks import Int8State, int8_hook

WIDTH = 192
LAYERS = 3
CONTEXT = 32
BATCH = 4
WAYS = ["gloo", "tutti", "tutti+bf16", "tutti+int8"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
parser.add_argument("--plot", help="the file to draw in; it needs matplotlib")
arguments = parser.parse_args()

text = torch.tensor(list(" ".join(" ".join(sorted(set(topics.values()))).split()).encode()))
pieces = text[: len(text) // (CONTEXT + 1) * (CONTEXT + 1)].view(-1, CONTEXT + 1)
pieces = pieces[torch.randperm(len(pieces), generator=torch.Generator().manual_seed(0))]
held_out, training = pieces[:512], pieces[512:]


class LanguageModel(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(256, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each next byte."""
        state = self.tokens(batch[:, :-1]) + self.positions
        for layer in self.layers:
            state = layer(state, nn.Transformer.generate_square_subsequent_mask(CONTEXT), is_causal=True)
        return nn.functional.cross_entropy(self.head(state).transpose(1, 2), batch[:, 1:])


def held_out_loss(model: nn.Module) -> float:
    with torch.no_grad():
        loss = model(held_out.chunk(dist.get_world_size())[dist.get_rank()])
    dist.all_reduce(loss, dist.ReduceOp.AVG)
    return float(loss)


def train(way: str) -> list[tuple[float, float]]:
    """The seconds of training so far, and the held-out loss, after every tenth of the steps."""
    torch.manual_seed(0)
    group = dist.new_group(backend=way.partition("+")[0])
    model = DistributedDataParallel(LanguageModel(), process_group=group, gradient_as_bucket_view=True)
    if way == "tutti+int8":
        model.register_comm_hook(Int8State(), int8_hook)
    elif way == "tutti+bf16":
        model.register_comm_hook(group, bf16_compress_hook)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    batches = torch.Generator().manual_seed(dist.get_rank())
    seconds, curve = [], []
    for step in range(1, arguments.steps + 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(training[torch.randint(len(training), (BATCH,), generator=batches)]).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        if step * 10 % arguments.steps < 10:
            curve.append((sum(seconds), held_out_loss(model.module)))
    if dist.get_rank() == 0:
        print(
            f"{way}: {statistics.median(seconds) * 1e3:.0f} ms a step, held-out loss {curve[-1][1]:.4f}",
            flush=True,
        )
    return curve


def plot(curves: dict[str, list[tuple[float, float]]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Seconds of training", ylabel="Held-out loss")
    for way, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), marker=".", label=way)
    axes.legend()
    figure.savefig(arguments.plot)


torch.set_num_threads(1)
dist.init_process_group("tutti")
curves = {way: train(way) for way in arguments.ways}
if arguments.plot and dist.get_rank() == 0:
    plot(curves)
dist.destroy_process_group()
