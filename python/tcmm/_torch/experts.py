"""One experts layer as one operator, with a backward pass of its own.

routing = sort_pairs(choices)       ends, row_tokens and pair_rows, end to end
z, h    = gated product of x        gathered as it is loaded; z is the preactivation
y       = product of h
result  = combine(y, weights)
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tcmm import _native
from tcmm._rules import (
    GATE_LIMIT,
    Activation,
    GateOrder,
    Inputs,
    Options,
    Precision,
    gate_constants,
)
from tcmm._torch import activations
from tcmm._torch.grouped_gradients import group_sums, grouped, weight_gradient
from tcmm._torch.matmul import EXTENDED, WITH_PREACTIVATION, autocast, product
from tcmm._torch.pairs import COMBINE, GATHER_TOKENS
from tcmm._torch.product import Product, Tensors, Values, is_differentiating, may_need_gradients
from tcmm._torch.steps import ACTIVATION_GRADIENT, SORT_PAIRS, gate_and_up


class Layer(NamedTuple):
    x: Any
    choices: Any
    weights: Any
    up: Any
    down: Any
    up_bias: Any
    down_bias: Any


class Settings(NamedTuple):
    gate: str | None
    transposed: bool
    activation: str | None
    gate_limit: float
    gate_slope: float
    up_offset: float
    precision: str
    reproducible: bool


_ARGUMENTS = (
    "Tensor x, Tensor choices, Tensor weights, Tensor up, Tensor down, Tensor? up_bias,"
    " Tensor? down_bias, str? gate, bool transposed, str? activation, float gate_limit,"
    " float gate_slope, float up_offset, str precision, bool reproducible"
)


class Kept(NamedTuple):
    """What the backward pass needs from the forward one."""

    ends: Tensor
    row_tokens: Tensor
    pair_rows: Tensor
    z: Any
    h: Any
    y: Any


def _plain(layer: Layer, settings: Settings) -> Options:
    method = (settings.precision, False, settings.reproducible, None, not settings.transposed)
    return Options(layer.x.dtype, 1.0, 0.0, None, *method)


def _activated(layer: Layer, settings: Settings) -> Options:
    plain = _plain(layer, settings)
    return Options._make((*plain[:3], settings.activation, *plain[4:-3], *settings[3:6]))


def _first_inputs(rows: Any, layer: Layer, settings: Settings, ends: Any) -> Inputs:
    """The gated product's inputs, or their tangents."""
    gate = up = gate_bias = bias = None
    if layer.up is not None:
        gate, up = gate_and_up(layer.up, settings.gate, -1 if settings.transposed else -2)
    if layer.up_bias is not None:
        gate_bias, bias = gate_and_up(layer.up_bias, settings.gate)
    return Inputs(rows, up, bias=bias, gate=gate, gate_bias=gate_bias, ends=ends)


def _in_steps(layer: Layer, settings: Settings, function: Any = None) -> tuple[Tensor, Kept]:
    """The gathered x and the rest, by differentiable calls. `function` replaces the activation."""
    ends, row_tokens, pair_rows = SORT_PAIRS.call((layer.choices,), (layer.up.shape[0],))
    rows = GATHER_TOKENS.call((layer.x, pair_rows, row_tokens), ())
    inputs, plain = _first_inputs(rows, layer, settings, ends), _plain(layer, settings)
    if function is None:
        h, z = WITH_PREACTIVATION.call(inputs, _activated(layer, settings))
    else:
        z = product(inputs, plain)
        h = function(z).to(z.dtype)
    y = product(grouped(h, layer.down, ends, bias=layer.down_bias), plain)
    return rows, Kept(ends, row_tokens, pair_rows, z, h, y)


def _through_activation(grad: Tensor, z: Tensor, order: str | None, options: Options) -> Any:
    """The gradient of z, with the gate's columns and up's in the order of their weights."""
    if not is_differentiating():
        return ACTIVATION_GRADIENT.call(
            (grad, z), (order, options.activation, *options[GATE_LIMIT:])
        )
    if order is None:
        return activations.times_slope(grad, z, options.activation)
    gate, up = activations.times_gate_slopes(grad, grad, z, options)
    if order == "alternating":
        return torch.stack((gate, up), 2).flatten(1)
    return torch.cat((gate, up) if order == "gate_first" else (up, gate), 1)


