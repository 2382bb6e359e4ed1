"""float64 and complex tensors: lazy conjugates, and derivatives checked by finite differences."""

import functools
import itertools

import pytest

torch = pytest.importorskip("torch")

import tcmm.torch  # noqa: E402
from torch import func  # noqa: E402
from torch.autograd import gradcheck, gradgradcheck  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

# PyTorch's forward mode itself uses TorchScript, which it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

F64, C64, C128 = torch.float64, torch.complex64, torch.complex128
fp64_types = pytest.mark.parametrize("dtype", [F64, C128], ids=str)
# float32 anywhere on the way would miss this by a factor of 10,000.
close = functools.partial(torch.testing.assert_close, rtol=1e-12, atol=1e-12)
exactly = functools.partial(torch.testing.assert_close, rtol=0, atol=0)


def ints(device, dtype, *shape):
    return torch.complex(*torch.randint(-3, 4, (2, *shape)).float()).to(device, dtype)


def leaves(device, dtype, *shapes):
    return [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def factors(dtype):
    return {"alpha": 0.3 - 0.7j, "beta": 0.1j} if dtype.is_complex else {"alpha": 0.3, "beta": 0.1}


def ours(a, b, c, bias):
    return tcmm.matmul(a, b, c=c, bias=bias, **factors(a.dtype))


def theirs(a, b, c, bias):
    alpha, beta = factors(a.dtype).values()
    return alpha * (a @ b) + beta * c + bias


# ---- Lazy conjugates and negations: each of these keeps a tensor's value, but not its memory ----


def conjugated(x):
    return x.conj_physical().conj()


def negated(x):
    return torch._neg_view(-x)


@pytest.mark.parametrize("dtype", [C64, C128], ids=str)
@pytest.mark.parametrize("lazy", [conjugated, negated, lambda x: negated(x.conj()).conj()])
def test_any_operands_may_be_lazy(device, dtype, lazy):
    shapes = (2, 3, 4), (4, 5), (3, 5), (5,), (2, 3, 5)
    for chosen in itertools.product([torch.clone, lazy], repeat=5):
        plain = [ints(device, dtype, *shape) for shape in shapes]
        a, b, c, bias, out = (make(x) for make, x in zip(chosen, plain, strict=True))
        product = (2 - 1j) * (plain[0] @ plain[1]) + plain[3]
        options = {"bias": bias, "alpha": 2 - 1j, "beta": 1j}
        exactly(tcmm.matmul(a, b, c=c, **options), product + 1j * plain[2])
        exactly(tcmm.matmul(a, b, out=out, **options), product + 1j * plain[4])
        exactly(tcmm.matmul(a, b, c=c, out=out, **options), product + 1j * plain[2])


def test_c_may_be_the_conjugate_of_out(device):
    a, out = ints(device, C64, 2, 3, 3)
    wanted = a @ a + out.conj()
    exactly(tcmm.matmul(a, a, c=out.conj(), out=out), wanted)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.seen.append(function.name())
        return function(*arguments, **(keywords or {}))


def test_conjugate_factors_are_not_copied(device):
    a, b = ints(device, C64, 2, 3, 3)
    x, y, c, out = a.mH, b.mH, a.conj(), torch.empty_like(a).conj()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        got = tcmm.matmul(x, y), tcmm.matmul(x, b, out=out)
    exactly(got, (x @ y, x @ b))
    assert not {"aten::copy_", "aten::conj_physical"} & {each.name for each in profile.events()}
    with Operators() as operators:
        got = tcmm.matmul(x, y), tcmm.matmul(x, y, alpha=1j)
    assert operators.seen == ["tcmm::matmul", "tcmm::complex_matmul"]
    with Operators():
        got += (tcmm.matmul(x, y, c=c),)
    exactly(got, (x @ y, 1j * x @ y, x @ y + c))


def test_factors_may_be_tensors(device):
    one = torch.ones(1, dtype=C128, device=device)
    for value in 0.1, 0.1 + 0.3j:
        alpha = torch.tensor(value, dtype=C128 if value.imag else F64, device=device)
        assert tcmm.matmul(one, one, alpha=alpha.conj()).item() == value.conjugate()
    with pytest.raises(TypeError, match="alpha is complex"):
        tcmm.matmul(one.real, one.real, alpha=alpha)


# ---- Derivatives ----


def check_derivatives(f, inputs, batched=True):
    both = {"fast_mode": True, "check_batched_grad": batched, "atol": 1e-7, "rtol": 1e-7}
    assert gradcheck(f, inputs, check_forward_ad=True, check_batched_forward_grad=batched, **both)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True, **both)


