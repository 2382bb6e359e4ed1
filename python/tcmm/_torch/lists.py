"""A product whose a, b, c or out may be a list of matrices, and which may have a triangle.

Lists stay where they lie on the DIRECT and RECORDED routes. An operator gets them stacked.
"""

from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tcmm import _native
from tcmm._blas import first
from tcmm._rules import Inputs
from tcmm._torch.framework import DIRECT, DISPATCHED, RECORDED, TORCH
from tcmm._torch.matmul import (
    MATMUL,
    autocast,
    check_output,
    product,
    refuse_gradients,
    with_out_as_c,
)
from tcmm._torch.product import Tensors, Values
from tcmm._torch.triangle import TRIANGULAR, triangle_of

Lengths = list[int | None]  # None for an operand that is no list


def _flattened(operands: Tensors) -> Tensors:
    return tuple(x for each in operands for x in (each if isinstance(each, list) else [each]))


def _grouped(flat: Any, lengths: Lengths) -> Tensors:
    rest = iter(flat)
    return tuple(next(rest) if n is None else list(islice(rest, n)) for n in lengths)


def _lengths(operands: Tensors) -> Lengths:
    return [len(x) if isinstance(x, list) else None for x in operands]


def autocast_factors(a: Any, b: Any) -> Tensors:
    if not _is_any_autocast_enabled():
        return a, b
    return _grouped(autocast(*_flattened((a, b))), _lengths((a, b)))


def _stacked(name: str, operand: Any) -> Any:
    """Refuses what torch.stack would convert, or refuse without naming the operand."""
    if not isinstance(operand, list):
        return operand
    for i, x in enumerate(operand):
        if not isinstance(x, Tensor):
            raise TypeError(f"{name}[{i}] is a {type(x).__name__}, but must be a tensor")
        if x.dim() != 2:
            raise ValueError(f"{name}[{i}] has {x.dim()} dimensions, but must be a matrix")
        for trait, error in ("dtype", TypeError), ("shape", ValueError), ("device", ValueError):
            own, wanted = getattr(x, trait), getattr(operand[0], trait)
            if own != wanted:
                raise error(f"{name}[{i}] has {trait} {own}, but {name}[0] has {wanted}")
    return torch.stack(operand)


def _stacked_inputs(inputs: Tensors) -> Tensors:
    """The lists are among a, b and c."""
    return (*map(_stacked, Inputs._fields[:3], inputs[:3]), *inputs[3:])


class TcmmListedMatmul(torch.autograd.Function):
    """Keeps the matrices themselves, so that only the backward pass holds a stack of them."""

    @staticmethod
    def forward(ctx: Any, settings: tuple[Lengths, Values, str | None], *flat: Any) -> Any:
        lengths, options, triangle = ctx.settings = settings
        result = _native.blas_matmul(TORCH, _grouped(flat, lengths), options, None, triangle)
        ctx.save_for_backward(*flat)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        lengths, options, triangle = ctx.settings
        inputs = _stacked_inputs(_grouped(ctx.saved_tensors, lengths))
        needs = [any(_flattened((x,))) for x in _grouped(ctx.needs_input_grad[1:], lengths)]
        if triangle is None:
            found = MATMUL.gradients(inputs, options, needs, grad)
        else:
            found = TRIANGULAR.gradients(inputs, (*options, triangle), needs, grad)
        flat: list[Any] = [None]
        for each, n in zip(found, lengths, strict=True):
            flat += [each] if n is None else [None] * n if each is None else each.unbind()
        return tuple(flat)


def _is_capturing(like: Tensor) -> bool:
    """A CUDA graph would fetch the addresses from the host at each replay, long after the call."""
    if not like.is_cuda:
        return False
    with torch.cuda.device(like.device):
        return bool(torch.cuda.is_current_stream_capturing())


def _of_stacks(inputs: Tensors, options: Values, triangle: str | None) -> Any:
    if triangle is None:
        return product(inputs, options)
    return TRIANGULAR.call(inputs, (*options, triangle))


def _copy_into(out: Any, inputs: Tensors, options: Values, triangle: str | None) -> None:
    held = _stacked("out", out)
    result = _of_stacks(*with_out_as_c(held, inputs, options), triangle)
    check_output("out", held, result)
    if triangle is not None:
        result = result.where(triangle_of(torch.ones_like(held, dtype=torch.bool), triangle), held)
    if isinstance(out, list):
        for i, each in enumerate(out):
            each.copy_(result[i])
    else:
        out.copy_(result)


def multiply(inputs: Tensors, options: Values, out: Any, triangle: str | None) -> Any:
    """Returns the result if there is no `out`."""
    everything = _flattened((*inputs, out))
    has_lists = any(isinstance(x, list) for x in (*inputs[:3], out))
    way = DISPATCHED if is_dynamo_compiling() else _native.route(everything)
    if way != DISPATCHED and has_lists and _is_capturing(first(inputs[0])):
        way = DISPATCHED
    if way == DIRECT:
        torch._C._increment_version([x for x in _flattened((out,)) if isinstance(x, Tensor)])
        return _native.blas_matmul(TORCH, inputs, options, out, triangle)
    if out is not None:
        refuse_gradients("out", everything)
        return _copy_into(out, _stacked_inputs(inputs), options, triangle)
    if way == RECORDED and has_lists:
        return TcmmListedMatmul.apply((_lengths(inputs), options, triangle), *_flattened(inputs))
    return _of_stacks(_stacked_inputs(inputs), options, triangle)
