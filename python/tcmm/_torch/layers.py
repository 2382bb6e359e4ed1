"""Linear layers.

Code that finds a torch.nn.Linear takes it to compute x @ weight.T + bias: LoRA adds to its output,
and quantisers replace it. So a layer with an activation must not be one.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn

from tcmm._rules import Activation, Precision, check_choice
from tcmm._torch.matmul import multiply


class _Layer(nn.Module):
    """What the two layers share."""

    in_features: int
    out_features: int
    weight: Any
    bias: Any
    activation: Activation | None
    precision: Precision
    reproducible: bool

    def _set_options(
        self, activation: Activation | None, precision: Precision, reproducible: bool
    ) -> None:
        if activation is not None:
            check_choice("activation", activation, Activation)
        check_choice("precision", precision, Precision)
        self.activation, self.precision, self.reproducible = activation, precision, reproducible

    def forward(self, input: Tensor) -> Tensor:
        method = (self.precision, False, self.reproducible, None, True, False)
        weight, bias, activation = self.weight, self.bias, self.activation
        result: Tensor = multiply(
            input, weight, None, None, bias, activation, None, None, None, 1.0, None, method
        )
        return result

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, activation={self.activation}, "
            f"precision={self.precision}, reproducible={self.reproducible}"
        )


class FusedLinear(_Layer):
    """A linear layer and its activation in one product, with torch.nn.Linear's state dict."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        activation: Activation,
        precision: Precision = "f32",
        reproducible: bool = False,
    ) -> None:
        super().__init__()
        self._set_options(activation, precision, reproducible)
        self.in_features, self.out_features = in_features, out_features
        linear = nn.Linear(in_features, out_features, bias, device, dtype)
        self.weight = linear.weight
        self.register_parameter("bias", linear.bias)

    reset_parameters = nn.Linear.reset_parameters


class Linear(_Layer, nn.Linear):
    """torch.nn.Linear on tcmm. Given an activation, it makes a FusedLinear instead."""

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
        super().__init__(in_features, out_features, bias, device, dtype)
        self._set_options(activation, precision, reproducible)

    # torch.nn.utils.skip_init looks for `device` in the class's signature, which is this one's.
    @functools.wraps(__init__, assigned=())  # type: ignore[misc]
    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        if cls is Linear and keywords.get("activation") is not None:
            return FusedLinear(*arguments, **keywords)
        return super().__new__(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "activation" and value is not None:
            raise TypeError(
                "a torch.nn.Linear cannot have an activation: use tcmm.torch.FusedLinear"
            )
        super().__setattr__(name, value)


# Pickles and repr show the public names.
Linear.__module__ = FusedLinear.__module__ = "tcmm.torch"
