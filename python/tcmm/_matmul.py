"""tcmm.matmul."""

import sys
from typing import Any, TypeVar

from tcmm._multiply import multiply
from tcmm._rules import Activation, Engine, Epilogue, Precision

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
    epilogue = Epilogue(c, bias, scale_a, scale_b, alpha, beta, activation, out is not None)
    method = (precision, fast_accumulate, reproducible, engine)
    result: Array
    if _needs_operator(a, (a, b, c, bias, scale_a, scale_b, out), out is not None):
        from tcmm._operator import call_operator

        result = call_operator(a, b, out_dtype, epilogue, method)
    else:
        result = multiply(a, b, out, out_dtype, epilogue, method)
    return result


def _needs_operator(a: Any, arrays: tuple[Any, ...], has_out: bool) -> bool:
    """Whether PyTorch must see the call. Going round its dispatcher is much quicker."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(a, torch.Tensor):
        return False
    if torch.is_grad_enabled():
        for array in arrays:
            if array is not None and getattr(array, "requires_grad", False):
                if has_out:
                    raise ValueError("out cannot be used when an argument requires a gradient")
                return True
    device = "cuda" if a.is_cuda else "cpu"
    return not has_out and (torch.compiler.is_compiling() or torch.is_autocast_enabled(device))
