"""Contests between products of bf16 and 4-bit weights. A byte's low half holds the even k."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import llm_humming
import tcmm
import torch
from llm_cases import Case
from llm_contest import (
    MANY_ROUNDINGS,
    TWO_ROUNDINGS,
    Contest,
    Side,
    ends_of,
    grouped_product,
    normal,
    rotating,
    uniform_scales,
)
from llm_race import OURS
from torch import Tensor

INT4_GROUP, MXFP4_GROUP = 128, 32
E2M1_MAGNITUDES = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
E8M0_BIAS = 127
TINYGEMM_K_TILES = 8
# Packing runs on the host, so the experts repeat. No power of two is a multiple of this number.
DISTINCT_EXPERTS = 3


def _random_bytes(device: torch.device, *shape: int, low: int = 0, high: int = 256) -> Tensor:
    return torch.randint(low, high, shape, dtype=torch.uint8, device=device)


def _widen(codes: Tensor, values: Sequence[float], scales: Tensor) -> Tensor:
    """The n x k weights in FP32. `values` are what the 16 codes stand for."""
    nibbles = torch.stack([codes & 15, codes >> 4], dim=-1).int()
    wide = torch.tensor(values, dtype=torch.float32, device=codes.device)[nibbles]
    return wide.view(*scales.shape, -1).mul_(scales[..., None]).flatten(1)


def _ours(product: Callable[[Any], Any], weight: Any, counts: Sequence[int] = (1,)) -> Side:
    """Copies the packed bytes on the device, which is far quicker than packing them again."""
    packed, layout = weight._packed, weight._layout
    if len(counts) > 1:
        packed = packed[_originals(len(counts))]
    return rotating(
        lambda copy: product(tcmm.Weight(copy, layout, is_constant=True)),
        [packed],
        counts,
        TWO_ROUNDINGS,
    )


def _originals(experts: int) -> list[int]:
    return [each % DISTINCT_EXPERTS for each in range(experts)]


def int4(case: Case, device: torch.device) -> Contest:
    """Symmetric, in groups of 128 with bf16 scales."""
    a, codes = normal(device, case.rows, case.k), _random_bytes(device, case.n, case.k // 2)
    scales = uniform_scales(device, case.n, case.k // INT4_GROUP).bfloat16()
    widen = partial(_widen, codes, range(-8, 8), scales)

    def ours() -> Side:
        weight = tcmm.Weight.from_compressed(codes.view(torch.int32), scales)
        return _ours(partial(tcmm.matmul, a), weight)

    def tinygemm() -> Side:
        even_k_high = codes << 4 | codes >> 4
        packed = torch._convert_weight_to_int4pack(even_k_high, TINYGEMM_K_TILES)
        with_offsets = torch.stack([scales.T, torch.zeros_like(scales.T)], dim=-1).contiguous()
        return rotating(
            lambda packed, scales: torch._weight_int4pack_mm(a, packed, INT4_GROUP, scales),
            [packed, with_offsets],
            tolerance=MANY_ROUNDINGS,
        )

    def in_bf16() -> Side:
        return rotating(lambda w: a @ w.T, [widen().bfloat16()], tolerance=TWO_ROUNDINGS)

    entrants: dict[str, Callable[[], Side]] = {
        OURS: ours,
        "tinygemm": tinygemm,
        "Humming": lambda: llm_humming.side(case, llm_humming.INT4, codes, scales, a),
        "bf16": in_bf16,
    }
    return Contest(entrants, lambda: a.float() @ widen().T)


def mxfp4_experts(case: Case, device: torch.device) -> Contest:
    a, counts = normal(device, case.rows, case.k), case.rows_of_each_expert()
    shape = DISTINCT_EXPERTS, case.n, case.k // MXFP4_GROUP
    blocks = _random_bytes(device, *shape, MXFP4_GROUP // 2)
    scales = _random_bytes(device, *shape, low=E8M0_BIAS - 8, high=E8M0_BIAS - 4)
    codes, original = blocks.flatten(2), _originals(case.experts)

    def ours() -> Side:
        weight, ends = tcmm.Weight.from_mxfp4(blocks, scales), ends_of(counts, device)
        return _ours(lambda weight: tcmm.grouped_matmul(a, weight, ends), weight, counts)

    def humming() -> Side:
        return llm_humming.side(case, llm_humming.MXFP4, codes[original], scales[original], a)

    def right() -> Tensor:
        values = [sign * each for sign in (1, -1) for each in E2M1_MAGNITUDES]
        factors = (scales.float() - E8M0_BIAS).exp2()
        wide = [_widen(codes[each], values, factors[each]) for each in range(DISTINCT_EXPERTS)]
        return grouped_product(a, counts, lambda expert: wide[original[expert]])

    return Contest({OURS: ours, "Humming": humming}, right)
