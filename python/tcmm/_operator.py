"""Registers torch.ops.tcmm.matmul."""

from typing import Any

import torch
from torch import Tensor

from tcmm import _rules
from tcmm._gradients import Options, gradients
from tcmm._multiply import multiply
from tcmm._rules import Epilogue, Method

TENSORS = 6

# The arguments after the tensors are the fields of Options.
_library = torch.library.Library("tcmm", "DEF")
_library.define(
    "matmul(Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b,"
    " ScalarType out_dtype, float alpha, float beta, str? activation, str precision,"
    " bool fast_accumulate, bool reproducible, str? engine) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
)
_operator = torch.ops.tcmm.matmul.default


def _run(*arguments: Any) -> Any:
    a, b, c, bias, scale_a, scale_b, out_dtype, alpha, beta, activation = arguments[:-4]
    epilogue = Epilogue(c, bias, scale_a, scale_b, alpha, beta, activation)
    return multiply(a, b, None, out_dtype, epilogue, arguments[-4:])


def _describe(*arguments: Any) -> Any:
    a, b = arguments[:2]
    return a.new_empty(_rules.result_shape(a.shape, b.shape), dtype=arguments[TENSORS])


def _run_unrecorded(*arguments: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return _operator(*arguments)


class Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        output = _run_unrecorded(*arguments)
        ctx.options = Options(*arguments[TENSORS:])
        kept = output if ctx.options.activation == "relu" else None
        ctx.save_for_backward(*arguments[:TENSORS], kept)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        *inputs, output = ctx.saved_tensors
        found = gradients(grads[0], inputs, output, ctx.options, ctx.needs_input_grad[:TENSORS])
        return *found, *(None for _ in ctx.options)


def _record(*arguments: Any) -> Any:
    """What torch.library.register_autograd would generate, at a fraction of its cost per call."""
    if torch.is_grad_enabled():
        for x in arguments[:TENSORS]:
            if x is not None and x.requires_grad:
                return Matmul.apply(*arguments)
    return _run_unrecorded(*arguments)


_library.impl("matmul", _run, "CPU")
_library.impl("matmul", _run, "CUDA")
_library.impl("matmul", _record, "Autograd")
torch.library.register_fake(_operator, _describe, lib=_library)


def _autocast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Leaves 8-bit inputs as they are."""
    return x.to(dtype) if x.dtype in (torch.float32, torch.float16, torch.bfloat16) else x


def call_operator(a: Tensor, b: Tensor, out_dtype: Any, epilogue: Epilogue, method: Method) -> Any:
    device = "cuda" if a.is_cuda else "cpu"
    if torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        a, b = _autocast(a, dtype), _autocast(b, dtype)
    return _operator(
        a,
        b,
        epilogue.c,
        epilogue.bias,
        epilogue.scale_a,
        epilogue.scale_b,
        epilogue.result_type(a, torch) if out_dtype is None else out_dtype,
        float(epilogue.alpha),
        float(epilogue.beta),
        epilogue.activation,
        *method,
    )
