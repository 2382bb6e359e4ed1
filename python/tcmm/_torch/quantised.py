"""Products with block scales or 4-bit weights, and quantising, as operators.

Their options are Options and then Quantisation. The weights are frozen, so a backward pass is that
of an ordinary product, with each weight widened for the one product that needs it.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled

from tcmm import _native
from tcmm._quantised import Request, resolve_quantised
from tcmm._rules import SCALE_BLOCK, Inputs, Options, Quantisation
from tcmm._torch import derivatives
from tcmm._torch.dequantised import APPLY_BLOCK_SCALES, UNPACK_WEIGHT, spread_blocks
from tcmm._torch.matmul import (
    EXTENDED_ARGUMENTS,
    Matmul,
    autocast_extended,
    keeps_preactivation,
    multiply_into,
    product,
)
from tcmm._torch.product import Product, Tensors, Values

_ARGUMENTS = (
    f"{EXTENDED_ARGUMENTS}, int scale_block=0, SymInt[] layout=[], SymInt[] gate_layout=[],"
    " ScalarType? quantised_dtype=None, ScalarType? scale_dtype=None"
)
_OPTIONS = len(Options._fields)


def _parts(options: Values) -> tuple[Options, Quantisation]:
    return Options(*options[:_OPTIONS]), Quantisation(*options[_OPTIONS:])


def _empty_scales(values: Tensor, dtype: torch.dtype) -> Tensor:
    blocks = (values.shape[-1] + SCALE_BLOCK - 1) // SCALE_BLOCK
    return values.new_empty((*values.shape[:-1], blocks), dtype=dtype)


def _refuse_gradient(name: str) -> NoReturn:
    raise NotImplementedError(
        f"{name} has no derivative: to train through it, pass the unquantised tensor to the next"
        " product, with quantize_a=True"
    )


def _refuse_frozen(needs: Inputs, form: Quantisation) -> None:
    for name in ("b", "gate", "scale_a", "scale_b", "scale_gate") if form.scale_block else ():
        if getattr(needs, name):
            raise NotImplementedError(
                f"{name} requires a gradient, but with scale_block only a, c and the biases have"
                " one: detach it"
            )


def _widened(b: Tensor, scales: Tensor | None, form: Quantisation, dtype: torch.dtype) -> Any:
    if form.layout:
        return UNPACK_WEIGHT.call((b,), (form.layout, dtype)).mT
    return b.to(dtype) if scales is None else APPLY_BLOCK_SCALES.call((b, scales), (dtype,)).mT


def _weight_shape(stored: Sequence[int], form: Quantisation) -> tuple[int, ...]:
    return (*stored[:-1], *form.layout[:2]) if form.layout else tuple(stored)


def _form_for(b: Tensor, inputs: Inputs, form: Quantisation) -> Quantisation:
    """For a product of `b` alone, which is the b or the gate of `inputs`."""
    return form._replace(layout=form.layout if b is inputs.b else form.gate_layout, gate_layout=())


def _as_ordinary(inputs: Inputs, needs: Inputs, form: Quantisation) -> Inputs:
    """With no block scales, and with a function that widens each weight."""
    dtype = inputs.a.dtype if inputs.a.dtype.itemsize > 1 else torch.bfloat16
    is_read = needs.a or needs.scale_a or needs.scale_b or needs.scale_gate

    def maker(b: Tensor | None, scales: Tensor | None) -> Any:
        if b is None:
            return None
        if is_read:
            return partial(_widened, b, scales, _form_for(b, inputs, form), dtype)
        return partial(b.new_zeros((), dtype=dtype).expand, _weight_shape(b.shape, form))

    b, gate = maker(inputs.b, inputs.scale_b), maker(inputs.gate, inputs.scale_gate)
    if form.scale_block:
        inputs = inputs._replace(scale_a=None, scale_b=None, scale_gate=None)
    return inputs._replace(b=b, gate=gate)


class Quantised(Matmul):
    """A second result is the preactivation."""

    def ordinary(self, shapes: Inputs, options: Values) -> tuple[Inputs, Options]:
        named, form = _parts(options)
        return shapes._replace(b=_weight_shape(shapes.b, form)), named

    def input_gradients(
        self, inputs: Inputs, options: Values, needs: Inputs, z: Any, *grads: Any
    ) -> Tensors:
        named, form = _parts(options)
        _refuse_frozen(needs, form)
        if z is None and (inputs.gate is not None or named.activation is not None):

            def multiply(side: Tensors, linear: Values) -> Any:
                return QUANTISED.call(side, linear + _form_for(side[1], inputs, form))

            z = derivatives.repeat(multiply, inputs, named, torch.float32)
        ordinary = _as_ordinary(inputs, needs, form)
        found = Inputs(*derivatives.gradients(product, ordinary, named, needs, z, *grads))
        if needs.a and form.scale_block and inputs.scale_a is not None:
            return found._replace(a=found.a * spread_blocks(inputs.scale_a, inputs.a.shape[-1]))
        return found

    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        raise NotImplementedError(
            "products with scale_block or a Weight have gradients in reverse mode only"
        )

    def batched(self, tensors: Tensors, options: Values, dims: Sequence[int | None]) -> Any:
        """If only `a` is mapped, its items become a batch, and share one reading of the weight."""
        inputs = Inputs(*tensors)
        weight_rank = len(_weight_shape(inputs.b.shape, _parts(options)[1]))
        alone = all(dim is None for dim in dims[1:]) and inputs.ends is None
        if alone and inputs.a.dim() > weight_rank > 1:
            return self.call((inputs.a.movedim(dims[0], 0), *tensors[1:]), options)
        return Product.batched(self, tensors, options, dims)

    def shardings(self, specs: Sequence[Any], options: Values) -> list[tuple[list[Any], list[Any]]]:
        return Product.shardings(self, specs, options)


class QuantisedOut(Quantised):
    """The second result is the first's scales."""

    def empty_result(self, tensors: Tensors, options: Values) -> Any:
        values = QUANTISED.empty_result(tensors, options)
        return values, _empty_scales(values, _parts(options)[1].scale_dtype)

    def saved(self, tensors: Tensors, options: Values, result: Any) -> Tensors:
        return ()

    def gradients(
        self, saved: Tensors, options: Values, needs: Sequence[bool], *grads: Any
    ) -> Tensors:
        _refuse_gradient("quantize_out")

    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        _refuse_gradient("quantize_out")


