"""What the extension needs from each kind of array. A framework is used once its arrays turn up."""

import functools
import sys
from typing import Any

# A DLPack capsule that shares an array's memory, and the library's name for its type.
Exported = tuple[object, str]

# The library's name for each type, by the name that the frameworks share.
TYPES = {
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
    "complex64": "c64",
    "complex128": "c128",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int8": "s8",
    "int32": "s32",
    "float8_e8m0fnu": "e8m0",
    "uint8": "e8m0",
}

# NumPy and CuPy refuse to export these, so they travel as integers of the same size.
DISGUISES = {"bf16": "int16", "e4m3": "int8", "e5m2": "int8", "e8m0": "int8"}


def type_name(dtype: Any) -> str:
    """Of a framework's type, or of a scalar class such as numpy.float16."""
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def require_version(module: Any, least: tuple[int, int]) -> None:
    if tuple(map(int, module.__version__.split(".")[:2])) < least:
        raise ImportError(
            f"tcmm needs {module.__name__} {least[0]}.{least[1]} or later, not {module.__version__}"
        )


class Framework:
    """What differs between frameworks. Each needs only some of the methods."""

    out_of_memory: type[Exception] = MemoryError

    def __init__(self, module: Any, array_type: type) -> None:
        self.module = module
        self.array_type: Any = array_type
        self._types: dict[Any, str] = {}

    def export(self, array: Any, name: str) -> Exported:
        if type(array) is not self.array_type:
            self._check_kind(array, name)
        dtype = self._types.get(array.dtype) or self._learn_type(array.dtype, name)
        if dtype in DISGUISES:
            array = self._disguise(array, DISGUISES[dtype])
        return self._capsule(array, name), dtype

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        raise NotImplementedError

    def stream(self, like: Any) -> int:
        """The current stream of the array's GPU."""
        raise NotImplementedError

    def workspace(self, like: Any, size: int) -> Any:
        """An array of this many bytes on that GPU, or None to use the library's pool."""
        raise NotImplementedError

    def is_capturing(self, like: Any) -> bool:
        """Whether a CUDA graph is being captured, and would not keep a temporary array's memory."""
        return False

    def contiguous(self, array: Any) -> Any:
        """A temporary copy, or the array itself if there can be none."""
        return array if self.is_capturing(array) else self.module.ascontiguousarray(array)

    def clear(self, array: Any) -> None:
        array.fill(0)

    def upload(self, like: Any, data: bytearray) -> Any:
        """These bytes on the array's GPU, ready for later work on the current stream."""
        raise NotImplementedError

    def conjugate_memory(self, operand: Any) -> Any:
        """A copy of an array or a list of them, whose memory is the conjugate of the original's."""
        raise NotImplementedError

    # ---- For making a Weight ----

    def host(self) -> "Framework":
        """The framework of the arrays that `to_host` returns."""
        return self

    def to_host(self, array: Any) -> Any:
        return array

    def move(self, array: Any, device: Any) -> Any:
        """One of this framework's arrays or of its host's, on `device`."""
        raise NotImplementedError

    def finish_writing(self, array: Any) -> bool:
        """Waits for the current stream of the array's device. Returns False if it cannot."""
        return True

    def view(self, array: Any, dtype: str) -> Any:
        return array.view(dtype)

    def convert(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype)

    def scalar(self, value: float) -> Any:
        """In float32."""
        return self.module.full((), value, "float32")

    # ---- Exporting ----

    def _check_kind(self, array: Any, name: str) -> None:
        if not isinstance(array, self.array_type):
            kind = f"{type(array).__module__}.{type(array).__name__}"
            raise TypeError(
                f"{name} is a {kind}, but must be a {self.module.__name__} array as a is"
            )

    def _learn_type(self, dtype: Any, name: str) -> str:
        known = TYPES.get(type_name(dtype))
        if known is None:
            raise TypeError(f"{name} is {dtype}, but must be one of {', '.join(TYPES)}")
        self._types[dtype] = known
        return known

    def _disguise(self, array: Any, dtype: str) -> Any:
        return array.view(dtype)

    def _capsule(self, array: Any, name: str) -> object:
        raise NotImplementedError


