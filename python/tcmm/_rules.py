"""What matmul's arguments mean, and the shape and type of its result. No framework is needed."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import zip_longest
from numbers import Real
from typing import Any, Literal, NamedTuple, get_args

Activation = Literal["relu", "gelu", "gelu_erf", "gelu_tanh", "silu"]
Precision = Literal["f32", "tf32", "f32fast"]
GateOrder = Literal["gate_first", "up_first", "alternating"]
Engine = Literal["fma", "mma", "wgmma"]
Triangle = Literal["lower", "upper"]

SCALE_BLOCK = 128

_NUMBERS = (int, float)


class Inputs(NamedTuple):
    a: Any
    b: Any
    c: Any = None
    bias: Any = None
    scale_a: Any = None
    scale_b: Any = None
    gate: Any = None
    gate_bias: Any = None
    scale_gate: Any = None
    ends: Any = None
    rows: Any = None


class Options(NamedTuple):
    """A hot path builds this and Inputs as plain tuples, which takes a tenth of the time."""

    out_dtype: Any
    alpha: complex
    beta: complex
    activation: str | None
    precision: str
    fast_accumulate: bool
    reproducible: bool
    engine: str | None
    transpose_b: bool  # spares a layer the view of its weight, and autograd a node
    constant_b: bool = False  # whatever copies b or the gate for a product must clear this
    gate_limit: float = 0.0  # as in tcmm_op, where 0 is the default of all three
    gate_slope: float = 0.0
    up_offset: float = 0.0


OUT_DTYPE, ALPHA, BETA, ACTIVATION = map(
    Options._fields.index, ("out_dtype", "alpha", "beta", "activation")
)
PRECISION, CONSTANT_B, GATE_LIMIT = map(
    Options._fields.index, ("precision", "constant_b", "gate_limit")
)


class Quantisation(NamedTuple):
    """What follows Options in a product with block scales, a Weight or quantize_out."""

    scale_block: int
    layout: Sequence[int]  # empty unless b is a Weight, whose bytes Inputs then holds
    gate_layout: Sequence[int]
    quantised_dtype: Any  # what `a` is first quantised to, if anything
    scale_dtype: Any  # of the scales that the call makes


def with_constant_b(method: tuple[Any, ...], constant_b: bool) -> tuple[Any, ...]:
    """`method` is Options from `precision` to `constant_b`."""
    return (*method[: CONSTANT_B - PRECISION], constant_b)


def check_choice(option: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{option} is {value!r}, but must be one of {list(get_args(choices))}")


def result_shape(a: Sequence[int], b: Sequence[int], transpose_b: bool) -> tuple[int, ...]:
    """NumPy's rule, which the extension also applies. Here the sizes may be symbolic."""
    a, b = tuple(a), tuple(b)
    if transpose_b and len(b) > 1:
        b = (*b[:-2], b[-1], b[-2])
    if not a or not b:
        raise ValueError(f"a has shape {a} and b has {b}, but each needs a dimension")
    k, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if a[-1] != k:
        raise ValueError(f"a has shape {a} and b has {b}, but {a[-1]} must equal {k}")
    batch = []
    for x, y in zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1):
        if x != y and x != 1 and y != 1:
            raise ValueError(f"a has shape {a} and b has {b}, whose batches do not broadcast")
        batch.append(y if x == 1 else x)
    return (*reversed(batch), *a[-2:-1], *columns)


def product_shape(shapes: Inputs, transpose_b: bool) -> tuple[int, ...]:
    """The same for any product, from the shapes of its inputs."""
    if shapes.ends is None:
        return result_shape(shapes.a, shapes.b, transpose_b)
    if len(shapes.a) != 2 or len(shapes.b) not in (2, 3) or len(shapes.ends) != 1:
        raise ValueError(
            f"a has shape {tuple(shapes.a)}, b has {tuple(shapes.b)} and ends has"
            f" {tuple(shapes.ends)}, but a grouped product takes (m, k) with (groups, k, n), or"
            " (n, m) with (m, k), and (groups,)"
        )
    m, n = result_shape(shapes.a, shapes.b, transpose_b)[-2:]
    if len(shapes.b) == 2:
        return shapes.ends[0], m, n
    return m if shapes.rows is None else shapes.rows[0], n


def _is_complex(value: Any) -> bool:
    """Of a number or an array. float() would drop the imaginary part of some."""
    return isinstance(value, complex) or "complex" in str(getattr(value, "dtype", ""))


def _number(name: str, value: Any, a: Any = None) -> Any:
    """It may be complex if `a` is."""
    if getattr(value, "requires_grad", False):
        raise TypeError(f"{name} is a number and gets no gradient, but scale_a, scale_b and c do")
    if _is_complex(value):
        if not _is_complex(a):
            raise TypeError(f"{name} is complex, but this product is real")
        return complex(value)
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} is a {type(value).__name__}, but must be a number")
    return float(value)


