"""Products with a triangle, or with lists of matrices as operands."""

from typing import Any

from tcmm import _native
from tcmm._frameworks import framework_of, is_tensor
from tcmm._rules import Triangle, check_choice, resolve, with_constant_b

LISTS = (list, tuple)


def first(operand: Any) -> Any:
    """The array that stands for a list where only its kind, type or device counts."""
    return operand[0] if isinstance(operand, list) else operand


def _own_list(name: str, operand: Any) -> Any:
    """A list is copied, so that no other thread can take a matrix away from the product."""
    if not isinstance(operand, LISTS):
        return operand
    if not operand:
        raise ValueError(f"{name} is an empty {type(operand).__name__}, which has no shape")
    return list(operand)


def _check_triangle(triangle: Any, a: Any, b: Any) -> None:
    check_choice("triangle", triangle, Triangle)
    for name, factor in ("a", a), ("b", b):
        if getattr(factor, "ndim", None) == 1:
            raise ValueError(f"{name} is a vector, but triangle needs square matrices as results")


def multiply_blas(
    a: Any, b: Any, keywords: tuple[Any, ...], triangle: str | None, is_extended: bool
) -> Any:
    """`keywords` are resolve's arguments after b."""
    given_out, out_dtype, bias, activation, scale_a, scale_b, c, alpha, beta, method = keywords
    _, _, reproducible, _, _, _ = method
    method = with_constant_b(method, False)  # a list is stacked, or its addresses uploaded, first
    if is_extended or reproducible:
        asked = "a list of matrices" if triangle is None else "triangle"
        other = "a gate, a preactivation or quantised operands" if is_extended else "reproducible"
        raise ValueError(f"{asked} cannot be used with {other}")
    if triangle is not None:
        _check_triangle(triangle, a, b)
    a, b, c, out = map(_own_list, ("a", "b", "c", "out"), (a, b, c, given_out))

    def resolved(module: Any, a: Any, b: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        rest = (out_dtype, bias, activation, scale_a, scale_b, first(c), alpha, beta, method)
        inputs, options = resolve(module, first(a), first(b), first(out), *rest)
        return (a, b, c, *inputs[3:]), options

    if is_tensor(first(a)):
        import torch

        from tcmm._torch import lists

        factors = lists.autocast_factors(a, b) if out is None else (a, b)
        result = lists.multiply(*resolved(torch, *factors), out, triangle)
    else:
        owner = framework_of(first(a).__class__, "a[0]" if isinstance(a, list) else "a")
        result = _native.blas_matmul(owner, *resolved(owner.module, a, b), out, triangle)
    return result if out is None else given_out
