"""What modules become in tcmm.torch.convert.

A module keeps its identity and its state, and only its class changes, to a subclass of the same
name. That decides at each call whether to use tcmm, since devices, types and hooks may change.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling
from torch.nn import functional
from torch.nn.modules import module as every_module

from tcmm._native import route
from tcmm._torch.activation_names import activation_name
from tcmm._torch.framework import DIRECT
from tcmm._torch.gated_form import gated_form
from tcmm._torch.matmul import PLAIN, multiply, multiply_extended

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)
POWER_BOUND_ROWS = 1024

_is_hopper: dict[torch.device, bool] = {}


def is_fast_on(device: torch.device) -> bool:
    """Hopper is where tcmm is known to match PyTorch's own products."""
    if device not in _is_hopper:
        is_nvidia = device.type == "cuda" and torch.version.hip is None
        _is_hopper[device] = is_nvidia and torch.cuda.get_device_capability(device)[0] == 9
    return _is_hopper[device]


def _f32_precision(on_gpu: bool) -> str:
    setting = torch._C._get_fp32_precision_getter("cuda" if on_gpu else "mkldnn", "matmul")
    return "tf32" if setting == "tf32" else "f32"


# torch.compile runs these while tracing. It traces again if a device or the TF32 setting changes.
for _function in is_fast_on, _f32_precision:
    vars(_function)["_dynamo_marked_constant"] = True


def _type_to_multiply_in(layer: Any, x: Any, weight: Any) -> torch.dtype | None:
    """None leaves the product, or the error, to PyTorch."""
    if type(weight) not in PLAIN or type(x) not in PLAIN or x.is_nested:
        return None
    device, dtype = weight.device, weight.dtype
    if not (device.type in ("cpu", "cuda") if layer._tcmm_everywhere else is_fast_on(device)):
        return None
    if dtype not in FLOATS or not (x.layout is weight.layout is torch.strided):
        return None
    if _is_any_autocast_enabled() and torch.is_autocast_enabled(device.type):
        narrow = torch.get_autocast_dtype(device.type)
        # In inference, PyTorch casts a weight once for all the calls in an autocast block.
        recasts = narrow is not dtype and not torch.is_grad_enabled() and not layer._tcmm_everywhere
        return narrow if x.dtype in FLOATS and not recasts else None
    return dtype if x.dtype is dtype else None


def _precision(x: Tensor, dtype: torch.dtype) -> Any:
    return _f32_precision(x.is_cuda) if dtype is torch.float32 else "f32"


def _affine(
    x: Tensor, weight: Any, bias: Any, dtype: torch.dtype, transpose: bool, constant_b: bool = False
) -> Any:
    method = (_precision(x, dtype), False, False, None, transpose, constant_b)
    return multiply(x, weight, None, None, bias, None, None, None, None, 1.0, None, method)


def _is_power_bound(layer: Any, x: Tensor, weight: Tensor, dtype: torch.dtype) -> bool:
    """A long run of large, aligned 16-bit products is a few percent faster with PyTorch's."""
    if layer._tcmm_everywhere or dtype not in HALVES or x.dim() < 2:
        return False
    return x.numel() >= POWER_BOUND_ROWS * x.shape[-1] and not any(n % 8 for n in weight.shape)


def linear(original: Any) -> Callable[..., Any]:
    def forward(self: Any, input: Tensor, *, _constant_b: bool = False) -> Any:
        weight = self.weight
        dtype = _type_to_multiply_in(self, input, weight)
        if dtype is None or _is_power_bound(self, input, weight, dtype):
            return functional.linear(input, weight, self.bias)
        return _affine(input, weight, self.bias, dtype, True, _constant_b)

    return forward


def conv1d(original: Any) -> Callable[..., Any]:
    def forward(self: Any, x: Tensor) -> Any:
        weight = self.weight
        dtype = _type_to_multiply_in(self, x, weight)
        if dtype is None or _is_power_bound(self, x, weight, dtype):
            return original.forward(self, x)
        return _affine(x, weight, self.bias, dtype, False)

    return forward


