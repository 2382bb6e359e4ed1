"""One product, from any framework's arrays to the extension."""

from typing import Any

from tcmm import _native, _rules
from tcmm._frameworks import framework_of
from tcmm._rules import Epilogue, Method


def multiply(a: Any, b: Any, out: Any, out_dtype: Any, epilogue: Epilogue, method: Method) -> Any:
    precision, fast_accumulate, reproducible, engine = method
    framework = framework_of(a.__class__)
    export = framework.export
    a_capsule, a_type = export(a, "a")
    b_capsule, b_type = export(b, "b")
    _rules.check_input_types(a_type, b_type)
    float_type = _rules.choose("precision", precision, _rules.PRECISIONS)
    if a_type == "f32":
        a_type = b_type = float_type
    c = None if epilogue.c is None else export(epilogue.c, "c")
    bias = None if epilogue.bias is None else export(epilogue.bias, "bias")

    shape = _rules.result_shape(a.shape, b.shape)
    if out is None:
        if out_dtype is None:
            out_dtype = epilogue.result_type(a, framework.module)
        out = framework.empty(a, shape, out_dtype)
        exported_out = export(out, "out_dtype")
    else:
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
        c,
        bias,
        None if epilogue.scale_a is None else export(epilogue.scale_a, "scale_a"),
        None if epilogue.scale_b is None else export(epilogue.scale_b, "scale_b"),
        epilogue.alpha,
        epilogue.beta,
        _rules.choose("activation", epilogue.activation, _rules.ACTIVATIONS),
        (_rules.FAST_ACCUMULATE if fast_accumulate else 0)
        | (_rules.REPRODUCIBLE if reproducible else 0),
        _rules.choose("engine", engine, _rules.ENGINES),
        framework.stream(a),
        framework.workspace,
    )
    return out
