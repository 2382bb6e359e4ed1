"""What linear layers, gated MLPs and experts compute with a Matrix.

As in tcmm.torch.convert, a module keeps its identity and takes a subclass of the same name.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled

from tcmm._checkpoints.matrix import Matrix, Pair, Rows
from tcmm._experts_gates import gate_keywords, name_or_itself
from tcmm._torch.converted import came_straight_from_tcmm, converted_class, is_observed
from tcmm._torch.gated_form import gated_form
from tcmm._torch.matmul import autocast
from tcmm._torch.pairs import COMBINE, GATHER_TOKENS
from tcmm._torch.product import may_need_gradients
from tcmm._torch.steps import SORT_PAIRS


def _narrowed(x: Tensor) -> Any:
    return autocast(x)[0] if _is_any_autocast_enabled() else x


def _gated(
    rows: Rows, gate: Matrix, up: Matrix, biases: tuple[Any, Any], reader: Any, **keywords: Any
) -> Rows:
    """The gated product, already quantised if the Matrix that is its `reader` would do that."""
    b, scale = gate.operand()
    keywords.update(gate=b, scale_gate=scale, gate_bias=biases[0])
    if (
        isinstance(reader, Matrix)
        and reader.input_scale_type is up.input_scale_type is not None
        and not may_need_gradients((rows.values, *biases))
    ):
        values, scales = up.forward(rows, biases[1], quantize_out=True, **keywords)
        return Rows(values, rows.ends, None, scales, rows.values.dtype)
    return Rows(up.forward(rows, biases[1], **keywords), rows.ends)


def linear(original: Any) -> Callable[..., Any]:
    def forward(self: Any, input: Tensor) -> Any:
        return self.weight.forward(Rows(_narrowed(input)), self.bias)

    return forward


def gated_mlp(original: Any) -> Callable[..., Any]:
    form, quantised_linear = gated_form(original), converted_class(linear, nn.Linear)
    gate_name, up_name, after = form.gate, form.up, form.after

    def may_bypass(layer: Any) -> bool:
        return type(layer) is quantised_linear and not is_observed(layer)

    def whole_mlp(self: Any, x: Tensor) -> Any:
        gate, up = getattr(self, gate_name), getattr(self, up_name)
        activation: Any = form.activation
        if form.activation_is_attribute:
            activation = name_or_itself(getattr(self, activation))
        if not (may_bypass(gate) and may_bypass(up) and isinstance(activation, str)):
            return original.forward(self, x)
        gate, up, biases = gate.weight, up.weight, (gate.bias, up.bias)
        if isinstance(up, Pair):
            biases = up.biases(biases[1])
            gate, up = up.gate, up.up
        elif gate is up:  # one weight that could not be cut in two
            return original.forward(self, x)
        if not (isinstance(up, Matrix) and up.takes_gate(gate)):
            return original.forward(self, x)

        layers = [getattr(self, name) for name in after]
        down = layers.pop(0) if layers and may_bypass(layers[0]) else None
        reader = None if down is None else down.weight
        rows = _gated(Rows(_narrowed(x)), gate, up, biases, reader, activation=activation)
        if down is None:
            result = rows.values
        elif isinstance(reader, Matrix) and came_straight_from_tcmm(rows.values, biases):
            result = reader.forward(rows, down.bias, constant_b=True)
        else:
            result = down.weight.forward(rows, down.bias)
        for layer in layers:
            result = layer(result)
        return result

    def forward(self: Any, x: Tensor) -> Any:
        return whole_mlp(self, x)

    # Callers may pass the input by the name that the original gives it.
    names = original.forward.__code__.co_varnames[:2]
    forward.__code__ = forward.__code__.replace(co_varnames=names)
    return forward


def _activated(module: Any, rows: Rows) -> Rows:
    """The experts' first product, with its activation or its gate."""
    up = module.gate_up_proj if module.has_gate else module.up_proj
    bias = None
    if module.has_bias:
        bias = module.gate_up_proj_bias if module.has_gate else module.up_proj_bias
    keywords = gate_keywords(module)
    order, function = keywords.pop("gate", None), keywords["activation"]
    if isinstance(function, str):
        if not module.has_gate:
            return Rows(up.forward(rows, bias, activation=function), rows.ends)
        if isinstance(up, Pair) and up.order == order and up.up.takes_gate(up.gate):
            return _gated(rows, up.gate, up.up, up.biases(bias), module.down_proj, **keywords)
        function = module._apply_gate
    return Rows(function(up.forward(rows, bias)).to(rows.values.dtype), rows.ends)


def experts(original: Any) -> Callable[..., Any]:
    def forward(
        self: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
    ) -> Any:
        x, down = _narrowed(hidden_states), self.down_proj
        ends, row_tokens, pair_rows = SORT_PAIRS.call((top_k_index,), (down.shape[0],))
        if torch.is_grad_enabled() and x.requires_grad:
            # This gather's gradient adds each token's rows in a fixed order.
            rows = Rows(GATHER_TOKENS.call((x, pair_rows, row_tokens), ()), ends)
        else:
            rows = Rows(x, ends, row_tokens)
        y = down.forward(_activated(self, rows), self.down_proj_bias if self.has_bias else None)
        result = COMBINE.call((y, pair_rows, row_tokens, top_k_weights), ())
        return result.to(hidden_states.dtype)

    return forward
