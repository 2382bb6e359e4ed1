"""Times one layer's four products in a chain, with and without constant_b. See docs/bench.md."""

import argparse
import copy
import json
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import tcmm
import torch
from llm_contest import MOST_COPIES, ROTATED_BYTES, normal
from llm_race import (
    Outcome,
    Replay,
    Tolerance,
    device_name,
    make_parser,
    parse_options,
    time_replays,
)
from torch import Tensor
from torch.nn import functional

TOKENS = (1, 16, 64)
GROUP = 128
CODE_RMS = 4.3  # of the whole numbers from -7 to 7
CHAIN_OF_ROUNDINGS = Tolerance(rms=2**-6, element=2**-3)
SIDES = EARLY, LATE, TORCH = "constant_b", "without", "torch"


class Sizes(NamedTuple):
    hidden: int
    qkv: int
    intermediate: int


MODELS = {"Llama-3-8B": Sizes(4096, 6144, 14336), "Llama-3.2-1B": Sizes(2048, 3072, 8192)}
TINY = Sizes(128, 192, 256)


class Layer(NamedTuple):
    """Each weight is k x n."""

    qkv: Any
    o: Any
    gate: Any
    up: Any
    down: Any


def bf16_layer(sizes: Sizes, device: torch.device) -> Layer:
    def weight(k: int, n: int) -> Tensor:
        return normal(device, n, k, std=k**-0.5).T

    hidden, qkv, intermediate = sizes
    gate, up = weight(hidden, 2 * intermediate).chunk(2, dim=1)
    return Layer(
        weight(hidden, qkv), weight(hidden, hidden), gate, up, weight(intermediate, hidden)
    )


def int4_layer(sizes: Sizes, device: torch.device) -> Layer:
    def weight(k: int, n: int) -> tcmm.Weight:
        # With -8 among the codes their mean would not be 0, and would swamp the chain's values.
        low, high = torch.randint(1, 16, (2, n, k // 2), dtype=torch.uint8, device=device)
        scales = torch.empty(n, k // GROUP, device=device).uniform_(0.5, 1.5) / CODE_RMS / k**0.5
        return tcmm.Weight.from_compressed((high << 4 | low).view(torch.int32), scales.bfloat16())

    hidden, qkv, intermediate = sizes
    gate, up = weight(hidden, intermediate), weight(hidden, intermediate)
    return Layer(
        weight(hidden, qkv), weight(hidden, hidden), gate, up, weight(intermediate, hidden)
    )


KINDS: dict[str, Callable[[Sizes, torch.device], Layer]] = {"bf16": bf16_layer, "int4": int4_layer}


def on_tcmm(x: Tensor, layer: Layer, constant_b: bool) -> Any:
    """The queries stand in for attention's output."""
    multiply = partial(tcmm.matmul, constant_b=constant_b)
    attended = multiply(multiply(x, layer.qkv)[:, : x.shape[1]], layer.o)
    return multiply(multiply(attended, layer.up, gate=layer.gate, activation="silu"), layer.down)


def on_torch(x: Tensor, layer: Layer) -> Any:
    """Gate and up are the halves of one weight, so they take one product."""
    k, n = layer.gate.shape
    both = layer.gate.as_strided((k, 2 * n), layer.gate.stride())
    gate, up = ((x @ layer.qkv)[:, :k] @ layer.o @ both).chunk(2, dim=1)
    return (functional.silu(gate) * up) @ layer.down


def in_fp32(x: Tensor, layer: Layer) -> Any:
    qkv, o, gate, up, down = (
        each.dequantize(torch.float32) if isinstance(each, tcmm.Weight) else each.float()
        for each in layer
    )
    attended = (x.float() @ qkv)[:, : x.shape[1]] @ o
    return (functional.silu(attended @ gate) * (attended @ up)) @ down


def race(x: Tensor, layers: Sequence[Layer], right: Tensor, rounds: int) -> Outcome:
    sides: dict[str, Callable[[int], Tensor]] = {
        EARLY: lambda index: on_tcmm(x, layers[index], True),
        LATE: lambda index: on_tcmm(x, layers[index], False),
    }
    if isinstance(layers[0].o, Tensor):
        sides[TORCH] = lambda index: on_torch(x, layers[index])
    # A Replay first waits for the device, which keeps the promise.
    replays = {name: Replay(call, len(layers), x.device) for name, call in sides.items()}
    outcome = Outcome(seconds=time_replays(replays, rounds, x.device))
    for name, replay in replays.items():
        got = {"the result": replay.outputs[0]}
        outcome.check(name, got, {"the result": right}, CHAIN_OF_ROUNDINGS)
    return outcome


def say(options: argparse.Namespace, line: str) -> None:
    print(line, file=sys.stderr if options.json else sys.stdout, flush=True)


def report(
    options: argparse.Namespace, model: str, kind: str, tokens: int, outcome: Outcome
) -> None:
    us = {side: 1e6 * seconds for side, seconds in outcome.seconds.items()}
    faults = [f"{side}: {why}" for side, whys in outcome.faults.items() for why in whys]
    speedup = None if faults else us[LATE] / us[EARLY]
    line = f"{model:14}{kind:6}{tokens:7}"
    line += "".join(f"{us[side]:12.2f}" if side in us else f"{'-':>12}" for side in SIDES)
    line += f"{'FAILED':>9}" if speedup is None else f"{speedup:9.3f}{outcome.errors[EARLY]:9.1e}"
    say(options, "\n    ".join([line, *faults]))
    if options.json:
        case = {"model": model, "kind": kind, "tokens": tokens, "speedup": speedup, "us": us}
        found = {"error": outcome.errors, "faults": faults, "device": device_name(options.device)}
        print(json.dumps(case | found), flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    names = {kind: [kind] for kind in KINDS}
    options = parse_options(make_parser(__doc__, names, rounds=9), names, arguments)
    try:
        name = device_name(options.device)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return 1
    say(options, f"{name}, PyTorch {torch.__version__}. Microseconds for a layer:")
    times = "".join(f"{side:>12}" for side in SIDES)
    say(options, f"{'model':14}{'kind':6}{'tokens':>7}{times}{'speedup':>9}{'error':>9}")

    torch.manual_seed(0)
    faulty = False
    for model, real_sizes in MODELS.items():
        sizes = TINY if options.tiny else real_sizes
        x = normal(options.device, max(TOKENS), sizes.hidden)
        for kind in options.kinds:
            layer = KINDS[kind](sizes, options.device)
            count = min(math.ceil(ROTATED_BYTES / sum(each.nbytes for each in layer)), MOST_COPIES)
            layers = [layer, *(copy.deepcopy(layer) for _ in range(count - 1))]
            right = in_fp32(x, layer)
            for tokens in TOKENS:
                outcome = race(x[:tokens], layers, right[:tokens], options.rounds)
                report(options, model, kind, tokens, outcome)
                faulty |= bool(outcome.faults)
    return int(faulty)


if __name__ == "__main__":
    sys.exit(main())