def _backward(layer: Layer, settings: Settings, needs: Layer, kept: Kept, grad: Tensor) -> Layer:
    """`change` goes back through the layer, so that each step's input is freed after it."""
    ends, row_tokens, pair_rows, z, h, y = kept
    forward = _plain(layer, settings)
    backward = forward._replace(transpose_b=settings.transposed)
    grad_x = grad_up = grad_down = grad_up_bias = grad_down_bias = None

    change, _, _, grad_weights = COMBINE.gradients(
        (y, pair_rows, row_tokens, layer.weights), (), (True, False, False, needs.weights), grad
    )
    if needs.down:
        grad_down = weight_gradient(product, h, change, ends, layer.down, forward)
    if needs.down_bias:
        grad_down_bias = group_sums(product, change, ends, layer.down_bias.dtype)
    if needs.x or needs.up or needs.up_bias:
        change = product(grouped(change, layer.down, ends), backward)
        change = _through_activation(change, z, settings.gate, _activated(layer, settings))
    if needs.up:
        rows = GATHER_TOKENS.call((layer.x, pair_rows, row_tokens), ())
        grad_up = weight_gradient(product, rows, change, ends, layer.up, forward)
        del rows
    if needs.up_bias:
        grad_up_bias = group_sums(product, change, ends, layer.up_bias.dtype)
    if needs.x:
        change = product(grouped(change, layer.up, ends), backward)
        grad_x = COMBINE.call((change, pair_rows, row_tokens, None), ())
    return Layer(grad_x, None, grad_weights, grad_up, grad_down, grad_up_bias, grad_down_bias)


def _tangent(layer: Layer, settings: Settings, changes: Layer) -> Any:
    rows, (ends, row_tokens, pair_rows, _, h, y) = _in_steps(layer, settings)
    of_rows = (
        None if changes.x is None else GATHER_TOKENS.call((changes.x, pair_rows, row_tokens), ())
    )
    of_h = EXTENDED.tangent(
        _first_inputs(rows, layer, settings, ends),
        _activated(layer, settings),
        _first_inputs(of_rows, changes, settings, None),
    )
    of_y = EXTENDED.tangent(
        grouped(h, layer.down, ends, bias=layer.down_bias),
        _plain(layer, settings),
        Inputs(of_h, changes.down, bias=changes.down_bias),
    )
    tensors = (y, pair_rows, row_tokens, layer.weights)
    return COMBINE.tangent(tensors, (), (of_y, None, None, changes.weights))


class Experts(Product):
    """For training, the result is followed by routing, z, h and y."""

    has_scratch_results = True

    def __init__(self, name: str, keeps: bool) -> None:
        def kernel(framework: Any, tensors: Tensors, options: Values) -> Any:
            return _native.experts(
                framework, tensors, options, tensors[0].dtype, torch.int32, keeps
            )

        results = "(Tensor, Tensor, Tensor, Tensor, Tensor)" if keeps else "Tensor"
        super().__init__(f"{name}({_ARGUMENTS}) -> {results}", kernel)
        self._keeps = keeps

    def empty_result(self, tensors: Tensors, options: Values) -> Any:
        layer, settings = Layer(*tensors), Settings(*options)
        experts, outputs, width = (layer.down.mT if settings.transposed else layer.down).shape
        result = layer.x.new_empty((layer.x.shape[0], outputs))
        if not self._keeps:
            return result
        pairs = layer.choices.numel()
        routing = result.new_empty(experts + 2 * pairs, dtype=torch.int32)
        z = (pairs, width) if settings.gate is None else (pairs, 2, width)
        return result, routing, *map(result.new_empty, (z, (pairs, width), (pairs, outputs)))

    def saved(self, tensors: Tensors, options: Values, result: Any) -> Tensors:
        if not self._keeps:
            return tensors
        layer, (_, routing, z, h, y) = Layer(*tensors), result
        h, y = h if layer.down.requires_grad else None, y if layer.weights.requires_grad else None
        return *tensors, routing, z, h, y

    def gradients(
        self, saved: Tensors, options: Values, needs: Sequence[bool], *grads: Any
    ) -> Tensors:
        layer, settings = Layer(*saved[: len(needs)]), Settings(*options)
        if self._keeps and not is_differentiating():
            routing, *matrices = saved[len(needs) :]
            pairs = layer.choices.numel()
            ends, row_tokens, pair_rows = routing.split((layer.up.shape[0], pairs, pairs))
            kept = Kept(ends, row_tokens, pair_rows.view(layer.choices.shape), *matrices)
        else:
            # What was kept has no derivatives, so higher ones need the forward pass again.
            kept = _in_steps(layer, settings)[1]
        return tuple(_backward(layer, settings, Layer(*needs), kept, grads[0]))

    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        change = _tangent(Layer(*tensors), Settings(*options), Layer(*tangents))
        return (change, None, None, None, None) if self._keeps else change

    def flops(self, shapes: Sequence[Any], options: Values) -> int:
        layer = Layer(*shapes)
        each: int = layer.up[1] * layer.up[2] + layer.down[1] * layer.down[2]
        pairs: int = layer.choices[0] * layer.choices[1]
        return 2 * pairs * each


