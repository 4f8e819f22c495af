"""Trains with each stage of ZeRO, and then infers in tensor parallel. It knows nothing of tutti.

TUTTI_REPLACE_GLOO=1 deepspeed --num_accelerators 2 with_deepspeed.py
"""

import copy

import deepspeed
import torch
from deepspeed import comm
from transformers import LlamaConfig, LlamaForCausalLM

STEPS = 6

deepspeed.init_distributed()
rank, size = comm.get_rank(), comm.get_world_size()
torch.manual_seed(0)
shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
original = LlamaForCausalLM(LlamaConfig(vocab_size=100, **shape))
tokens = torch.randint(100, (4 * size, 16))


def say(line: str) -> None:
    if rank == 0:
        print(line, flush=True)


def losses_alone() -> torch.Tensor:
    model = copy.deepcopy(original)
    optimizer, losses = torch.optim.AdamW(model.parameters()), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(model(tokens, labels=tokens).loss)
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses).detach()


def losses_with_zero(stage: int) -> torch.Tensor:
    model = copy.deepcopy(original)
    config = {
        "train_batch_size": len(tokens),
        "gradient_clipping": 0,
        "zero_optimization": {"stage": stage, "reduce_bucket_size": 1 << 16},
    }
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=torch.optim.AdamW(model.parameters()), config=config
    )
    own, losses = tokens.chunk(size)[rank], []
    for _ in range(STEPS):
        losses.append(engine(own, labels=own).loss)
        engine.backward(losses[-1])
        engine.step()
    mean = torch.stack(losses).detach() / size
    comm.all_reduce(mean)
    return mean


expected = losses_alone()
for stage in (1, 2, 3):
    losses = losses_with_zero(stage)
    torch.testing.assert_close(losses, expected, rtol=1e-4, atol=0)
    say(f"ZeRO {stage}: the loss goes from {losses[0]:.3f} to {losses[-1]:.3f}, as in a single process")

with torch.no_grad():
    parallel = deepspeed.init_inference(
        copy.deepcopy(original), tensor_parallel={"tp_size": size}, dtype=torch.float32
    )
    torch.testing.assert_close(parallel(tokens).logits, original(tokens).logits)
say("inference: the logits are those of a single process")