def is_observed(module: Any) -> bool:
    """Whether anything would notice that a product was fused past this module."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
        or every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )


def came_straight_from_tcmm(result: Tensor, biases: tuple[Any, Any]) -> bool:
    """Whether no compiler, mode, subclass or hook of autograd's can have followed a product.

    Its kernel admits the next only once all earlier work has ended. So for a product that we launch
    straight after it, every weight is constant, even one that an optimiser has just written.
    """
    return not is_dynamo_compiling() and route((result, *biases)) == DIRECT


def _has_fast_kernel(dtype: torch.dtype, *matrices: Tensor) -> bool:
    """Grouped and gated products use Tensor Cores for 16-bit types whose rows TMA can read."""
    for each in matrices:
        if each.shape[-1] % 8 or not each.is_contiguous():
            return False
        if not is_dynamo_compiling() and each.storage_offset() % 8:
            return False
    return dtype in HALVES


def _fusing_pays(dtype: torch.dtype, x: Tensor, gate: Tensor, up: Tensor, parts: int) -> bool:
    """`parts` is 2 if gate and up are one weight."""
    if len(up) % (8 * parts) or not _has_fast_kernel(dtype, x, gate, up):
        return False
    # Autograd joins the gradients of the halves by a copy, which only many rows make up for.
    joins_halves = parts == 2 and up.requires_grad and torch.is_grad_enabled()
    return not joins_halves or 2 * x.numel() >= x.shape[-1] ** 2


def gated_mlp(original: Any) -> Callable[..., Any]:
    form, plain_linear = gated_form(original), converted_class(linear, nn.Linear)
    gate_name, up_name, gate_half = form.gate, form.up, form.gate_half
    parts = 1 if gate_half is None else 2

    def fused(self: Any, x: Tensor) -> Any:
        """The gated product and its biases, or None if its parts must be called one by one."""
        gate, up = getattr(self, gate_name), getattr(self, up_name)
        for layer in gate, up:
            if type(layer) is not plain_linear or is_observed(layer):
                return None
        activation: Any = form.activation
        if form.activation_is_attribute:
            function = getattr(self, activation)
            activation = activation_name(function)
            if activation is None or (isinstance(function, nn.Module) and is_observed(function)):
                return None

        gate_weight, up_weight = gate.weight, up.weight
        dtype = _type_to_multiply_in(gate, x, gate_weight)
        if dtype is None or dtype is not _type_to_multiply_in(up, x, up_weight):
            return None
        if gate_weight.shape != up_weight.shape or len(up_weight) % parts:
            return None
        if not (gate._tcmm_everywhere or _fusing_pays(dtype, x, gate_weight, up_weight, parts)):
            return None
        gate_bias, up_bias = gate.bias, up.bias
        if gate_half is not None:
            gate_weight, up_weight = _halves(up_weight, gate_half)
            gate_bias, up_bias = _halves(up_bias, gate_half)
        method = (_precision(x, dtype), False, False, None, True, False)
        keywords = (None, None, up_bias, activation, None, None, None, 1.0, None, method)
        extension = (gate_weight, gate_bias, None, None, None, None, None, None)
        result = multiply_extended(x, up_weight, keywords, extension, (None, None, None))
        return result, (gate_bias, up_bias)

    def whole_mlp(self: Any, x: Tensor) -> Any:
        layers = [getattr(self, name) for name in form.after]
        gated = fused(self, x)
        if gated is None:
            return original.forward(self, x)
        result, biases = gated
        is_linear = layers and type(layers[0]) is plain_linear
        if is_linear and came_straight_from_tcmm(result, biases) and not is_observed(layers[0]):
            result = layers.pop(0).forward(result, _constant_b=True)
        for layer in layers:
            result = layer(result)
        return result

    def forward(self: Any, x: Tensor) -> Any:
        return whole_mlp(self, x)

    # Callers may pass the input by the name that the original gives it.
    names = original.forward.__code__.co_varnames[:2]
    forward.__code__ = forward.__code__.replace(co_varnames=names)
    return forward


def _halves(whole: Tensor | None, first: int) -> tuple[Any, Any]:
    halves = (None, None) if whole is None else whole.chunk(2)
    return halves[first], halves[1 - first]


def experts(original: Any) -> Callable[..., Any]:
    from tcmm.transformers import experts_forward

    def forward(self: Any, *arguments: Any, **keywords: Any) -> Any:
        x: Any = arguments[0] if arguments else keywords.get("hidden_states")
        if keywords.keys() <= {"hidden_states", "top_k_index", "top_k_weights"}:
            up = self.gate_up_proj if self.has_gate else self.up_proj
            dtype = _type_to_multiply_in(self, x, up)
            if dtype and (self._tcmm_everywhere or _has_fast_kernel(dtype, x, up, self.down_proj)):
                return experts_forward(self, *arguments, **keywords)
        return original.forward(self, *arguments, **keywords)

    return forward


@functools.cache
def converted_class(make_forward: Callable[[Any], Callable[..., Any]], original: type) -> type:
    def reduce(self: Any, protocol: int) -> Any:
        if type(self) is not converted_class(make_forward, original):
            return object.__reduce_ex__(self, protocol)
        return _unpickle, (make_forward, original), self.__getstate__()

    members = {
        "forward": make_forward(original),
        "__reduce_ex__": reduce,  # pickle could not find this class by its name
        "__module__": __name__,
        "_tcmm_original": original,
    }
    return type(original.__name__, (original,), members)


def _unpickle(make_forward: Callable[[Any], Callable[..., Any]], original: type) -> Any:
    return object.__new__(converted_class(make_forward, original))
