"""tcmm.matmul."""

from typing import Any, TypeVar

from tcmm import _native, _rules
from tcmm._frameworks import framework_of
from tcmm._rules import Activation, Engine, Precision

Array = TypeVar("Array", bound=Any)


def matmul(
    a: Array,
    b: Array,
    *,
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
) -> Array:
    """Returns activation(alpha * scale_a * scale_b * (a @ b) + beta * c + bias).

    The arrays are all PyTorch's, all CuPy's or all NumPy's, on one device, with any strides. None
    is copied. Vectors and batches follow numpy.matmul. Work joins the device's current stream.

    Args:
        a, b: float16, bfloat16, float32, int8, or any mix of float8_e4m3fn and float8_e5m2.
        out: where to write the result.
        out_dtype: by default a's type; for FP8, float32; for int8, int32, or float32 if the other
            arguments call for fractions.
        bias, c: broadcast against the result.
        scale_a, scale_b: a number, or float32 with one value for each row of a or column of b.
        beta: by default 1 if there is a c, else 0. Without a c, it scales what `out` holds.
        precision: how float32 inputs are multiplied.
        fast_accumulate: leaves whole FP8 sums in the Tensor Core, which keeps 14 bits of them.
        reproducible: makes an element's bits independent of batch size, layout and device.
        engine: forces one of the GPU's engines.
    """
    framework = framework_of(type(a))
    if framework.records_gradient(a, b, c, bias, scale_a, scale_b, out):
        if out is not None:
            raise ValueError("out cannot be used when an argument requires a gradient")
        import tcmm.torch

        result: Any = tcmm.torch.matmul(
            a,
            b,
            out_dtype=out_dtype,
            bias=bias,
            activation=activation,
            scale_a=scale_a,
            scale_b=scale_b,
            c=c,
            alpha=alpha,
            beta=beta,
            precision=precision,
            fast_accumulate=fast_accumulate,
            reproducible=reproducible,
            engine=engine,
        )
        return result  # type: ignore[no-any-return]

    export = framework.export
    a_capsule, a_type = export(a, "a")
    b_capsule, b_type = export(b, "b")
    _rules.check_input_types(a_type, b_type)
    float_type = _rules.choose("precision", precision, _rules.PRECISIONS)
    if a_type == "f32":
        a_type = b_type = float_type
    exported_c = None if c is None else export(c, "c")
    exported_bias = None if bias is None else export(bias, "bias")

    epilogue = _rules.Epilogue(c, bias, scale_a, scale_b, alpha, beta, activation, out is not None)
    shape = _rules.result_shape(a.shape, b.shape)
    if out is None:
        if out_dtype is None:
            out_dtype = epilogue.result_type(a, framework.module)
        result = framework.empty(a, shape, out_dtype)
        exported_out = export(result, "out_dtype")
    else:
        result = out
        exported_out = export(out, "out")
        if out.shape != shape:
            raise ValueError(f"out has shape {tuple(out.shape)}, but the result has {shape}")
        if out_dtype is not None and out.dtype != out_dtype:
            raise TypeError(f"out is {out.dtype}, but out_dtype is {out_dtype}")
        framework.mark_written(out)

    _native.gemm(
        (a_capsule, a_type),
        (b_capsule, b_type),
        exported_out,
        exported_c,
        exported_bias,
        None if epilogue.scale_a is None else export(epilogue.scale_a, "scale_a"),
        None if epilogue.scale_b is None else export(epilogue.scale_b, "scale_b"),
        epilogue.alpha,
        epilogue.beta,
        _rules.choose("activation", activation, _rules.ACTIVATIONS),
        (_rules.FAST_ACCUMULATE if fast_accumulate else 0)
        | (_rules.REPRODUCIBLE if reproducible else 0),
        _rules.choose("engine", engine, _rules.ENGINES),
        framework.stream(a),
        framework.workspace,
    )
    return result  # type: ignore[no-any-return]
