"""Runs PyTorch's and CuPy's products, and prints each one's error against FP64 as JSON.

Each check has a k of its own, by which its row of the summary is found. With the argument
"large", it runs those that are large enough for the default policy to tell apart.
"""

import json
import sys
import traceback

import torch
import torch.nn.functional as functional

M, N = 272, 208
HALF, BRAIN, FLOAT, FP8 = torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn
TOLERANCES = {HALF: 2**-10, BRAIN: 2**-7, FLOAT: 2**-18}
TOLERANCES |= {torch.float64: 2**-46, torch.complex64: 2**-18, torch.complex128: 2**-46}


def normal(*shape, dtype=FLOAT):
    """Made on the host, as references are, since loading GPU kernels is slow."""
    return torch.randn(*shape, dtype=dtype if dtype.is_complex else FLOAT).to(dtype)


def widen(tensor):
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def product(operation, *operands, tolerance=None):
    result = operation(*(x.cuda() for x in operands))
    exact = operation(*(widen(x) for x in operands))
    return result, exact, tolerance or TOLERANCES[result.dtype]


def mm(k, dtype):
    return product(torch.mm, normal(M + 1, k, dtype=dtype), normal(k, N + 1, dtype=dtype))


def times_adjoint(k, dtype, m=M, n=N):
    return product(lambda a, b: a @ b.mH, normal(m, k, dtype=dtype), normal(n, k, dtype=dtype))


def tiny_bmm(k):
    return product(torch.bmm, normal(60000, 4, k), normal(60000, k, 4))


def mm_tf32(k):
    torch.set_float32_matmul_precision("high")
    try:
        return product(torch.mm, normal(M, k), normal(k, N), tolerance=2**-9)
    finally:
        torch.set_float32_matmul_precision("highest")


def addmm(k):
    operands = normal(M, N), normal(k, M).T, normal(k, N)
    return product(lambda c, a, b: torch.addmm(c, a, b, alpha=0.5, beta=-2), *operands)


def linear(k, dtype):
    shapes = (M, k), (N, k), (N,)
    return product(functional.linear, *(normal(*shape, dtype=dtype) for shape in shapes))


def linear_gelu(k):
    bias, x, weight = normal(N, dtype=HALF), normal(M, k, dtype=HALF), normal(k, N, dtype=HALF)
    result = torch._addmm_activation(bias.cuda(), x.cuda(), weight.cuda(), use_gelu=True)
    exact = functional.gelu(x.double() @ weight.double() + bias.double(), approximate="tanh")
    return result, exact, TOLERANCES[HALF]


def linear_in_graph(k):
    operands = [normal(*shape, dtype=BRAIN) for shape in ((M, k), (N + 1, k), (N + 1,))]
    on_gpu = [x.cuda() for x in operands]
    functional.linear(*on_gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = functional.linear(*on_gpu)
    graph.replay()
    return result, functional.linear(*(x.double() for x in operands)), TOLERANCES[BRAIN]


def bmm(k, dtype):
    return product(torch.bmm, normal(5, 197, k, dtype=dtype), normal(5, 197, k, dtype=dtype).mT)


def int_mm(k):
    a, b = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((M, k), (k, N)))
    return torch._int_mm(a.cuda(), b.cuda()), a.double() @ b.double(), 0


def scaled_mm(k, by_row):
    a, b, bias = normal(M, k, dtype=FP8), normal(N, k, dtype=FP8).T, normal(N, dtype=BRAIN)
    shapes = ((M, 1), (1, N)) if by_row else ((), ())
    scale_a, scale_b = (torch.rand(shape) + 0.5 for shape in shapes)
    operands = (x.cuda() for x in (a, b, scale_a, scale_b))
    result = torch._scaled_mm(*operands, bias=bias.cuda(), out_dtype=BRAIN)
    return result, scale_a * scale_b * (a.double() @ b.double()) + bias.double(), TOLERANCES[BRAIN]


def cupy_matmul(k, a_batch=(), b_batch=(), m=M, n=N):
    import cupy

    a, b = normal(*a_batch, m, k), normal(*b_batch, k, n)
    result = cupy.matmul(cupy.asarray(a.numpy()), cupy.asarray(b.numpy()))
    return torch.from_numpy(result.get()), a.double() @ b.double(), TOLERANCES[FLOAT]


def convolution(k):
    torch.backends.cudnn.allow_tf32 = False
    operands = normal(2, k, 12, 12), normal(16, k, 3, 3)
    return product(functional.conv2d, *operands, tolerance=2**-14)


def solve(k):
    matrix = normal(k, k) + 4 * k**0.5 * torch.eye(k)
    return product(torch.linalg.solve, matrix, normal(k, 8), tolerance=2**-14)


CHECKS = {
    "mm bf16": (mm, 131, BRAIN),
    "mm f16": (mm, 136, HALF),
    "mm f32": (mm, 133, FLOAT),
    "mm tf32": (mm_tf32, 140),
    "addmm": (addmm, 135),
    "linear bf16": (linear, 144, BRAIN),
    "linear f32": (linear, 148, FLOAT),
    "linear gelu": (linear_gelu, 152),
    "linear in graph": (linear_in_graph, 149),
    "bmm f16": (bmm, 64, HALF),
    "bmm f32": (bmm, 65, FLOAT),
    "_int_mm": (int_mm, 160),
    "_scaled_mm": (scaled_mm, 176, False),
    "_scaled_mm by row": (scaled_mm, 192, True),
    "cupy matmul": (cupy_matmul, 99),
    "cupy stacked matmul": (cupy_matmul, 101, (3,), (3,)),
    "cupy broadcast matmul": (cupy_matmul, 103, (3,)),
    "mm f64": (mm, 105, torch.float64),
    "a @ b.mH c64": (times_adjoint, 107, torch.complex64),
    "a @ b.mH c128": (times_adjoint, 109, torch.complex128),
    "bmm c64": (bmm, 111, torch.complex64),
    "convolution": (convolution, 8),
    "solve": (solve, 600),
}
LARGE_CHECKS = {
    "a @ b.mH c64": (times_adjoint, 1032, torch.complex64, 2048, 2048),
    "cupy broadcast matmul": (cupy_matmul, 1040, (16,), (), 1024, 1024),
    "tiny bmm": (tiny_bmm, 4),
    "a @ b.mH f64": (times_adjoint, 1024, torch.float64, 1024, 1024),
}


def outcome(check, k, *arguments):
    try:
        result, exact, tolerance = check(k, *arguments)
        error = (widen(result.cpu()) - exact).abs().max() / exact.abs().max()
    except ModuleNotFoundError as missing:
        return {"skipped": str(missing)}
    except Exception:
        return {"failed": traceback.format_exc()}
    return {"k": k, "error": error.item(), "tolerance": tolerance}


torch.manual_seed(0)
checks = LARGE_CHECKS if sys.argv[1:] == ["large"] else CHECKS
print(json.dumps({name: outcome(*check) for name, check in checks.items()}))
