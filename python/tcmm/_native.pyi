from collections.abc import Callable
from typing import TypeAlias

# A DLPack capsule, and the library's name for the type of its elements.
_Exported: TypeAlias = tuple[object, str]

def gemm(
    a: _Exported,
    b: _Exported,
    out: _Exported,
    c: _Exported | None,
    bias: _Exported | None,
    scale_a: _Exported | None,
    scale_b: _Exported | None,
    alpha: float,
    beta: float,
    activation: int,
    flags: int,
    engine: int,
    stream: int,
    workspace: Callable[[int, int], _Exported | None],
    /,
) -> None:
    """Runs the product without the GIL. The numbers are those of tcmm.h.

    `workspace(bytes, gpu)` is called if the plan needs any. None leaves it to the library's pool.
    """

def version() -> str: ...