class Quantize(Product):
    """A Product, so that asking for a derivative is an error."""

    def empty_result(self, tensors: Tensors, options: Values) -> Any:
        (x,), (dtype, scale_dtype) = tensors, options
        return x.new_empty(x.shape, dtype=dtype), _empty_scales(x, scale_dtype)

    def batched(self, tensors: Tensors, options: Values, dims: Sequence[int | None]) -> Any:
        if tensors[0].dim() == 1:
            raise ValueError("x needs a dimension, besides the one that vmap maps over")
        return self.call((tensors[0].movedim(dims[0], 0),), options)

    def saved(self, tensors: Tensors, options: Values, result: Any) -> Tensors:
        return ()

    def gradients(
        self, saved: Tensors, options: Values, needs: Sequence[bool], *grads: Any
    ) -> Tensors:
        _refuse_gradient("tcmm.quantize")

    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        _refuse_gradient("tcmm.quantize")


QUANTISED = Quantised(f"quantised_matmul({_ARGUMENTS}) -> Tensor", _native.matmul)
WITH_PREACTIVATION = Quantised(
    f"quantised_matmul_with_preactivation({_ARGUMENTS}) -> (Tensor, Tensor)",
    lambda framework, tensors, options: _native.matmul_if_fast(framework, tensors, options, True),
)
QUANTISED_OUT = QuantisedOut(
    f"matmul_and_quantize({_ARGUMENTS}) -> (Tensor, Tensor)", _native.matmul_and_quantize
)
QUANTIZE = Quantize(
    "quantize(Tensor x, ScalarType dtype, ScalarType scale_dtype) -> (Tensor, Tensor)",
    _native.quantize,
)


def _product(tensors: Tensors, options: Values) -> Any:
    if keeps_preactivation(tensors, options):
        return WITH_PREACTIVATION.call(tensors, options)[0]
    return QUANTISED.call(tensors, options)


def multiply_quantised(
    a: Any, b: Any, keywords: Values, extension: Values, outputs: Tensors, request: Request
) -> Any:
    """Takes the arguments of resolve_quantised."""
    writes = not (outputs[0] is outputs[1] is outputs[2] is None)
    if not writes and _is_any_autocast_enabled():
        a, b, keywords, extension = autocast_extended(a, b, keywords, extension)
    tensors, options = resolve_quantised(torch, a, b, keywords, extension, outputs, request)
    if writes:
        return multiply_into(outputs, tensors, options, _product, WITH_PREACTIVATION)
    return QUANTISED_OUT.call(tensors, options) if request[2] else _product(tensors, options)
