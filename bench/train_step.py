#!/usr/bin/env python3
"""Times seeded training steps of Hugging Face models, and prints one line of JSON for each."""

import argparse
import json
import logging
import statistics
import time
from dataclasses import dataclass
from typing import Any

import torch
import transformers


@dataclass(frozen=True)
class Model:
    architecture: str
    dtype: torch.dtype
    sequence: int
    changes: dict[str, int]  # to the default configuration

    def build(self, more_changes: dict[str, int]) -> Any:
        kind = getattr(transformers, self.architecture)
        return kind(kind.config_class(**(self.changes | more_changes)))


MODELS = {
    "gpt2": Model("GPT2LMHeadModel", torch.bfloat16, 1024, {}),
    "bert": Model("BertForMaskedLM", torch.float32, 512, {}),
    "llama": Model("LlamaForCausalLM", torch.bfloat16, 2048, {"num_hidden_layers": 2}),
}
TINY = {"num_hidden_layers": 1, "hidden_size": 96, "num_attention_heads": 4, "vocab_size": 301}
WARM_UP_STEPS = 3


def train(name: str, options: argparse.Namespace) -> dict[str, Any]:
    spec = MODELS[name]
    torch.manual_seed(0)
    with torch.device(options.device):
        model = spec.build(TINY if options.tiny else {}).to(spec.dtype).train()
        sequence = min(spec.sequence, options.tokens)
        tokens = torch.randint(model.config.vocab_size, (options.tokens // sequence, sequence))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    losses, seconds = [], []
    for _ in range(options.steps):
        start = time.perf_counter()
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())  # waits for the whole step
        seconds.append(time.perf_counter() - start)
    return {
        "model": name,
        "dtype": str(spec.dtype).removeprefix("torch."),
        "tokens": tokens.numel(),
        "step_ms": 1000 * statistics.median(seconds[WARM_UP_STEPS:] or seconds),
        "losses": losses,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=16384, help="in each step")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="shrink the models, to try the script")
    parser.add_argument("--wait", action="store_true", help="read a line before each model")
    options = parser.parse_args()
    for name in set(options.models) - set(MODELS):
        parser.error(f"unknown model {name!r}: use {', '.join(MODELS)}")
    if min(options.steps, options.tokens) < 1:
        parser.error("--steps and --tokens must be positive")

    logging.getLogger("transformers").setLevel(logging.ERROR)
    names = options.models or list(MODELS)
    with torch.device("meta"):  # imports each model's code, which takes seconds
        for name in names:
            MODELS[name].build(TINY)
    torch.zeros(1, device=options.device)
    for name in names:
        if options.wait:
            input()
        result = train(name, options)
        torch.cuda.empty_cache()
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
