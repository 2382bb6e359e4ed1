"""Checks which products reach the library with TCMM_CONSTANT_B. It takes the build folder.

The spy must be loaded before tcmm, so test_python_constant_b.py runs this as a program.
"""

import copy
import ctypes
import importlib.util
import sys
import tempfile
from pathlib import Path

BUILD = Path(sys.argv[1])
SPY = ctypes.CDLL(BUILD / "tests" / "libflag_spy.so", ctypes.RTLD_GLOBAL)
REAL = ctypes.CDLL(BUILD / "lib" / "libtcmm.so").tcmm_gemm
ctypes.c_void_p.in_dll(SPY, "spy_real_gemm").value = ctypes.cast(REAL, ctypes.c_void_p).value

import numpy as np  # noqa: E402
import tcmm  # noqa: E402
import tcmm.torch  # noqa: E402
import torch  # noqa: E402
from torch import nn  # noqa: E402
from torch.overrides import TorchFunctionMode  # noqa: E402

CONSTANT_B = 32
X = torch.randn(2, 32, dtype=torch.bfloat16)
W = torch.randn(32, 32, dtype=torch.bfloat16)


def promises(function, *arguments, **keywords):
    """A letter for each product that the call runs: C if it has the flag, and - if not."""
    calls = ctypes.c_int.in_dll(SPY, "spy_calls")
    calls.value = 0
    function(*arguments, **keywords)
    flags = (ctypes.c_uint32 * calls.value).in_dll(SPY, "spy_flags")
    return "".join("C" if each & CONSTANT_B else "-" for each in flags)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


class Mode(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        return function(*arguments, **(keywords or {}))


class Subclass(torch.Tensor):
    pass


def weight(*experts):
    codes = torch.randint(1 << 30, (*experts, 32, 4), dtype=torch.int32)
    return tcmm.Weight.from_compressed(codes, torch.ones(*experts, 32, 1))


def check_the_keyword(matmul):
    def promised(a, b, **keywords):
        return promises(matmul, a, b, constant_b=True, **keywords)

    assert promises(matmul, X, W) == promises(matmul, X, W, gate=W) == "-"
    assert promised(X, W) == promised(X, W, gate=W) == promised(X, W.to(torch.int8)) == "C"
    assert promised(X, W.to(torch.int8), scale_block=128) == "C"
    assert promises(compiled(lambda a, b: matmul(a, b.T, constant_b=True)), X, W) == "C"
    assert promises(compiled(lambda a, b: matmul(a, b, gate=b, constant_b=True)), X, W) == "C"
    assert promises(compiled(lambda a, b: matmul(a, b)), X, W) == "-"

    # Each of these may write a copy of b just before the product.
    with torch.autocast("cpu", torch.bfloat16):
        assert promised(X.float(), W) == promised(X.float(), weight()) == "C"
        assert promised(X, W.float()) == promised(X, W, gate=W.float()) == "-"
        assert promises(compiled(lambda a, b: matmul(a, b, constant_b=True)), X, W.float()) == "-"
    with Mode():
        assert promised(X, W) == "-"
    assert promised(X, W.as_subclass(Subclass)) == promised(X, torch._neg_view(W)) == "-"
    assert set(promised([X, X], [W, W])) == {"-"}


def check_backward_passes():
    a, b, scale = (each.clone().requires_grad_() for each in (X, W, torch.ones(32)))
    for keywords in {}, {"scale_b": scale}, {"activation": "gelu"}, {"gate": b, "scale_b": scale}:
        for factor in (b,) if "gate" in keywords else (b, weight()):

            def step(factor=factor, keywords=keywords):
                tcmm.matmul(a, factor, constant_b=True, **keywords).sum().backward()

            forward, *backward = promises(step)
            assert forward == "C" and set(backward) == {"-"}, keywords


def check_weights(matmul):
    own = weight()
    as_buffer = tcmm.Weight(own._packed.clone(), own._layout)
    for each in own, own.to("cpu"), copy.deepcopy(own), weight(2)[1], weight(2)[:1]:
        assert promises(matmul, X, each) == "C"
    assert promises(matmul, X, own, gate=weight()) == "C"
    assert promises(matmul, X, own, constant_b=False) == "-"
    for each in as_buffer, copy.deepcopy(as_buffer):
        assert promises(matmul, X, each) == promises(matmul, X, own, gate=each) == "-"
    with Mode():
        made_in_a_mode = weight()
    assert promises(matmul, X, made_in_a_mode) == "-"
    assert promises(compiled(lambda a: matmul(a, own)), X) == "-"
    assert promises(compiled(lambda a: matmul(a, own, constant_b=True)), X) == "C"


def check_numpy():
    a = np.ones((2, 32), np.float16)
    own = tcmm.Weight.from_compressed(np.ones((32, 4), np.int32), np.ones((32, 1), np.float32))
    assert promises(tcmm.matmul, a, a.T) == "-"
    assert promises(tcmm.matmul, a, a.T, constant_b=True) == promises(tcmm.matmul, a, own) == "C"


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = (nn.Linear(32, 32) for _ in range(3))
        self.act = nn.SiLU()

    def forward(self, x):
        return self.down_proj(self.act(self.gate_proj(x)) * self.up_proj(x))


class WithDropout(Mlp):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout()

    def forward(self, x):
        return self.down_proj(self.dropout(self.act(self.gate_proj(x)) * self.up_proj(x)))


def check_mlp(mlp, x):
    assert promises(mlp, x.clone().requires_grad_()) == "--"
    with torch.no_grad():
        assert promises(mlp, x) == "-C"
        assert promises(mlp.down_proj, x.new_ones(1, mlp.down_proj.in_features)) == "-"
        assert promises(compiled(mlp), x) == "--"
        with Mode():
            assert promises(mlp, x) == "--"
        with mlp.down_proj.register_forward_pre_hook(lambda *_: None):
            assert promises(mlp, x) == "--"
        with mlp.gate_proj.register_forward_hook(lambda *_: None):
            assert promises(mlp, x) == "---"


def check_converted_models():
    mlp, other = Mlp(), WithDropout()
    tcmm.torch.convert(nn.ModuleList([mlp, other]), everywhere=True)
    check_mlp(mlp, X.float())
    with torch.inference_mode():
        assert "C" not in promises(other, X.float())
        assert promises(tcmm.torch.Linear(32, 32), X.float()) == "-"
        with torch.autocast("cpu", torch.bfloat16):
            assert promises(mlp, X) == "--"


def check_loaded_models():
    import checkpoint_writing as writing
    from tcmm.transformers import load

    for scheme in writing.gptq(), writing.block_fp8():
        with tempfile.TemporaryDirectory() as folder:
            writing.write(Path(folder), "llama", scheme)
            model = load(folder, device="cpu")
        x = torch.randn(2, model.config.hidden_size, dtype=model.dtype)
        check_mlp(model.model.layers[0].mlp, x)


for function in tcmm.matmul, tcmm.torch.matmul:
    check_the_keyword(function)
    check_weights(function)
check_backward_passes()
check_numpy()
check_converted_models()
if importlib.util.find_spec("transformers"):
    check_loaded_models()
