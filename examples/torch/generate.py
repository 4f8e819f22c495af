"""Generates text with distilgpt2 split over the ranks, and checks the tokens against a single process.

pip install transformers
torchrun --nproc-per-node 2 generate.py
"""

import copy
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
NEW_TOKENS = 24
PLAN = {
    "attn.c_attn": ColwiseParallel(),
    "attn.c_proj": RowwiseParallel(),
    "mlp.c_fc": ColwiseParallel(),
    "mlp.c_proj": RowwiseParallel(),
}


def as_linear(layer: nn.Module, order: torch.Tensor | slice) -> nn.Linear:
    """GPT-2's own layers hold transposed weights. `order` rearranges the outputs."""
    linear = nn.Linear(*layer.weight.shape, device="meta")
    linear.weight = nn.Parameter(layer.weight.t()[order].contiguous())
    linear.bias = nn.Parameter(layer.bias[order])
    return linear


def parallelize(whole: nn.Module, group: dist.ProcessGroup) -> nn.Module:
    model, ranks = copy.deepcopy(whole), group.size()
    if model.config.n_head % ranks:
        raise SystemExit(f"{ranks} ranks cannot share {model.config.n_head} attention heads")
    # Each rank needs the queries, keys and values of its own heads.
    by_rank = torch.arange(3 * model.config.n_embd).view(3, ranks, -1).transpose(0, 1).flatten()
    mesh = DeviceMesh.from_group(group, "cpu")
    for block in model.transformer.h:
        for name in PLAN:
            order = by_rank if name == "attn.c_attn" else slice(None)
            block.set_submodule(name, as_linear(block.get_submodule(name), order))
        block.attn.split_size //= ranks
        parallelize_module(block, mesh, PLAN, src_data_rank=None)
    return model


def generate(model: nn.Module, count: int) -> torch.Tensor:
    options = {"max_new_tokens": count, "min_new_tokens": count, "pad_token_id": tokenizer.eos_token_id}
    return model.generate(**prompt, do_sample=False, no_repeat_ngram_size=2, **options)[0]


dist.init_process_group("tutti")
tokenizer = AutoTokenizer.from_pretrained(MODEL)
prompt = tokenizer("When the whole orchestra plays together,", return_tensors="pt")
whole = AutoModelForCausalLM.from_pretrained(MODEL).eval()
expected = generate(whole, NEW_TOKENS)
if dist.get_rank() == 0:
    print(repr(tokenizer.decode(expected)))

for backend in ("gloo", "tutti"):
    model = parallelize(whole, dist.new_group(backend=backend))
    generate(model, 2)
    start = time.perf_counter()
    tokens = generate(model, NEW_TOKENS)
    rate = NEW_TOKENS / (time.perf_counter() - start)
    torch.testing.assert_close(tokens, expected)
    if dist.get_rank() == 0:
        print(f"generation on {backend:5}: {rate:5.1f} tokens a second, the same as in a single process")
dist.destroy_process_group()
