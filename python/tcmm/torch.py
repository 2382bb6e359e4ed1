"""tcmm as PyTorch layers, and as the operators of torch.ops.tcmm, which this import defines."""

from typing import Any

import torch
from torch import Tensor

from tcmm._blas import LISTS, multiply_blas
from tcmm._matmul import Matrices, grouped_matmul
from tcmm._quantised import UNQUANTISED
from tcmm._rules import Activation, Engine, Precision, Triangle, with_constant_b
from tcmm._torch import triangle as _triangle  # noqa: F401 (defines its operator)
from tcmm._torch.convert import Conversion, convert
from tcmm._torch.experts import experts
from tcmm._torch.layers import FusedLinear, Linear
from tcmm._torch.matmul import multiply, multiply_extended
from tcmm._torch.quantised import multiply_quantised
from tcmm._weight import Weight, are_constant

__all__ = ["Conversion", "FusedLinear", "Linear", "convert", "experts", "grouped_matmul", "matmul"]


def matmul(
    a: Matrices[Tensor],
    b: Matrices[Tensor] | Weight,
    *,
    out_dtype: torch.dtype | None = None,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    scale_a: Tensor | float | None = None,
    scale_b: Tensor | float | None = None,
    c: Matrices[Tensor] | None = None,
    alpha: complex = 1,
    beta: complex | None = None,
    triangle: Triangle | None = None,
    precision: Precision = "f32",
    fast_accumulate: bool = False,
    reproducible: bool = False,
    engine: Engine | None = None,
    constant_b: bool | None = None,
    gate: Tensor | Weight | None = None,
    gate_bias: Tensor | None = None,
    scale_gate: Tensor | float | None = None,
    gate_limit: float | None = None,
    gate_slope: float | None = None,
    up_offset: float | None = None,
    scale_block: int | None = None,
    quantize_a: bool = False,
    quantize_out: bool = False,
    scale_dtype: Any = None,
) -> Any:
    """tcmm.matmul for tensors, without `out` or the preactivations."""
    is_list = not isinstance(a, Tensor)
    if is_list and not (isinstance(a, LISTS) and all(isinstance(x, Tensor) for x in a[:1])):
        raise TypeError(f"a is a {type(a).__name__}, but must be a tensor or a list of them")
    method = (precision, fast_accumulate, reproducible, engine, False, constant_b or False)
    request = (scale_block, quantize_a, quantize_out, scale_dtype)
    differs = type(b) is not type(a)  # an isinstance that fails is slow
    quantised = request != UNQUANTISED or (differs and isinstance(b, Weight))
    is_plain = (
        not quantised
        and gate is gate_bias is scale_gate is gate_limit is gate_slope is up_offset is None
    )
    has_lists = (
        is_list or (differs and isinstance(b, LISTS)) or (c is not None and isinstance(c, LISTS))
    )
    if triangle is not None or has_lists:
        keywords = (None, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
        return multiply_blas(a, b, keywords, triangle, not is_plain)
    if is_plain:
        return multiply(
            a, b, None, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method
        )
    if constant_b is None and are_constant(b, gate):
        method = with_constant_b(method, True)
    keywords = (None, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
    extension = (gate, gate_bias, scale_gate, None, None, gate_limit, gate_slope, up_offset)
    if quantised or isinstance(gate, Weight):
        return multiply_quantised(a, b, keywords, extension, (None, None, None), request)
    return multiply_extended(a, b, keywords, extension, (None, None, None))
