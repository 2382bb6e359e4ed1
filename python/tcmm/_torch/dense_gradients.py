"""The gradients of a dense product with no activation. `multiply` takes Inputs and Options."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tcmm._rules import GATE_LIMIT, Inputs, Options, result_shape

Multiply = Callable[[tuple[Any, ...], tuple[Any, ...]], Tensor]


def sum_type(dtype: torch.dtype) -> torch.dtype:
    """In which values of this type are added: float32, unless it is float64 or complex."""
    return dtype if dtype.itemsize > 4 else torch.float32


def summed_like(grad: Tensor, like: Tensor, factor: complex = 1) -> Tensor:
    """factor * grad, summed over the dimensions along which `like` was broadcast."""
    extra = grad.dim() - like.dim()
    dims = [i for i in range(grad.dim()) if i < extra or like.shape[i - extra] != grad.shape[i]]
    dtype = grad.dtype if factor == 1 and like.dtype == grad.dtype else sum_type(grad.dtype)
    if not dims:
        grad = grad.to(dtype)
    elif len(dims) == extra:
        grad = grad.sum(dims, dtype=dtype)
    else:
        grad = grad.sum(dims, keepdim=True, dtype=dtype).reshape(like.shape)
    return grad if factor == 1 else factor * grad


def swapped(x: Tensor) -> Tensor:
    """x.mT, which the batched gradients of torch.autograd do not support."""
    return x.transpose(-2, -1)


def scaled(x: Tensor, *scales: Tensor | None) -> Tensor:
    for scale in scales:
        if scale is not None:
            x = x * scale
    return x


def in_common_type(
    a: Tensor, b: Tensor, grad: Tensor, options: Options, needs: Sequence[bool]
) -> tuple[Tensor, Tensor, Tensor, Options]:
    """What the gradients of a and b multiply, in one type."""
    dtype = a.dtype
    if dtype.itemsize == 1:
        dtype = torch.bfloat16  # which holds every 8-bit value
    elif dtype == torch.float16 and grad.dtype != dtype:
        # float16's precision, with the range that `grad` may need
        dtype, options = torch.float32, options._replace(precision="tf32")
    return a.to(dtype) if needs[1] else a, b.to(dtype) if needs[0] else b, grad.to(dtype), options


def factor_options(dtype: torch.dtype, options: Options, transpose_b: bool) -> tuple[Any, ...]:
    """For a backward product, which keeps alpha and the forward product's method."""
    return (dtype, options.alpha, 0.0, None, *options[4:8], transpose_b, False)


def _factor_gradient(
    multiply: Multiply, x: Tensor, y: Tensor, transpose_y: bool, like: Tensor, options: Options
) -> Tensor:
    """alpha * (x @ y), summed over the batches along which `like` was broadcast."""
    complete = (x.dim() == 2 == y.dim()) or (
        result_shape(x.shape, y.shape, transpose_y) == tuple(like.shape)
    )
    dtype = like.dtype if complete and like.dtype.itemsize > 1 else sum_type(like.dtype)
    if not like.is_contiguous() and like.mT.is_contiguous():
        # A gradient laid out like its weight is accumulated without a copy.
        left = y if transpose_y else swapped(y)
        result = swapped(multiply((left, x), factor_options(dtype, options, True)))
    else:
        result = multiply((x, y), factor_options(dtype, options, transpose_y))
    return result if complete else summed_like(result, like)


def _can_flatten(x: Tensor) -> bool:
    """A DTensor's rows cannot join its batches if it is sharded between the first and last axes."""
    ways = getattr(x, "placements", None)
    return not ways or not any(way.is_shard() and 0 < way.dim < x.dim() - 1 for way in ways)


