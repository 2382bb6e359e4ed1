"""The backward pass of torch.ops.tcmm.matmul. Its products run on the same operator."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from tcmm import _rules


class Options(NamedTuple):
    """The operator's arguments after its tensors."""

    out_dtype: torch.dtype
    alpha: float
    beta: float
    activation: str | None
    precision: str
    fast_accumulate: bool
    reproducible: bool
    engine: str | None


def _product(x: Tensor, y: Tensor, options: Options, out_dtype: torch.dtype) -> Tensor:
    """alpha * (x @ y)"""
    plain = options._replace(out_dtype=out_dtype, beta=0.0, activation=None)
    result: Tensor = torch.ops.tcmm.matmul.default(x, y, None, None, None, None, *plain)
    return result


def _summed_product(x: Tensor, y: Tensor, like: Tensor, options: Options) -> Tensor:
    """alpha * (x @ y), summed over the batches that `like` was broadcast along."""
    if like.dim() == 2 and x.dim() > 2:
        # The batch joins the summed dimension, so that no partial results are stored.
        x, y = x.mT.flatten(0, -2).mT, y.flatten(0, -2)
    complete = _rules.result_shape(x.shape, y.shape) == tuple(like.shape)
    out_dtype = like.dtype if complete else torch.float32
    if like.mT.is_contiguous() and not like.is_contiguous():
        # A gradient laid out like its weight is accumulated without a copy.
        result = _product(y.mT, x.mT, options, out_dtype).mT
    else:
        result = _product(x, y, options, out_dtype)
    return result.sum_to_size(like.shape)


def _before_activation(grad: Tensor, inputs: Any, output: Tensor, options: Options) -> Any:
    activation = options.activation
    if activation is None:
        return grad
    if activation == "relu":
        return torch.ops.aten.threshold_backward(grad, output.to(grad.dtype), 0)
    # The fused forward pass never stored what went into the activation.
    linear = options._replace(out_dtype=grad.dtype, activation=None)
    z = torch.ops.tcmm.matmul.default(*inputs, *linear)
    if activation == "silu":
        return torch.ops.aten.silu_backward(grad, z)
    approximate = "tanh" if activation == "gelu_tanh" else "none"
    return torch.ops.aten.gelu_backward(grad, z, approximate=approximate)


def _scaled(x: Tensor, *scales: Tensor | None) -> Tensor:
    for scale in scales:
        if scale is not None:
            x = x * scale
    return x


def _widened(x: Tensor) -> Tensor:
    """bfloat16 holds every 8-bit value, and can be multiplied by a gradient."""
    return x.bfloat16() if x.dtype.itemsize == 1 else x


def gradients(
    grad: Tensor, inputs: Any, output: Tensor, options: Options, needs: tuple[bool, ...]
) -> tuple[Tensor | None, ...]:
    a, b, c, bias, scale_a, scale_b = inputs
    need_a, need_b, need_c, need_bias, need_scale_a, need_scale_b = needs
    grad_a = grad_b = grad_c = grad_bias = grad_scale_a = grad_scale_b = None

    grad = _before_activation(_widened(grad), inputs, output, options)
    if need_c:
        grad_c = options.beta * grad.sum_to_size(c.shape)
    if need_bias:
        grad_bias = grad.sum_to_size(bias.shape)

    # From here on, vectors are matrices.
    x, y, row_scale = a, b, scale_a
    if b.dim() == 1:
        y, grad = b.unsqueeze(-1), grad.unsqueeze(-1)
    if a.dim() == 1:
        x, grad = a.unsqueeze(-2), grad.unsqueeze(-2)
    if scale_a is not None and scale_a.dim() == 1:
        row_scale = scale_a.unsqueeze(-1)

    if need_scale_a or need_scale_b:
        weighted = grad * _product(x, y, options, torch.float32)
        if need_scale_a:
            grad_scale_a = _scaled(weighted, scale_b).sum_to_size(row_scale.shape).view_as(scale_a)
        if need_scale_b:
            grad_scale_b = _scaled(weighted, row_scale).sum_to_size(scale_b.shape)
    if need_a or need_b:
        x, y = _widened(x), _widened(y)
        grad = _scaled(grad, row_scale, scale_b).to(x.dtype)
        if need_a:
            grad_a = _summed_product(grad, y.mT, x, options).reshape(a.shape)
        if need_b:
            grad_b = _summed_product(x.mT, grad, y, options).reshape(b.shape)
    # Autograd converts each to its input's type.
    return grad_a, grad_b, grad_c, grad_bias, grad_scale_a, grad_scale_b
