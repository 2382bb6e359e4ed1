"""tcmm.matmul and tcmm.grouped_matmul."""

import sys
from typing import Any, TypeAlias, TypeVar

from tcmm import _native
from tcmm._blas import LISTS, multiply_blas
from tcmm._frameworks import framework_of, is_tensor
from tcmm._quantised import UNQUANTISED, Request, resolve_quantised
from tcmm._rules import (
    Activation,
    Engine,
    Precision,
    Triangle,
    check_indices,
    resolve,
    with_constant_b,
)
from tcmm._weight import Weight, are_constant

Array = TypeVar("Array", bound=Any)
Matrices: TypeAlias = Array | list[Array] | tuple[Array, ...]


def matmul(
    a: Matrices[Array],
    b: Matrices[Array] | Weight,
    *,
    out: Matrices[Array] | None = None,
    out_dtype: Any = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    scale_a: Array | float | None = None,
    scale_b: Array | float | None = None,
    c: Matrices[Array] | None = None,
    alpha: complex = 1,
    beta: complex | None = None,
    triangle: Triangle | None = None,
    precision: Precision = "f32",
    fast_accumulate: bool = False,
    reproducible: bool = False,
    engine: Engine | None = None,
    constant_b: bool | None = None,
    gate: Array | Weight | None = None,
    gate_bias: Array | None = None,
    scale_gate: Array | float | None = None,
    gate_limit: float | None = None,
    gate_slope: float | None = None,
    up_offset: float | None = None,
    preactivation: Array | None = None,
    gate_preactivation: Array | None = None,
    scale_block: int | None = None,
    quantize_a: bool = False,
    quantize_out: bool = False,
    scale_dtype: Any = None,
) -> Any:
    """Returns activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias).

    The arrays are all PyTorch's, all CuPy's or all NumPy's, on one device, with any strides.
    Vectors and batches follow numpy.matmul. Work joins the device's current stream.
    a, b, c and out may each be a list or tuple of like matrices, which acts as their stack.

    Args:
        a, b: float16, bfloat16, float32, int8, or any mix of float8_e4m3fn and float8_e5m2.
            A float16 or bfloat16 a also takes an int8 or float8_e4m3fn b, or a Weight.
            float64, complex64 and complex128 mix with no other type, even in the result.
        out: where to write the result.
        out_dtype: by default a's type; for FP8, float32; for int8, int32, or float32 if the other
            arguments call for fractions.
        bias, c: broadcast against the result.
        scale_a, scale_b: a number, or float32 with one value for each row of a or column of b.
        beta: by default 1 if there is a c, else 0. Without a c, it scales what `out` holds.
        triangle: computes only this part of a square result, diagonal included. The rest is zeros,
            or what `out` held.
        precision: how float32 inputs are multiplied.
        fast_accumulate: leaves whole FP8 sums in the Tensor Core, which keeps 14 bits of them.
        reproducible: makes an element's bits independent of batch size, layout and device.
        engine: forces one of the GPU's engines.
        constant_b: promises that no earlier work in the stream that writes b or the gate is still
            running, so they may be loaded before the previous kernel ends. If that is untrue, the
            result may be wrong. By default only a Weight makes the promise.
        gate: a second b. The result is then activation(g) * (u + up_offset), where u is what the
            activation would get without it, and g is the same with gate, scale_gate and gate_bias.
        gate_limit: first cuts g to at most this, and u to within plus or minus this.
        gate_slope: makes SiLU g * sigmoid(gate_slope * g).
        preactivation, gate_preactivation: where to write u and g, with the result's shape and type.
        scale_block: 128, for an 8-bit b with scales of (k / 128, n / 128) or (k / 128, n), and an
            FP8 a with scales of (m, k / 128). They are float32, bfloat16, or E8M0 or its bytes.
        quantize_a: first applies tcmm.quantize to a. Its gradient passes straight through.
        quantize_out: with a gate, returns the pair that tcmm.quantize would make of the result.
        scale_dtype: as in tcmm.quantize, for those two.
    """
    method = (precision, fast_accumulate, reproducible, engine, False, constant_b or False)
    torch = sys.modules.get("torch")
    of_torch = torch is not None and isinstance(a, torch.Tensor)
    kind = type(a)  # an isinstance that fails is slow, so operands of a's kind skip theirs
    is_extended = (
        quantize_a
        or quantize_out
        or (type(b) is not kind and isinstance(b, Weight))
        or not (
            gate is gate_bias is scale_gate is gate_limit is gate_slope is up_offset is None
            and preactivation is gate_preactivation is scale_block is scale_dtype is None
        )
    )
    if (
        triangle is not None
        or (not of_torch and isinstance(a, LISTS))
        or (type(b) is not kind and isinstance(b, LISTS))
        or (c is not None and type(c) is not kind and isinstance(c, LISTS))
        or (out is not None and type(out) is not kind and isinstance(out, LISTS))
    ):
        keywords = (out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
        return multiply_blas(a, b, keywords, triangle, is_extended)
    if is_extended:
        if constant_b is None and are_constant(b, gate):
            method = with_constant_b(method, True)
        keywords = (out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
        extension = (gate, gate_bias, scale_gate, None, None, gate_limit, gate_slope, up_offset)
        outputs = (out, preactivation, gate_preactivation)
        request = (scale_block, quantize_a, quantize_out, scale_dtype)
        return _extended(a, b, keywords, extension, outputs, request)
    if of_torch:
        from tcmm._torch.matmul import multiply

        return multiply(
            a, b, out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method
        )
    owner = framework_of(a.__class__)
    keywords = (out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
    return _native.matmul(owner, *resolve(owner.module, a, b, *keywords), out)


def grouped_matmul(
    a: Array,
    b: Array | Weight,
    ends: Array,
    *,
    rows: Array | None = None,
    out: Array | None = None,
    out_dtype: Any = None,
    bias: Array | None = None,
    activation: Activation | None = None,
    scale_a: Array | float | None = None,
    scale_b: Array | float | None = None,
    c: Array | None = None,
    alpha: float = 1,
    beta: float | None = None,
    precision: Precision = "f32",
    fast_accumulate: bool = False,
    reproducible: bool = False,
    engine: Engine | None = None,
    gate: Array | Weight | None = None,
    gate_bias: Array | None = None,
    scale_gate: Array | float | None = None,
    gate_limit: float | None = None,
    gate_slope: float | None = None,
    up_offset: float | None = None,
    preactivation: Array | None = None,
    gate_preactivation: Array | None = None,
    scale_block: int | None = None,
    quantize_a: bool = False,
    quantize_out: bool = False,
    scale_dtype: Any = None,
) -> Any:
    """One product for each group, such as each expert of a layer, in one launch.

    Group g is the range r = ends[g - 1]:ends[g] of the dimension m, and the first starts at 0.

        a (m, k), b (groups, k, n) -> (m, n)         result[r] = a[r] @ b[g], and zeros after them
        a (n, m), b (m, k)         -> (groups, n, k) result[g] = a[:, r] @ b[r]

    The other keywords are matmul's. A bias or a column scale may have a row for each group, and
    any scale may be (groups, 1, 1). Only the first form takes rows, a gate, a preactivation,
    block scales or a Weight. Neither takes float64, complex types or lists.

    Args:
        ends: int32 on a's device, and read only there, when the product runs.
        rows: int32 likewise. Multiplies a[rows] without making it. An index outside a reads zeros.
    """
    method = (precision, fast_accumulate, reproducible, engine, False, False)
    keywords = (out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method)
    extension = (gate, gate_bias, scale_gate, ends, rows, gate_limit, gate_slope, up_offset)
    outputs = (out, preactivation, gate_preactivation)
    request = (scale_block, quantize_a, quantize_out, scale_dtype)
    return _extended(a, b, keywords, extension, outputs, request, grouped=True)


def _extended(
    a: Any,
    b: Any,
    keywords: tuple[Any, ...],
    extension: tuple[Any, ...],
    outputs: tuple[Any, Any, Any],
    request: Request,
    grouped: bool = False,
) -> Any:
    """Takes the arguments of resolve_quantised. `outputs` are out and the two preactivations."""
    owner = None if is_tensor(a) else framework_of(a.__class__)
    if grouped:
        check_indices(sys.modules["torch"] if owner is None else owner.module, "ends", extension[3])
    if owner is None:
        if request == UNQUANTISED and not (
            isinstance(b, Weight) or isinstance(extension[0], Weight)
        ):
            from tcmm._torch.matmul import multiply_extended

            return multiply_extended(a, b, keywords, extension, outputs)
        from tcmm._torch.quantised import multiply_quantised

        return multiply_quantised(a, b, keywords, extension, outputs, request)
    inputs, options = resolve_quantised(owner.module, a, b, keywords, extension, outputs, request)
    _, _, quantize_out, _ = request
    if quantize_out:
        return _native.matmul_and_quantize(owner, inputs, options)
    return _native.matmul(owner, inputs, options, *outputs)
