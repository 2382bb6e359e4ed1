"""What the options mean, and the shape and type of a result. No framework is needed."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from numbers import Real
from typing import Any, Literal, TypeVar

Activation = Literal["relu", "gelu", "gelu_erf", "gelu_tanh", "silu"]
Precision = Literal["f32", "tf32", "f32fast"]
Engine = Literal["fma", "mma", "wgmma"]
# precision, fast_accumulate, reproducible, engine
Method = tuple[str, bool, bool, str | None]

# The numbers of tcmm.h.
ACTIVATIONS = {None: 0, "relu": 1, "gelu": 3, "gelu_erf": 3, "gelu_tanh": 2, "silu": 4}
ENGINES = {None: 0, "fma": 1, "mma": 2, "wgmma": 3}
FAST_ACCUMULATE = 1
REPRODUCIBLE = 2

PRECISIONS: dict[str | None, str] = {"f32": "f32", "tf32": "tf32", "f32fast": "f32fast"}

# The library's name for each type, by the name that the frameworks share.
TYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int8": "s8",
    "int32": "s32",
}
FP8 = ("e4m3", "e5m2")

T = TypeVar("T")


def choose(option: str, value: str | None, choices: Mapping[str | None, T]) -> T:
    if value not in choices:
        raise ValueError(f"{option} is {value!r}, but must be one of {list(choices)}")
    return choices[value]


def result_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    """NumPy's rule: a vector has no rows or no columns to keep, and batches broadcast."""
    if len(a) == 2 == len(b) and a[1] == b[0]:
        return a[0], b[1]
    a, b = tuple(a), tuple(b)
    if not a or not b:
        raise ValueError(f"a has shape {a} and b has {b}, but each needs a dimension")
    depth, columns = (b[-2], b[-1:]) if len(b) > 1 else (b[0], ())
    if a[-1] != depth:
        raise ValueError(f"a has shape {a} and b has {b}, but {a[-1]} must equal {depth}")
    batch = []
    for x, y in zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1):
        if x != y and x != 1 and y != 1:
            raise ValueError(f"a has shape {a} and b has {b}, whose batches do not broadcast")
        batch.append(y if x == 1 else x)
    return (*reversed(batch), *a[-2:-1], *columns)


def check_input_types(a: str, b: str) -> None:
    if a != b and not (a in FP8 and b in FP8):
        raise TypeError(f"a is {a} and b is {b}, but they must have one type (only FP8 types mix)")
    if a == "s32":
        raise TypeError("a and b are int32, which is only an output type: convert them to int8")


class Epilogue:
    """What follows the product, with beta's default filled in and plain scales moved into alpha."""

    __slots__ = ("activation", "alpha", "beta", "bias", "c", "scale_a", "scale_b", "scaled")

    def __init__(
        self,
        c: Any,
        bias: Any,
        scale_a: Any,
        scale_b: Any,
        alpha: float,
        beta: float | None,
        activation: str | None,
        has_out: bool = False,
    ) -> None:
        if beta is None:
            beta = 0 if c is None else 1
        elif beta != 0 and c is None and not has_out:
            raise ValueError(f"beta is {beta}, but there is no c or out for it to scale")
        self.scaled = scale_a is not None or scale_b is not None
        if self.scaled:
            if isinstance(scale_a, Real):
                alpha, scale_a = alpha * float(scale_a), None
            if isinstance(scale_b, Real):
                alpha, scale_b = alpha * float(scale_b), None
        self.scale_a, self.scale_b = scale_a, scale_b
        self.alpha, self.beta = alpha, beta
        self.c, self.bias = c, bias
        self.activation = activation

    def result_type(self, a: Any, framework: Any) -> Any:
        if a.dtype.itemsize > 1:
            return a.dtype
        whole = (
            a.dtype == framework.int8
            and not self.scaled
            and self.activation in (None, "relu")
            and self.alpha % 1 == 0
            and self.beta % 1 == 0
            and all(x is None or x.dtype == framework.int32 for x in (self.c, self.bias))
        )
        return framework.int32 if whole else framework.float32