EXPERTS = Experts("experts", keeps=False)
EXPERTS_FOR_TRAINING = Experts("experts_for_training", keeps=True)


def experts(
    x: Tensor,
    choices: Tensor,
    weights: Tensor,
    up: Tensor,
    down: Tensor,
    *,
    up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    gate: GateOrder | None = "gate_first",
    activation: Activation | Callable[[Tensor], Tensor] | None = "silu",
    gate_limit: float | None = None,
    gate_slope: float | None = None,
    up_offset: float | None = None,
    transposed: bool = False,
    precision: Precision = "f32",
    reproducible: bool = False,
) -> Tensor:
    """One mixture-of-experts layer: the sum over j of weights[t, j] * expert(choices[t, j], x[t]).

    Expert e is down[e] @ (activation(g) * u) + down_bias[e], where up[e] @ x[t] + up_bias[e] holds
    both g and u. Nothing waits for the GPU, and the same call always gives the same bits.

    Args:
        x: (tokens, hidden), of float16, bfloat16 or float32.
        choices: (tokens, top_k), of int32 or int64. An index that names no expert adds nothing.
        weights: (tokens, top_k), the router's.
        up, down: (experts, 2 * width, hidden) and (experts, hidden, width), of x's type.
        gate: where the gate's outputs lie among those of `up`. With None there is no gate, and
            `up` has `width` outputs.
        activation: one of tcmm.matmul's. Or a function, which replaces the gate too: it gets all of
            up's outputs, with a row for each choice, and returns down's inputs.
        gate_limit, gate_slope, up_offset, precision, reproducible: as in tcmm.matmul.
        transposed: whether the last two dimensions of `up` and `down` are swapped.
    """
    if not isinstance(x, Tensor):
        raise TypeError(f"x is a {type(x).__name__}, but must be a tensor")
    if _is_any_autocast_enabled():
        x, up, down = autocast(x, up, down)
    tensors = (x, choices, weights, up, down, up_bias, down_bias)
    constants = gate_constants(gate, gate_limit, gate_slope, up_offset)
    options = (gate, transposed, activation, *constants, precision, reproducible)
    if callable(activation):
        if constants != (0, 0, 0):
            raise ValueError("gate_limit, gate_slope and up_offset need an activation with a name")
        if x.dim() != 2 or choices.shape[:-1] != x.shape[:1] or weights.shape != choices.shape:
            shapes = f"{tuple(x.shape)}, {tuple(choices.shape)} and {tuple(weights.shape)}"
            raise ValueError(
                f"x, choices and weights have shapes {shapes}, but must be (tokens, hidden),"
                " (tokens, top_k) and (tokens, top_k)"
            )
        settings = Settings(None, transposed, None, 0.0, 0.0, 0.0, precision, reproducible)
        kept = _in_steps(Layer(*tensors), settings, activation)[1]
        result = COMBINE.call((kept.y, kept.pair_rows, kept.row_tokens, weights), ())
    elif may_need_gradients(tensors):
        result = EXPERTS_FOR_TRAINING.call(tensors, options)[0]
    else:
        result = EXPERTS.call(tensors, options)
    return cast(Tensor, result)
