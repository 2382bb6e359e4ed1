"""tcmm as a PyTorch operator, for autograd, autocast, torch.compile and CUDA graphs."""

from typing import Any

import torch
from torch import Tensor

from tcmm import _matmul, _rules
from tcmm._gradients import backward, save_for_backward
from tcmm._rules import Activation, Engine, Precision

__all__ = ["Linear", "matmul"]


def _run(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    bias: Tensor | None,
    scale_a: Tensor | None,
    scale_b: Tensor | None,
    **options: Any,
) -> Tensor:
    return _matmul.matmul(a, b, c=c, bias=bias, scale_a=scale_a, scale_b=scale_b, **options)


def _describe(a: Tensor, b: Tensor, *_: Any, out_dtype: torch.dtype, **__: Any) -> Tensor:
    return a.new_empty(_rules.result_shape(a.shape, b.shape), dtype=out_dtype)


_library = torch.library.Library("tcmm", "DEF")
_library.define(
    "matmul(Tensor a, Tensor b, Tensor? c, Tensor? bias, Tensor? scale_a, Tensor? scale_b, *,"
    " ScalarType out_dtype, float alpha, float beta, str? activation, str precision,"
    " bool fast_accumulate, bool reproducible, str? engine) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
)
_library.impl("matmul", _run, "CPU")
_library.impl("matmul", _run, "CUDA")
torch.library.register_fake("tcmm::matmul", _describe, lib=_library)
torch.library.register_autograd(
    "tcmm::matmul", backward, setup_context=save_for_backward, lib=_library
)


def _autocast(x: Tensor) -> Tensor:
    """Leaves 8-bit inputs as they are."""
    device = x.device.type
    wide = x.dtype in (torch.float32, torch.float16, torch.bfloat16)
    if wide and device in ("cuda", "cpu") and torch.is_autocast_enabled(device):
        return x.to(torch.get_autocast_dtype(device))
    return x


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    bias: Tensor | None = None,
    activation: Activation | None = None,
    scale_a: Tensor | float | None = None,
    scale_b: Tensor | float | None = None,
    c: Tensor | None = None,
    alpha: float = 1,
    beta: float | None = None,
    precision: Precision = "f32",
    fast_accumulate: bool = False,
    reproducible: bool = False,
    engine: Engine | None = None,
) -> Tensor:
    """tcmm.matmul without `out`, through the operator torch.ops.tcmm.matmul."""
    a, b = _autocast(a), _autocast(b)
    epilogue = _rules.Epilogue(c, bias, scale_a, scale_b, alpha, beta, activation)
    result: Tensor = torch.ops.tcmm.matmul.default(
        a,
        b,
        c,
        bias,
        epilogue.scale_a,
        epilogue.scale_b,
        out_dtype=epilogue.result_type(a, torch) if out_dtype is None else out_dtype,
        alpha=float(epilogue.alpha),
        beta=float(epilogue.beta),
        activation=activation,
        precision=precision,
        fast_accumulate=fast_accumulate,
        reproducible=reproducible,
        engine=engine,
    )
    return result


class Linear(torch.nn.Linear):
    """torch.nn.Linear, with the same state dict, and an activation fused into the product."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation | None = None,
        precision: Precision = "f32",
        reproducible: bool = False,
    ) -> None:
        _rules.choose("activation", activation, _rules.ACTIVATIONS)
        _rules.choose("precision", precision, _rules.PRECISIONS)
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation
        self.precision = precision
        self.reproducible = reproducible

    def forward(self, input: Tensor) -> Tensor:
        return matmul(
            input,
            self.weight.t(),
            bias=self.bias,
            activation=self.activation,
            precision=self.precision,
            reproducible=self.reproducible,
        )

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, activation={self.activation}, precision={self.precision}, "
            f"reproducible={self.reproducible}"
        )
