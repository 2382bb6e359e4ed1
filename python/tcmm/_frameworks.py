"""What tcmm needs from each kind of array. A framework is used only once its arrays turn up."""

import functools
import sys
from abc import ABC, abstractmethod
from types import SimpleNamespace
from typing import Any

from tcmm._rules import TYPES

Exported = tuple[object, str]

# Some releases refuse to export these, so they travel as integers of the same size.
DISGUISES = {"bf16": "int16", "e4m3": "int8", "e5m2": "int8"}


class Framework(ABC):
    def __init__(self, module: Any, array_type: type) -> None:
        self.module = module
        self.array_type: Any = array_type
        self._types: dict[Any, str] = {}

    def export(self, array: Any, name: str) -> Exported:
        """A DLPack capsule that shares the array's memory, and the name of its type."""
        if not isinstance(array, self.array_type):
            kind = f"{type(array).__module__}.{type(array).__name__}"
            raise TypeError(
                f"{name} is a {kind}, but must be a {self.module.__name__} array as a is"
            )
        dtype = self._types.get(array.dtype) or self._learn_type(array.dtype, name)
        if dtype in DISGUISES:
            array = array.view(getattr(self.module, DISGUISES[dtype]))
        return self.capsule(array, name), dtype

    def _learn_type(self, dtype: Any, name: str) -> str:
        known = TYPES.get(str(dtype).removeprefix("torch."))
        if known is None:
            raise TypeError(f"{name} is {dtype}, but must be one of {', '.join(TYPES)}")
        self._types[dtype] = known
        return known

    @abstractmethod
    def capsule(self, array: Any, name: str) -> object: ...

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any: ...

    def stream(self, array: Any) -> int:
        """The current stream of the array's device."""
        return 0

    def workspace(self, size: int, gpu: int) -> Exported | None:
        return None

    def mark_written(self, array: Any) -> None:
        return None


class NumPy(Framework):
    def __init__(self, module: Any, array_type: type) -> None:
        super().__init__(module, array_type)
        self._versioned = module.lib.NumpyVersion(module.__version__) >= "2.1.0"

    def capsule(self, array: Any, name: str) -> object:
        if self._versioned:
            return array.__dlpack__(max_version=(1, 0))
        if not array.flags.writeable:
            if name == "out":
                raise ValueError("out is read-only")
            array = self._writable_alias(array)
        return array.__dlpack__()

    def _writable_alias(self, array: Any) -> Any:
        """A legacy capsule cannot say that it is read-only, so NumPy will not make one."""
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        return self.module.asarray(SimpleNamespace(__array_interface__=interface, base=array))

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.module.empty(shape, dtype)


class CuPy(Framework):
    def capsule(self, array: Any, name: str) -> object:
        return array.__dlpack__(stream=-1)  # no waiting: the product joins the current stream

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def stream(self, array: Any) -> int:
        with array.device:
            return int(self.module.cuda.get_current_stream().ptr)

    def workspace(self, size: int, gpu: int) -> Exported | None:
        with self.module.cuda.Device(gpu):
            stream = self.module.cuda.get_current_stream()
            # CuPy's pool would lend the memory again while the graph still used it.
            if stream.ptr and stream.is_capturing():
                return None
            return self.export(self.module.empty(size, "int8"), "the workspace")


class Torch(Framework):
    def __init__(self, module: Any, array_type: type) -> None:
        super().__init__(module, array_type)
        # Unlike Tensor.__dlpack__, this takes parameters and tensors of any GPU, and never waits.
        self._to_dlpack = module.utils.dlpack.to_dlpack
        # The public way builds a Stream object, which takes longer than a launch.
        self._raw_stream = getattr(module._C, "_cuda_getCurrentRawStream", self._public_stream)

    def _public_stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

    def capsule(self, array: Any, name: str) -> object:
        if array.is_neg():
            raise ValueError(f"{name} is a negated view: pass {name}.resolve_neg()")
        return self._to_dlpack(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return like.new_empty(shape, dtype=dtype)

    def stream(self, array: Any) -> int:
        return int(self._raw_stream(array.get_device())) if array.is_cuda else 0

    def workspace(self, size: int, gpu: int) -> Exported | None:
        return self._to_dlpack(self.module.empty(size, dtype=self.module.int8, device=gpu)), "s8"

    def mark_written(self, array: Any) -> None:
        self.module.autograd.graph.increment_version(array)


@functools.cache
def framework_of(kind: type) -> Framework:
    for adapter, module_name, type_name in (
        (Torch, "torch", "Tensor"),
        (CuPy, "cupy", "ndarray"),
        (NumPy, "numpy", "ndarray"),
    ):
        module = sys.modules.get(module_name)
        if module and issubclass(kind, getattr(module, type_name)):
            return adapter(module, getattr(module, type_name))
    raise TypeError(f"a is a {kind.__name__}, but must be a PyTorch, CuPy or NumPy array")
