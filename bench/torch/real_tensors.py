"""Writes samples of distilgpt2's gradients and weights, as raw files for coded_calls.py and bench_codecs.

python real_tensors.py FOLDER

It downloads the model. Each rank's gradients come from 128 other tokens of Python's own documentation. A
sample is every so many runs of 65,536 numbers, from all over the model.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
RUN = 2**16
TOKENS = 128

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--ranks", type=int, default=4)
parser.add_argument("--runs", type=int, default=256)
arguments = parser.parse_args()


def save(name: str, tensors: list[torch.Tensor]) -> None:
    numbers = torch.cat([tensor.detach().flatten() for tensor in tensors])
    runs = numbers[: len(numbers) // RUN * RUN].view(-1, RUN)
    sample = runs[torch.linspace(0, len(runs) - 1, arguments.runs).long()]
    for dtype in ("float32", "bfloat16"):
        sample.to(getattr(torch, dtype)).view(torch.uint8).numpy().tofile(
            arguments.folder / f"{name}.{dtype}"
        )


arguments.folder.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)
model = AutoModelForCausalLM.from_pretrained(MODEL).train()
tokenizer = AutoTokenizer.from_pretrained(MODEL)
texts = [" ".join(text.split()) for _, text in sorted(topics.items()) if len(text) > 10 * TOKENS]
for rank in range(arguments.ranks):
    tokens = tokenizer(texts[rank], max_length=TOKENS, truncation=True, return_tensors="pt").input_ids
    model.zero_grad()
    model(tokens, labels=tokens).loss.backward()
    save(f"gradients{rank}", [parameter.grad for parameter in model.parameters()])
save("weights", list(model.parameters()))
