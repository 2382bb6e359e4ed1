"""The derivatives of any product in both modes: those of its activation or gate, and then those of
the one or two linear products under that. `multiply` takes Inputs and Options."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tcmm._native import route
from tcmm._rules import CONSTANT_B, GATE_LIMIT, PRECISION, Inputs, Options
from tcmm._torch import activations, dense_gradients, grouped_gradients
from tcmm._torch.dense_gradients import Multiply, sum_type
from tcmm._torch.framework import DIRECT
from tcmm._torch.product import is_differentiating
from tcmm._torch.steps import ACTIVATION_GRADIENT, gate_and_up


def sides(inputs: Inputs) -> tuple[Inputs, Inputs]:
    """A gated product's inputs, or what it has for each input, as those of gate and of up."""
    up = inputs._replace(gate=None, gate_bias=None, scale_gate=None)
    return up._replace(b=inputs.gate, bias=inputs.gate_bias, scale_b=inputs.scale_gate), up


def linear(options: Options, dtype: torch.dtype) -> Options:
    """It leaves out constant_b, which holds only for the call that promised it."""
    method: tuple[Any, ...] = options[PRECISION:CONSTANT_B]
    return Options(dtype, options.alpha, options.beta, None, *method)


def repeat(multiply: Multiply, inputs: Inputs, options: Options, dtype: torch.dtype) -> Tensor:
    """The preactivation, where the forward pass did not keep it."""
    if inputs.gate is None:
        return multiply(inputs, linear(options, dtype))
    return activations.joined(*(multiply(each, linear(options, dtype)) for each in sides(inputs)))


# ---- Forward mode ----


def _linear_tangent(
    multiply: Multiply, inputs: Inputs, options: Options, tangents: Inputs
) -> Tensor:
    """Before its activation, the result is linear in each input."""
    options = linear(options, sum_type(options.out_dtype))
    factors = inputs._replace(c=None, bias=None)
    terms = []
    for name in "a", "b", "scale_a", "scale_b":
        if getattr(tangents, name) is not None:
            change = getattr(tangents, name).to(getattr(inputs, name).dtype)
            terms.append(multiply(factors._replace(**{name: change}), options._replace(beta=0.0)))
    if tangents.c is not None or tangents.bias is not None or not terms:
        # With an alpha of 0, the product only broadcasts and adds these.
        addends = inputs._replace(c=tangents.c, bias=tangents.bias)
        beta = 0.0 if tangents.c is None else options.beta
        terms.append(multiply(addends, options._replace(alpha=0.0, beta=beta)))
    return sum(terms[1:], terms[0])


def tangents_of(
    multiply: Multiply, inputs: Inputs, options: Options, tangents: Inputs, with_z: bool
) -> Any:
    """The result's tangent, and on request the preactivation's too."""
    if inputs.gate is None:
        of_z = total = _linear_tangent(multiply, inputs, options, tangents)
        if options.activation is not None:
            z = repeat(multiply, inputs, options, torch.float32)
            total = activations.times_slope(of_z, z, options.activation)
    else:
        of_gate, of_up = (
            _linear_tangent(multiply, side, options, changes)
            for side, changes in zip(sides(inputs), sides(tangents), strict=True)
        )
        z = repeat(multiply, inputs, options, torch.float32)
        by_gate, by_up = activations.times_gate_slopes(of_gate, of_up, z, options)
        of_z, total = activations.joined(of_gate, of_up), by_gate + by_up

    def own(x: Tensor) -> Tensor:
        """A copy, since an in-place operation on a result changes its tangent in place too."""
        return x.to(options.out_dtype, memory_format=torch.contiguous_format, copy=True)

    return (own(total), own(of_z)) if with_z else own(total)


# ---- Reverse mode ----


def _working_gradient(grad: Tensor, inputs: Inputs) -> Tensor:
    """The gradient, in a type in which scaling it or applying a slope loses no range."""
    if inputs.scale_a is not None or inputs.scale_b is not None or inputs.scale_gate is not None:
        return grad.float()
    dtype = inputs.a.dtype
    return grad if grad.dtype == (dtype if dtype.itemsize > 1 else torch.bfloat16) else grad.float()


def _is_plain(*tensors: Any) -> bool:
    """Whether the library's own step can serve. A compiler does better with PyTorch's."""
    return not is_differentiating() and route(tensors) == DIRECT


def _linear_gradients(
    multiply: Multiply, inputs: Inputs, options: Options, needs: Sequence[bool], grad: Tensor
) -> tuple[Any, ...]:
    if callable(inputs.b):
        inputs = inputs._replace(b=inputs.b())
    rules = dense_gradients if inputs.ends is None else grouped_gradients
    found: tuple[Any, ...] = rules.gradients(multiply, inputs, options, needs, grad)
    return found