class NumPy(Framework):
    def __init__(self, module: Any, array_type: type) -> None:
        require_version(module, (2, 1))
        super().__init__(module, array_type)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        return self.module.empty(shape, dtype)

    def move(self, array: Any, device: Any) -> Any:
        if device != "cpu":
            raise ValueError(f"device is {device!r}, but NumPy's arrays are always on 'cpu'")
        return array

    def _check_kind(self, array: Any, name: str) -> None:
        """Subclasses with arithmetic of their own, for masks or units, would lose it here."""
        super()._check_kind(array, name)
        kind = type(array)
        masked = issubclass(kind, self.module.ma.MaskedArray)
        if masked or kind.__array_ufunc__ is not self.array_type.__array_ufunc__:
            remedy = f"{name}.filled(0)" if masked else f"numpy.asarray({name})"
            raise TypeError(
                f"{name} is a {kind.__name__}, of which tcmm would see only the numbers:"
                f" pass {remedy} if that is what you mean"
            )

    def _capsule(self, array: Any, name: str) -> object:
        return array.__dlpack__(max_version=(1, 0))


class CuPy(Framework):
    def empty(self, like: Any, shape: tuple[int, ...], dtype: Any) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def stream(self, like: Any) -> int:
        with like.device:
            return int(self.module.cuda.get_current_stream().ptr)

    def workspace(self, like: Any, size: int) -> Any:
        return None if self.is_capturing(like) else self.empty(like, (size,), "int8")

    def is_capturing(self, like: Any) -> bool:
        """CuPy's pool would lend the memory again while the graph still used it."""
        with like.device:
            stream = self.module.cuda.get_current_stream()
            return bool(stream.ptr and stream.is_capturing())

    def contiguous(self, array: Any) -> Any:
        with array.device:
            return super().contiguous(array)

    def clear(self, array: Any) -> None:
        with array.device:
            array.fill(0)

    def upload(self, like: Any, data: bytearray) -> Any:
        if self.is_capturing(like):
            raise NotImplementedError(
                "a CUDA graph cannot capture a list of CuPy matrices, since it would not keep their"
                " addresses: pass one array with a batch dimension"
            )
        with like.device:
            # CuPy copies through pinned memory, which it keeps until the stream has read it.
            return self.module.asarray(self.host().module.frombuffer(data, "int8"))

    def host(self) -> Framework:
        return framework_of(sys.modules["numpy"].ndarray)

    def to_host(self, array: Any) -> Any:
        with array.device:
            # CuPy can copy only the types that it knows, so the bits travel as integers.
            return array.view(f"int{8 * array.itemsize}").get().view(array.dtype)

    def move(self, array: Any, device: Any) -> Any:
        with self.module.cuda.Device(device):
            moved = self.module.asarray(array)
            if moved is not array:
                # Products may use it from any stream.
                self.module.cuda.get_current_stream().synchronize()
            return moved

    def finish_writing(self, array: Any) -> bool:
        if self.is_capturing(array):
            return False
        with array.device:
            self.module.cuda.get_current_stream().synchronize()
        return True

    def _capsule(self, array: Any, name: str) -> object:
        return array.__dlpack__(stream=-1)  # no waiting: the product joins the current stream


@functools.cache
def _framework_of(kind: type) -> Framework | None:
    for adapter, module_name in (CuPy, "cupy"), (NumPy, "numpy"):
        module = sys.modules.get(module_name)
        if module and issubclass(kind, module.ndarray):
            return adapter(module, module.ndarray)
    return None


def framework_of(kind: type, name: str = "a") -> Framework:
    """Not for PyTorch, whose Framework is in _torch."""
    found = _framework_of(kind)
    if found is None:
        raise TypeError(f"{name} is a {kind.__name__}, but must be a PyTorch, CuPy or NumPy array")
    return found


def is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def is_compiling() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())


def framework_of_any(array: Any, name: str) -> Framework:
    if not is_tensor(array):
        return framework_of(array.__class__, name)
    from tcmm._torch.framework import TORCH

    return TORCH
