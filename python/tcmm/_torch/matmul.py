"""Dense, grouped and gated products: torch.ops.tcmm.matmul and its other forms."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tcmm import _native
from tcmm._rules import (
    ACTIVATION,
    ALPHA,
    BETA,
    CONSTANT_B,
    GATE_LIMIT,
    OUT_DTYPE,
    Inputs,
    Options,
    product_shape,
    resolve,
    resolve_extended,
    with_constant_b,
)
from tcmm._torch import activations, derivatives, dimensions, unfused
from tcmm._torch.dense_gradients import Multiply
from tcmm._torch.framework import DIRECT, TORCH
from tcmm._torch.product import Product, Tensors, Values, may_need_gradients

# The fields of Inputs, and then those of Options.
_INPUTS = "Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b"
_OPTIONS = (
    "ScalarType out_dtype, float alpha, float beta, str? activation, str precision,"
    " bool fast_accumulate, bool reproducible, str? engine, bool transpose_b=False,"
    " bool constant_b=False"
)
DENSE_ARGUMENTS = f"{_INPUTS}, {_OPTIONS}"
IMAGINARY_PARTS = "float alpha_imag=0.0, float beta_imag=0.0"
EXTENDED_ARGUMENTS = (
    f"{_INPUTS}, Tensor? gate, Tensor? gate_bias, Tensor? scale_gate, Tensor? ends, Tensor? rows,"
    f" {_OPTIONS}, float gate_limit=0.0, float gate_slope=0.0, float up_offset=0.0"
)
GATE, ENDS = map(Inputs._fields.index, ("gate", "ends"))
PLAIN = (torch.nn.Parameter, Tensor)
_WIDE_FLOATS = (torch.float32, torch.float16, torch.bfloat16)


class Matmul(Product):
    """The rules of all these operators. A second result is the preactivation."""

    def _dispatch(self, tensors: Tensors, options: Values) -> Any:
        """A subclass, a mode or a transform may copy b on the way, which breaks the promise."""
        if options[CONSTANT_B] and not (
            is_dynamo_compiling() and all(x is None or type(x) in PLAIN for x in tensors)
        ):
            options = (*options[:CONSTANT_B], False, *options[GATE_LIMIT:])
        return super()._dispatch(tensors, options)

    def ordinary(self, shapes: Inputs, options: Values) -> tuple[Inputs, Options]:
        """The shapes of the matrices that the inputs stand for, and the options of any product."""
        return shapes, Options(*options)

    def empty_result(self, tensors: Tensors, options: Values) -> Any:
        inputs = Inputs(*tensors)
        shapes, named = self.ordinary(unfused.shapes_of(inputs), options)
        shape = product_shape(shapes, named.transpose_b)
        result = inputs.a.new_empty(shape, dtype=named.out_dtype)
        if self.result_count == 1:
            return result
        kept = shape if inputs.gate is None else activations.gated_shape(shape)
        return result, result.new_empty(kept)

    def saved(self, tensors: Tensors, options: Values, result: Any) -> Tensors:
        if self.result_count == 2:
            return *tensors, result[1]
        # FP8 rounds too many positive values to zero to show where ReLU passed them.
        if options[ACTIVATION] == "relu" and result.element_size() > 1 and not _is_gated(tensors):
            return *tensors, result
        return tensors

    def gradients(
        self, saved: Tensors, options: Values, needs: Sequence[bool], *grads: Any
    ) -> Tensors:
        given = len(needs)
        inputs, z = Inputs(*saved[:given]), saved[given] if len(saved) > given else None
        found = self.input_gradients(inputs, options, Inputs(*needs), z, *grads)
        return found[:given] + (None,) * (given - len(found))

    def input_gradients(
        self, inputs: Inputs, options: Values, needs: Inputs, z: Any, *grads: Any
    ) -> Tensors:
        return derivatives.gradients(product, inputs, Options(*options), needs, z, *grads)

    def tangent(self, tensors: Tensors, options: Values, tangents: Tensors) -> Any:
        return derivatives.tangents_of(
            product, Inputs(*tensors), Options(*options), Inputs(*tangents), self.result_count == 2
        )

    def batched(self, tensors: Tensors, options: Values, dims: Sequence[int | None]) -> Any:
        if Inputs(*tensors).ends is not None:
            return super().batched(tensors, options, dims)
        given = len(options)
        return dimensions.batched(
            lambda full, named: self.call(full, named[:given]), tensors, Options(*options), dims
        )

    def flops(self, shapes: Sequence[Any], options: Values) -> int:
        inputs, named = self.ordinary(Inputs(*shapes), options)
        shape = product_shape(inputs, named.transpose_b)
        k: int = inputs.a[-1]
        elements = math.prod(shape if inputs.ends is None else shape[-2:])
        return 2 * k * elements * (1 if inputs.gate is None else 2)

    def shardings(self, specs: Sequence[Any], options: Values) -> list[tuple[list[Any], list[Any]]]:
        shapes = Inputs(*(None if spec is None else spec.shape for spec in specs))
        if shapes.ends is not None:
            return super().shardings(specs, options)
        ways = dimensions.shardings(shapes, Options(*options), self.result_count == 2)
        return [(results, inputs[: len(specs)]) for results, inputs in ways]


class WithComplexFactors(Matmul):
    """Its schema ends in IMAGINARY_PARTS, since DTensor cannot take a complex Scalar."""

    def in_schema(self, options: Values) -> Values:
        alpha, beta = (
            (x.real, x.imag) if isinstance(x, complex) else (x, 0.0)
            for x in options[ALPHA:ACTIVATION]
        )
        return options[OUT_DTYPE], alpha[0], beta[0], *options[ACTIVATION:], alpha[1], beta[1]

    def split(self, arguments: Values) -> tuple[Tensors, Values]:
        tensors, options = super().split(arguments)
        parts = zip(options[ALPHA:ACTIVATION], options[-2:], strict=True)
        factors = (complex(real, imag) if imag else real for real, imag in parts)
        return tensors, (options[OUT_DTYPE], *factors, *options[ACTIVATION:-2])


class Dense(Matmul):
    def _dispatch(self, tensors: Tensors, options: Values) -> Any:
        """This operator has no imaginary parts, which would cost its calls time."""
        if isinstance(options[ALPHA], complex) or isinstance(options[BETA], complex):
            return COMPLEX._dispatch(tensors, options)
        return super()._dispatch(tensors, options)


MATMUL = Dense(f"matmul({DENSE_ARGUMENTS}) -> Tensor", _native.matmul)
COMPLEX = WithComplexFactors(
    f"complex_matmul({DENSE_ARGUMENTS}, {IMAGINARY_PARTS}) -> Tensor", _native.matmul
)
MATMUL.read_lazy_conjugates()
COMPLEX.read_lazy_conjugates()
EXTENDED = Matmul(f"extended_matmul({EXTENDED_ARGUMENTS}) -> Tensor", unfused.extended)
WITH_PREACTIVATION = Matmul(
    f"matmul_with_preactivation({EXTENDED_ARGUMENTS}) -> (Tensor, Tensor)",
    unfused.with_preactivation,
)


def _is_gated(tensors: Tensors) -> bool:
    return len(tensors) > GATE and tensors[GATE] is not None


def keeps_preactivation(tensors: Tensors, options: Values) -> bool:
    return (
        (options[ACTIVATION] not in (None, "relu") or _is_gated(tensors))
        and may_need_gradients(tensors)
        and options[OUT_DTYPE] in _WIDE_FLOATS
    )


def product(tensors: Tensors, options: Values) -> Any:
    """Any product, by the operator that does no more than it needs."""
    if keeps_preactivation(tensors, options):
        return WITH_PREACTIVATION.call(tensors, options)[0]
    if len(tensors) > GATE and not (tensors[GATE] is tensors[ENDS] is None):
        return EXTENDED.call(tensors, options)
    return MATMUL.call(tensors[:GATE], options[:GATE_LIMIT])


def autocast(first: Tensor, *others: Any) -> tuple[Any, ...]:
    """Leaves 8-bit, float64 and complex tensors as they are, and whatever is no tensor."""
    device = "cuda" if first.is_cuda else "cpu"
    if not torch.is_autocast_enabled(device):
        return first, *others
    dtype = torch.get_autocast_dtype(device)
    return tuple(
        x.to(dtype) if isinstance(x, Tensor) and x.dtype in _WIDE_FLOATS else x
        for x in (first, *others)
    )


def autocast_product(a: Any, b: Any, gate: Any, method: Values) -> tuple[Any, Any, Any, Values]:
    """A cast writes its result just before the product, so that is not constant."""
    a, new_b, new_gate = autocast(a, b, gate)
    if new_b is not b or new_gate is not gate:
        method = with_constant_b(method, False)
    return a, new_b, new_gate, method


def autocast_extended(
    a: Any, b: Any, keywords: Values, extension: Values
) -> tuple[Any, Any, Values, Values]:
    """Takes and gives the arguments of _rules.resolve_extended."""
    (*others, method), (gate, *rest) = keywords, extension
    a, b, gate, method = autocast_product(a, b, gate, method)
    return a, b, (*others, method), (gate, *rest)


def multiply(
    a: Any,
    b: Any,
    out: Any,
    out_dtype: torch.dtype | None,
    bias: Tensor | None,
    activation: str | None,
    scale_a: Tensor | float | None,
    scale_b: Tensor | float | None,
    c: Any,
    alpha: complex,
    beta: complex | None,
    method: Values,
) -> Any:
    """Takes the arguments of _rules.resolve, one by one since unpacking them is slow."""
    if out is None and _is_any_autocast_enabled():
        a, b, _, method = autocast_product(a, b, None, method)
    tensors, options = resolve(
        torch, a, b, out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method
    )
    if out is not None:
        return multiply_into((out, None, None), tensors, options)
    return MATMUL.call(tensors, options) if activation is None else product(tensors, options)


def multiply_extended(a: Any, b: Any, keywords: Values, extension: Values, outputs: Tensors) -> Any:
    """Takes the arguments of _rules.resolve_extended, and then out and the two preactivations."""
    if outputs[0] is None and outputs[1] is None and outputs[2] is None:
        if _is_any_autocast_enabled():
            a, b, keywords, extension = autocast_extended(a, b, keywords, extension)
        return product(*resolve_extended(torch, a, b, keywords, extension))
    return multiply_into(outputs, *resolve_extended(torch, a, b, keywords, extension))


def multiply_into(
    outputs: Tensors,
    tensors: Tensors,
    options: Values,
    plain: Multiply = product,
    keeping: Matmul = WITH_PREACTIVATION,
) -> Any:
    """`plain` and `keeping` run the product where PyTorch must see it, without and with z."""
    everything = (*tensors, *outputs)
    if not is_dynamo_compiling() and _native.route(everything) == DIRECT:
        for output in outputs:
            if output is not None and isinstance(output, Tensor):
                torch._C._increment_version((output,))
        return _native.matmul(TORCH, tensors, options, *outputs)
    refuse_gradients("a preactivation" if outputs[0] is None else "out", everything)
    return _copy_into(outputs, tensors, options, plain, keeping)


def refuse_gradients(output_name: str, tensors: Tensors) -> None:
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in tensors):
        raise ValueError(f"{output_name} cannot be used when an argument requires a gradient")


def with_out_as_c(out: Tensor, tensors: Tensors, options: Values) -> tuple[Tensors, Values]:
    """The product whose new result is what `out` should get."""
    if Inputs(*tensors).c is None and options[BETA] != 0:
        tensors = (*tensors[:2], out, *tensors[3:])
    return tensors, (out.dtype, *options[1:])


def _copy_into(
    outputs: Tensors, tensors: Tensors, options: Values, plain: Multiply, keeping: Matmul
) -> Any:
    """PyTorch must see the writes, so they are copies from an operator's results."""
    out, up, gate = outputs
    if out is not None:
        tensors, options = with_out_as_c(out, tensors, options)
    inputs = Inputs(*tensors)
    if up is None and gate is None:
        return _copied("out", out, plain(tuple(inputs), options))
    if gate is not None and inputs.gate is None:
        raise ValueError("gate_preactivation is set, but it needs a gate")
    result, z = keeping.call(tuple(inputs), options)
    of_gate, of_up = (z, z) if inputs.gate is None else activations.halves(z)
    _copied("gate_preactivation", gate, of_gate)
    _copied("preactivation", up, of_up)
    return _copied("out", out, result)


def _copied(name: str, output: Tensor | None, value: Tensor) -> Tensor:
    if output is None:
        return value
    check_output(name, output, value)
    return output.copy_(value)


def check_output(name: str, output: Tensor, value: Tensor) -> None:
    if output.shape != value.shape:
        raise ValueError(
            f"{name} has shape {tuple(output.shape)}, but the result has {tuple(value.shape)}"
        )
    if output.dtype != value.dtype:
        raise ValueError(f"{name} is {output.dtype}, but the result is {value.dtype}")