def _one_weight(gate: Tensor, up: Tensor, dim: int) -> tuple[Tensor | None, str]:
    """The weight of which gate and up are views, if there is one, and their order along `dim`."""
    same_memory = gate.untyped_storage().data_ptr() == up.untyped_storage().data_ptr()
    if not same_memory or gate.stride() != up.stride() or up.dim() < 2:
        return None, "gate_first"
    shape, strides = list(up.shape), list(up.stride())
    gap, span = int(up.storage_offset() - gate.storage_offset()), shape[dim] * strides[dim]
    shape[dim] *= 2
    if gap == span:
        return gate.as_strided(shape, strides), "gate_first"
    if gap == -span:
        return up.as_strided(shape, strides), "up_first"
    if 2 * gap != strides[dim]:
        return None, "gate_first"
    strides[dim] = gap
    return gate.as_strided(shape, strides), "alternating"


def _total(x: Tensor | None, y: Tensor | None) -> Tensor | None:
    return x if y is None else y if x is None else x + y


def _gated_gradients(
    multiply: Multiply,
    inputs: Inputs,
    options: Options,
    needs: Inputs,
    z: Tensor,
    grad: Tensor,
    grad_z: Tensor | None,
) -> tuple[Any, ...]:
    weight, dim = None, -2 if options.transpose_b else -1
    if grad_z is None and grad.dim() > 0 and _is_plain(grad, z, *inputs):
        order = "gate_first"
        if inputs.scale_b is None and inputs.scale_gate is None and not callable(inputs.b):
            weight, order = _one_weight(inputs.gate, inputs.b, dim)
        both = ACTIVATION_GRADIENT.call(
            (grad, z), (order, options.activation, *options[GATE_LIMIT:])
        )
        of_gate, of_up = gate_and_up(both, order)
    else:
        of_gate, of_up = activations.times_gate_slopes(grad, grad, z, options)
        if grad_z is not None:
            direct = activations.halves(grad_z)
            of_gate, of_up = of_gate + direct[0], of_up + direct[1]

    options = linear(options, options.out_dtype)
    rest = needs if weight is None else needs._replace(a=False, b=False, gate=False)
    chained = rest.a and not callable(inputs.b) and dense_gradients.can_chain(inputs, of_up)
    rest = rest._replace(a=False) if chained else rest
    gate, up = (
        Inputs(*_linear_gradients(multiply, side, options, wanted, change))
        for side, wanted, change in zip(sides(inputs), sides(rest), (of_gate, of_up), strict=True)
    )
    found = up._replace(
        a=_total(gate.a, up.a),
        scale_a=_total(gate.scale_a, up.scale_a),
        gate=gate.b,
        gate_bias=gate.bias,
        scale_gate=gate.scale_b,
    )
    if chained:
        return found._replace(a=dense_gradients.chained(multiply, inputs, options, of_gate, of_up))
    if weight is None:
        return found
    wanted = (needs.a, needs.b or needs.gate, False, False, False, False)
    whole = sides(inputs)[1]._replace(b=weight, bias=None)
    grad_a, grad_weight = _linear_gradients(multiply, whole, options, wanted, both)[:2]
    grad_gate, grad_up = gate_and_up(grad_weight, order, dim) if wanted[1] else (None, None)
    return found._replace(a=grad_a, b=grad_up, gate=grad_gate)


def gradients(
    multiply: Multiply,
    inputs: Inputs,
    options: Options,
    needs: Inputs,
    z: Tensor | None,
    grad: Tensor | None,
    grad_z: Tensor | None = None,
) -> tuple[Any, ...]:
    """`z` is the preactivation if it was kept. For ReLU with no gate, the result does as well.

    Only higher derivatives give z a gradient of its own. Given z, b and gate may be functions that
    make them, so that each exists only for its own products.
    """
    if options.constant_b:  # the promise was for the forward product's place in the stream
        options = options._replace(constant_b=False)
    if grad is None:
        assert z is not None
        grad = torch.zeros_like(z if inputs.gate is None else activations.halves(z)[0])
    grad = _working_gradient(grad, inputs)
    if inputs.gate is not None or options.activation is not None:
        z = repeat(multiply, inputs, options, grad.dtype) if z is None else z
        if inputs.gate is not None:
            return _gated_gradients(multiply, inputs, options, needs, z, grad, grad_z)
        z = z if options.activation == "relu" else activations.finite(z)
        if _is_plain(grad, z):
            grad = ACTIVATION_GRADIENT.call((grad, z), (None, options.activation, 0.0, 0.0, 0.0))
        else:
            grad = activations.times_slope(grad, z.to(grad.dtype), options.activation)
    grad = grad if grad_z is None else grad + grad_z
    return _linear_gradients(multiply, inputs, options, needs, grad)