@fp64_types
@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 4), (4, 2), (3, 2), (2,)),
        ((2, 2, 3, 4), (4, 2), (3, 1), (2, 1, 2)),
        ((3, 4), (2, 4, 2), (), (1, 3, 2)),
        ((2, 1, 3, 4), (3, 4, 2), (3, 1, 2), ()),
        ((4,), (2, 4, 3), (2, 1), (3,)),
        ((2, 3, 4), (4,), (3,), (1,)),
        ((4,), (4,), (), ()),
        ((3, 0), (0, 2), (3, 2), (2,)),
    ],
)
def test_derivatives_follow_broadcasting(device, dtype, shapes):
    inputs = leaves(device, dtype, *shapes)
    check_derivatives(ours, inputs)
    grad = torch.randn_like(ours(*inputs))
    close(*(torch.autograd.grad(f(*inputs), inputs, grad) for f in (ours, theirs)))


@fp64_types
def test_derivatives_through_views(device, dtype):
    """PyTorch's batched checks fail on its own mH and negation."""
    check_derivatives(
        lambda a, b, c: ours(a.mH, b.mH, c.conj(), torch._neg_view(c[0])).conj(),
        leaves(device, dtype, (2, 4, 3), (2, 4), (3, 2)),
        batched=False,
    )
    check_derivatives(lambda a: tcmm.torch.matmul(a, a.mH), leaves(device, dtype, (3, 2)), False)


@pytest.mark.parametrize("dtype", [F64, C64, C128], ids=str)
def test_linear(device, dtype):
    layers = [kind(4, 3, True, device, dtype) for kind in (tcmm.torch.Linear, torch.nn.Linear)]
    layers[0].load_state_dict(layers[1].state_dict())
    (x,) = leaves(device, dtype, (2, 5, 4))
    with torch.autocast(device, torch.bfloat16):
        results = [layer(x) for layer in layers]
    grad = torch.randn_like(results[1])
    got, wanted = (
        (y, *torch.autograd.grad(y, (x, *layer.parameters()), grad))
        for y, layer in zip(results, layers, strict=True)
    )
    (torch.testing.assert_close if dtype == C64 else close)(got, wanted)
    if dtype != C64:
        check_derivatives(
            lambda x, w, b: func.functional_call(layers[0], {"weight": w, "bias": b}, x),
            (x, *layers[0].parameters()),
        )


def of_real_parts(f):
    """The Jacobians of torch.func take and give only real tensors."""

    def real(*parts):
        a, b, c, bias = map(torch.view_as_complex, parts)
        return torch.view_as_real(f(a, b.conj(), c.conj(), bias))

    return real


def scalar(f):
    return lambda *inputs: f(*inputs).sin().sum()


EVERY = (0, 1, 2, 3)
TRANSFORMS = {
    "grad": lambda f: func.grad(scalar(f), EVERY),
    "jacrev": lambda f: func.jacrev(f, EVERY),
    "jacfwd": lambda f: func.jacfwd(f, EVERY),
    "hessian": lambda f: func.hessian(scalar(f), (0, 1)),
    "functionalize": lambda f: func.functionalize(func.grad(scalar(f), EVERY)),
    "linearize": lambda f: lambda *inputs: func.linearize(f, *inputs)[1](*inputs),
    "vmap": lambda f: func.vmap(func.grad(scalar(f), EVERY), (0, None, None, None)),
}


@fp64_types
@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_pytorch(device, dtype, name):
    parts, wrap = ((2,), of_real_parts) if dtype.is_complex else ((), lambda f: f)
    shapes = (2, 3, 4), (4, 2), (3, 2), (2,)
    inputs = [torch.randn(*shape, *parts, dtype=F64, device=device) for shape in shapes]
    close(*(TRANSFORMS[name](wrap(f))(*inputs) for f in (ours, theirs)))


@fp64_types
@pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
def test_compile(device, dtype):
    def with_views(f):
        return lambda a, b, c, bias: f(a, b.mH, c.conj(), bias)

    # Inductor is slow to start. What it could lose is a lazy conjugate, on any device.
    backend = "inductor" if device == "cpu" and dtype.is_complex else "aot_eager"
    compiled = torch.compile(with_views(ours), fullgraph=True, backend=backend)
    inputs = leaves(device, dtype, (3, 4), (2, 4), (3, 2), (3, 2))
    results = compiled(*inputs), with_views(theirs)(*inputs)
    grad = torch.randn_like(results[1])
    close(*((y, *torch.autograd.grad(y, inputs, grad)) for y in results))


def test_complex_operator_is_registered_by_the_rules():
    a, b, c = leaves("cpu", C128, (2, 5, 4), (4, 3), (3,))
    options = (C128, 0.5, 2.0, None, "f32", False, False, None, False, False, 1.0)
    report = torch.library.opcheck(torch.ops.tcmm.complex_matmul, (a, b, c, *[None] * 3, *options))
    assert set(report.values()) == {"SUCCESS"}
