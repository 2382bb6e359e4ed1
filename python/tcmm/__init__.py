"""Matrix multiplication on NVIDIA Tensor Cores, for PyTorch, CuPy and NumPy arrays."""

from tcmm import _native
from tcmm._matmul import matmul

__all__ = ["matmul"]
__version__ = _native.version()
