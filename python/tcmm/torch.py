"""tcmm as a PyTorch operator, for autograd, autocast, torch.compile and CUDA graphs."""

from typing import Any

import torch
from torch import Tensor

from tcmm import _rules
from tcmm._operator import call_operator
from tcmm._rules import Activation, Engine, Epilogue, Precision

__all__ = ["Linear", "matmul"]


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
    epilogue = Epilogue(c, bias, scale_a, scale_b, alpha, beta, activation)
    method = (precision, fast_accumulate, reproducible, engine)
    result: Tensor = call_operator(a, b, out_dtype, epilogue, method)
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
