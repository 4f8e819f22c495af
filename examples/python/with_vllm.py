"""Generates text with vLLM's CPU build, on a model that two workers share. It knows nothing of tutti.

TUTTI_REPLACE_GLOO=1 python with_vllm.py

Under a launcher that sets RANK, such as torchrun, the workers are its ranks, and may be on several hosts.
"""

import argparse
import os
import time

from vllm import LLM, SamplingParams


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--compile", action="store_true", help="use torch.compile, which takes minutes to start"
    )
    arguments = parser.parse_args()

    model = LLM(
        arguments.model,
        dtype=arguments.dtype,
        tensor_parallel_size=2,
        distributed_executor_backend="external_launcher" if "RANK" in os.environ else "mp",
        enforce_eager=not arguments.compile,
        max_model_len=256,
        kv_cache_memory_bytes=1 << 28,
        seed=0,
    )
    greedy = SamplingParams(
        temperature=0, max_tokens=arguments.tokens, ignore_eos=True, repetition_penalty=1.3
    )
    for _ in range(arguments.rounds):
        start = time.perf_counter()
        (answer,) = model.generate("When the whole orchestra plays together,", greedy, use_tqdm=False)
        rate = arguments.tokens / (time.perf_counter() - start)
        if os.environ.get("RANK", "0") == "0":
            print(f"{rate:.1f} tokens a second: {answer.outputs[0].text!r}", flush=True)


if __name__ == "__main__":
    main()
