"""A plain script for the Trainer of Transformers, which knows nothing of tutti.

TUTTI_REPLACE_GLOO=1 TUTTI_REPORT=1 torchrun --nproc-per-node 2 with_trainer.py
"""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments, set_seed

set_seed(0)
config = GPT2Config(
    vocab_size=16, n_positions=16, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
counting = [(torch.arange(16) + start) % 16 for start in range(256)]
samples = [{"input_ids": tokens, "labels": tokens} for tokens in counting]

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, use_cpu=True, learning_rate=0.02, save_strategy="no", report_to="none", disable_tqdm=True
    )
    trainer = Trainer(GPT2LMHeadModel(config), arguments, train_dataset=samples, eval_dataset=samples[:32])
    trainer.train()
    loss = trainer.evaluate()["eval_loss"]
    if trainer.is_world_process_zero():
        print(f"{arguments.world_size} ranks have learnt to count, with a loss of {loss:.3f}")
