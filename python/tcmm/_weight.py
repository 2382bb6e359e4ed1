"""tcmm.Weight."""

import copy
import operator
from typing import Any, NoReturn

from tcmm import _native, _weight_sources
from tcmm._frameworks import framework_of_any, is_compiling, is_tensor, type_name
from tcmm._weight_sources import Source


class Layout:
    """What a Weight knows besides its bytes. It never changes."""

    def __init__(self, source: Source, numbers: tuple[int, ...]) -> None:
        self.format, self.group_size = source.format, source.group_size
        self.numbers = numbers  # k, n, and the library's own
        self._kind = (source.format, source.k, source.n, source.group_size, source.zeros is None)

    def matches(self, other: "Layout") -> bool:
        """Whether the two may be the b and the gate of one product."""
        return self._kind == other._kind

    def __deepcopy__(self, memo: Any) -> "Layout":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a tcmm.Weight cannot be pickled or saved, since its packed bytes change between"
            " releases: keep the checkpoint's own tensors, and make it again from those"
        )


class Weight:
    """A 4-bit b or gate for float16 or bfloat16 products: (k, n), or (experts, k, n).

    Make one from a checkpoint's own tensors, with a from_ method. They may be on any device and
    have any strides, and all may have a leading dimension of experts. Quotients in their shapes
    round up. The Weight is a copy, in their framework and on the device of the first.
    """

    def __init__(self, packed: Any, layout: Layout, is_constant: bool = False) -> None:
        """Not public. A module can hold the int8 array as a buffer, and join the two on a call.

        Anyone may write a buffer. `is_constant` is for an array that only Weights hold, and whose
        writing has finished.
        """
        self._layout, self._packed, self._is_constant = layout, packed, is_constant

    @classmethod
    def _owning(cls, packed: Any, layout: Layout) -> "Weight":
        """For a new array, which the current stream may still be writing."""
        return cls(packed, layout, framework_of_any(packed, "the weight").finish_writing(packed))

    @classmethod
    def from_gptq(
        cls,
        qweight: Any,
        qzeros: Any,
        scales: Any,
        g_idx: Any = None,
        v2: bool = False,
        *,
        group_size: int | None = None,
        k: int | None = None,
    ) -> "Weight":
        """
        Args:
            qweight: int32 (k / 8, n).
            qzeros: int32 (groups, n / 8), or None if every zero point is 8.
            scales: float16, bfloat16 or float32 (groups, n).
            g_idx: (k,), the group of each row, for act-order.
            v2: whether the zero points are stored as they are, and not less 1.
            group_size: at least 16, or -1 for all of k. By default it is inferred.
            k: needed only if it is no multiple of 8 and there is no g_idx.
        """
        source = _weight_sources.gptq(qweight, qzeros, scales, g_idx, v2, group_size, k)
        return cls._pack(source, qweight)

    @classmethod
    def from_awq(
        cls, qweight: Any, qzeros: Any, scales: Any, *, group_size: int | None = None
    ) -> "Weight":
        """qweight is int32 (k, n / 8). The rest are as in from_gptq."""
        return cls._pack(_weight_sources.awq(qweight, qzeros, scales, group_size), qweight)

    @classmethod
    def from_compressed(
        cls,
        weight_packed: Any,
        weight_scale: Any,
        weight_zero_point: Any = None,
        *,
        g_idx: Any = None,
        group_size: int | None = None,
        k: int | None = None,
    ) -> "Weight":
        """The int4 of compressed-tensors. The keywords are as in from_gptq.

        Args:
            weight_packed: int32 (n, k / 8).
            weight_scale: float16, bfloat16 or float32 (n, groups).
            weight_zero_point: int32 (n / 8, groups).
        """
        source = _weight_sources.compressed(
            weight_packed, weight_scale, weight_zero_point, g_idx, group_size, k
        )
        return cls._pack(source, weight_packed)

    @classmethod
    def from_mxfp4(cls, blocks: Any, scales: Any, *, k: int | None = None) -> "Weight":
        """
        Args:
            blocks: uint8 (n, k / 32, 16) or (n, k / 2).
            scales: uint8 or float8_e8m0fnu (n, k / 32).
            k: needed only if the blocks are padded.
        """
        return cls._pack(_weight_sources.mxfp4(blocks, scales, k), blocks)

    @classmethod
    def from_nvfp4(
        cls, weight: Any, weight_scale: Any, weight_scale_2: Any, *, k: int | None = None
    ) -> "Weight":
        """
        Args:
            weight: uint8 (n, k / 2).
            weight_scale: float8_e4m3fn (n, k / 16).
            weight_scale_2: multiplies. One value or (n,); with experts, one value, (experts,),
                (1, n) or (experts, n).
            k: needed only if it is odd.
        """
        return cls._pack(_weight_sources.nvfp4(weight, weight_scale, weight_scale_2, k), weight)

    @classmethod
    def _pack(cls, source: Source, like: Any) -> "Weight":
        owner = framework_of_any(like, "the weight")
        host = owner.host()
        packed, numbers = _native.pack_weight(host, *source, host.module.int8)
        return cls._owning(owner.move(packed, like.device), Layout(source, numbers))

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._packed.shape[:-1], *self._layout.numbers[:2])

    @property
    def device(self) -> Any:
        return self._packed.device

    @property
    def nbytes(self) -> int:
        return int(self._packed.nbytes)

    def to(self, device: Any) -> "Weight":
        """The same weight on a device of its framework."""
        packed = framework_of_any(self._packed, "the weight").move(self._packed, device)
        return self if packed is self._packed else self._owning(packed, self._layout)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Weight":
        packed = copy.deepcopy(self._packed, memo)
        # If the array is a module's buffer, its copy may be one too.
        return (self._owning if self._is_constant else Weight)(packed, self._layout)

    def dequantize(self, dtype: Any) -> Any:
        """The elements, rounded as a product with an `a` of this type rounds them.

        `dtype` is float16, bfloat16 or float32. The result is contiguous along k.
        """
        if type_name(dtype) not in ("float16", "bfloat16", "float32"):
            raise TypeError(f"dtype is {dtype}, but must be float16, bfloat16 or float32")
        arguments = (self._packed,), (self._layout.numbers, dtype)
        if is_tensor(self._packed):
            from tcmm._torch.dequantised import UNPACK_WEIGHT

            return UNPACK_WEIGHT.call(*arguments).mT
        owner = framework_of_any(self._packed, "the weight")
        return _native.unpack_weight(owner, *arguments).swapaxes(-2, -1)

    def __getitem__(self, experts: int | slice) -> "Weight":
        """One expert or a range of them, which shares this weight's memory."""
        if self._packed.ndim == 1:
            raise TypeError(f"only experts can be indexed, but this Weight has shape {self.shape}")
        count = self._packed.shape[0]
        if isinstance(experts, slice):
            first, end, step = experts.indices(count)
            if step != 1:
                raise ValueError(f"the slice has step {step}, but experts must be consecutive")
            return Weight(self._packed[first:end], self._layout, self._is_constant)
        index = operator.index(experts)
        if not -count <= index < count:
            raise IndexError(f"there is no expert {index} among {count}")
        return Weight(self._packed[index], self._layout, self._is_constant)

    def __repr__(self) -> str:
        return (
            f"Weight({self._layout.format}, shape={self.shape},"
            f" group_size={self._layout.group_size}, nbytes={self.nbytes}, device={self.device})"
        )


Weight.__module__ = "tcmm"


def are_constant(b: Any, gate: Any) -> bool:
    """Whether a product may promise constant_b without being asked to."""
    if not isinstance(b, Weight) or is_compiling():  # a compiled program may run on copies
        return False
    return b._is_constant and (gate is None or (isinstance(gate, Weight) and gate._is_constant))