def _over_rows(x: Tensor, y: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The factors of x.mT @ y. If `like` has no batch, theirs joins the sum."""
    if like.dim() == 2 and x.dim() > 2 and _can_flatten(x) and _can_flatten(y):
        rows = math.prod(x.shape[:-1])
        x, y = x.reshape(rows, x.shape[-1]), y.reshape(rows, y.shape[-1])
    return swapped(x), y


def _factor_gradients(
    multiply: Multiply, a: Tensor, b: Tensor, options: Options, needs: Sequence[bool], grad: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients of matrices a and b, from that of their product."""
    x, y, transposed = a, b, options.transpose_b
    if not grad.dtype == a.dtype == b.dtype:
        x, y, grad, options = in_common_type(a, b, grad, options, needs)
    grad_a = grad_b = None
    if needs[0]:
        if a.dim() == 2 and b.dim() > 2:
            left, right = _over_rows(swapped(grad), y if transposed else swapped(y), a)
            grad_a = _factor_gradient(multiply, left, right, False, a, options)
        else:
            grad_a = _factor_gradient(multiply, grad, y, not transposed, a, options)
    if needs[1]:
        left, right = _over_rows(grad, x, b) if transposed else _over_rows(x, grad, b)
        grad_b = _factor_gradient(multiply, left, right, False, b, options)
    return grad_a, grad_b


def can_chain(inputs: Inputs, grad: Tensor) -> bool:
    unscaled = inputs.scale_a is None and inputs.scale_b is None and inputs.scale_gate is None
    one_type = grad.dtype == inputs.a.dtype == inputs.b.dtype
    return unscaled and one_type and inputs.ends is None and inputs.b.dim() == 2


def chained(
    multiply: Multiply, inputs: Inputs, options: Options, of_gate: Tensor, of_up: Tensor
) -> Tensor:
    """A gated product's gradient of a. The second term's product adds the first, sparing a pass."""
    backward = Options(*factor_options(inputs.a.dtype, options, not options.transpose_b))
    first = multiply((of_gate, inputs.gate), backward[:GATE_LIMIT])
    return multiply((of_up, inputs.b, first), backward._replace(beta=1.0)[:GATE_LIMIT])


def gradients(
    multiply: Multiply, inputs: Inputs, options: Options, needs: Sequence[bool], grad: Tensor
) -> tuple[Any, ...]:
    """Those of the first six inputs."""
    a, b, c, bias, scale_a, scale_b = inputs[:6]
    need_a, need_b, need_c, need_bias, need_scale_a, need_scale_b = needs[:6]
    grad_a = grad_b = grad_scale_a = grad_scale_b = None
    if grad.is_complex():
        # In PyTorch's convention, a gradient is multiplied by the conjugate of each derivative.
        a, b = a.conj(), b.conj()
        options = options._replace(alpha=options.alpha.conjugate(), beta=options.beta.conjugate())
    grad_c = summed_like(grad, c, options.beta) if need_c else None
    grad_bias = summed_like(grad, bias) if need_bias else None

    # From here on, vectors are matrices.
    x, y, row_scale = a, b, scale_a
    if b.dim() == 1:
        y, grad = b.unsqueeze(-2 if options.transpose_b else -1), grad.unsqueeze(-1)
    if a.dim() == 1:
        x, grad = a.unsqueeze(-2), grad.unsqueeze(-2)
    if scale_a is not None and scale_a.dim() == 1:
        row_scale = scale_a.unsqueeze(-1)

    if need_scale_a or need_scale_b:
        plain = options._replace(out_dtype=torch.float32, beta=0.0, activation=None)
        weighted = grad * multiply((x, y), plain)
        if need_scale_a:
            grad_scale_a = summed_like(scaled(weighted, scale_b), row_scale).view_as(scale_a)
        if need_scale_b:
            grad_scale_b = summed_like(scaled(weighted, row_scale), scale_b)
    if need_a or need_b:
        grad = scaled(grad, row_scale, scale_b)
        grad_a, grad_b = _factor_gradients(multiply, x, y, options, needs, grad)
        if grad_a is not None and x is not a:
            grad_a = grad_a.reshape(a.shape)
        if grad_b is not None and y is not b:
            grad_b = grad_b.reshape(b.shape)
    # Autograd converts each to its input's type.
    return grad_a, grad_b, grad_c, grad_bias, grad_scale_a, grad_scale_b