def _is_whole(module: Any, addends: tuple[Any, ...], alpha: Any, beta: Any) -> bool:
    integers = all(x is None or getattr(x, "dtype", None) == module.int32 for x in addends)
    return integers and alpha % 1 == 0 and beta % 1 == 0


def resolve(
    module: Any,
    a: Any,
    b: Any,
    out: Any,
    out_dtype: Any,
    bias: Any,
    activation: str | None,
    scale_a: Any,
    scale_b: Any,
    c: Any,
    alpha: complex,
    beta: complex | None,
    method: tuple[Any, ...],
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Inputs and Options, with the defaults filled in and plain scales moved into alpha.

    `module` is the arrays' framework, and `method` is Options from `precision` to `constant_b`.
    Absent inputs at the end are left out, since autograd spends time on each.
    """
    if not isinstance(alpha, _NUMBERS):
        alpha = _number("alpha", alpha, a)
    if beta is None:
        beta = 0.0 if c is None else 1.0
    else:
        beta = beta if isinstance(beta, _NUMBERS) else _number("beta", beta, a)
        if beta != 0 and c is None and out is None:
            raise ValueError(f"beta is {beta}, but there is no c or out for it to scale")
    scaled = scale_a is not None or scale_b is not None
    if scaled:
        if isinstance(scale_a, Real):
            alpha, scale_a = alpha * float(scale_a), None
        if isinstance(scale_b, Real):
            alpha, scale_b = alpha * float(scale_b), None
    if out_dtype is None:
        out_dtype = a.dtype
        if out_dtype.itemsize == 1:
            exact = out_dtype == module.int8 and not scaled and activation in (None, "relu")
            whole = exact and _is_whole(module, (c, bias), alpha, beta)
            out_dtype = module.int32 if whole else module.float32
    elif out is not None and getattr(out, "dtype", out_dtype) != out_dtype:
        raise TypeError(f"out is {out.dtype}, but out_dtype is {out_dtype}")
    options = (out_dtype, alpha, beta, activation) + method  # noqa: RUF005 (unpacking is slower)
    if scaled:
        return (a, b, c, bias, scale_a, scale_b), options
    return (a, b) if c is None and bias is None else (a, b, c, bias), options


def gate_constants(gate: Any, limit: Any, slope: Any, offset: Any) -> tuple[float, ...]:
    if limit is None and slope is None and offset is None:
        return 0.0, 0.0, 0.0
    constants = []
    for name, value in ("gate_limit", limit), ("gate_slope", slope), ("up_offset", offset):
        if value is not None:
            value = value if isinstance(value, _NUMBERS) else _number(name, value)
            if gate is None:
                raise ValueError(f"{name} is set, but it needs a gate")
            if value == 0 and name != "up_offset":
                raise ValueError(f"{name} must not be 0: its default is None")
        constants.append(0.0 if value is None else value)
    return tuple(constants)


def _scale_array(module: Any, like: Any, scale: Any) -> Any:
    if not isinstance(scale, Real):
        return scale
    if module.__name__ == "torch":
        return like.new_full((), scale, dtype=module.float32)
    with like.device if module.__name__ == "cupy" else nullcontext():
        return module.full((), scale, module.float32)


def check_indices(module: Any, name: str, indices: Any) -> None:
    dtype = getattr(indices, "dtype", None)
    if dtype is None:
        raise TypeError(f"{name} is a {type(indices).__name__}, but must be an int32 array")
    if dtype != module.int32:
        raise TypeError(f"{name} is {dtype}, but must be an int32 array of a's framework")


def resolve_extended(
    module: Any, a: Any, b: Any, keywords: tuple[Any, ...], extension: tuple[Any, ...]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The whole of Inputs and Options, for a product that may be gated or grouped.

    `keywords` are resolve's arguments after b. `extension` is Inputs from `gate` on, and then
    Options from `gate_limit` on.
    """
    out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method = keywords
    gate, gate_bias, scale_gate, ends, rows, limit, slope, offset = extension
    if gate is None:
        if gate_bias is not None or scale_gate is not None:
            name = "scale_gate" if gate_bias is None else "gate_bias"
            raise ValueError(f"{name} is set, but it needs a gate")
    else:
        if c is not None or beta:
            raise ValueError("a product with a gate has no c or beta")
        if scale_b is not None or scale_gate is not None:
            # alpha multiplies both products, so it cannot take in the scale of one.
            scale_b = _scale_array(module, a, scale_b)
            scale_gate = _scale_array(module, a, scale_gate)
        if out_dtype is None and out is None and a.dtype.itemsize == 1:
            out_dtype = module.float32
    if rows is not None:
        check_indices(module, "rows", rows)
    inputs, options = resolve(
        module, a, b, out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method
    )
    inputs += (None,) * (6 - len(inputs)) + (gate, gate_bias, scale_gate, ends, rows)
    return inputs, options + gate_constants(gate, limit, slope, offset)
