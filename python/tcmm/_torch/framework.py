"""Introduces PyTorch to the extension, which then reads and makes its tensors in C."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from tcmm import _native
from tcmm._frameworks import Framework

DIRECT, RECORDED, DISPATCHED = range(3)  # the routes of product.py


class Torch(Framework):
    """`export` is reached only by what the extension could not read, to say why."""

    out_of_memory = torch.OutOfMemoryError

    def empty(self, like: Tensor, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return like.new_empty(shape, dtype=dtype)

    def workspace(self, like: Tensor, size: int) -> Tensor:
        return like.new_empty(size, dtype=torch.int8)

    def contiguous(self, array: Tensor) -> Tensor:
        return array.contiguous()

    def clear(self, array: Tensor) -> None:
        array.zero_()

    def upload(self, like: Tensor, data: bytearray) -> Tensor:
        # PyTorch lends pinned memory again only once the stream has read it.
        pinned = torch.frombuffer(data, dtype=torch.int8).pin_memory()
        return pinned.to(like.device, non_blocking=True)

    def conjugate_memory(self, operand: Any) -> Any:
        if isinstance(operand, list):
            return [self.conjugate_memory(x) for x in operand]
        return operand.resolve_conj() if operand.is_conj() else operand.conj_physical()

    def to_host(self, array: Tensor) -> Tensor:
        return array.detach().cpu().resolve_neg()

    def move(self, array: Tensor, device: Any) -> Tensor:
        return array.to(torch.device(device))

    def finish_writing(self, array: Tensor) -> bool:
        if is_dynamo_compiling() or _native.route((array,)) != DIRECT:
            return False  # it may be fake, or a mode may have kept it
        if array.is_cuda:
            with torch.cuda.device(array.device):
                if torch.cuda.is_current_stream_capturing():
                    return False
                torch.cuda.current_stream().synchronize()
        return True

    def view(self, array: Tensor, dtype: str) -> Any:
        return array.view(getattr(torch, dtype))

    def convert(self, array: Tensor, dtype: str) -> Tensor:
        return array.to(getattr(torch, dtype))

    def scalar(self, value: float) -> Tensor:
        return torch.tensor(value, dtype=torch.float32, device="cpu")

    def _disguise(self, array: Any, dtype: str) -> Any:
        return array

    def _capsule(self, array: Any, name: str) -> object:
        raise ValueError(
            f"{name} must be a dense tensor of at most 64 dimensions, with its elements in the"
            " memory of the CPU or of an NVIDIA GPU"
        )


TORCH = Torch(torch, Tensor)

# Inductor's programs allocate with these too. They take half the time of torch.empty.
_allocators: Any = torch._C._dynamo.guards

_native.bind_torch(
    TORCH,
    tensor_type=Tensor,
    parameter_type=torch.nn.Parameter,
    dtype_type=torch.dtype,
    mode_tests=(
        torch._C._is_torch_function_mode_enabled,
        torch._C._len_torch_dispatch_stack,
        torch._C._are_functorch_transforms_active,
        torch._C._is_tracing,
    ),
    is_grad_enabled=torch.is_grad_enabled,
    forward_ad=forward_ad,
    is_neg=Tensor.is_neg,
    is_conj=Tensor.is_conj,
    empty_on_cpu=_allocators._empty_strided_cpu,
    empty_on_gpu=_allocators._empty_strided_cuda,
    current_gpu=getattr(torch._C, "_cuda_getDevice", None),  # absent from a build without CUDA
)
