"""Lists of matrices, and triangles, on PyTorch's tensors and by each route."""

import functools
import itertools
from contextlib import nullcontext

import pytest

torch = pytest.importorskip("torch")

import tcmm.torch  # noqa: E402
from torch import func  # noqa: E402
from torch.autograd import gradcheck, gradgradcheck  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

# PyTorch's forward mode itself uses TorchScript, which it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")

exactly = functools.partial(torch.testing.assert_close, rtol=0, atol=0)
routes = pytest.mark.parametrize(
    "route", [nullcontext, lambda: FlopCounterMode(display=False)], ids=["direct", "dispatched"]
)
PARTS = {None: torch.clone, "lower": torch.tril, "upper": torch.triu}


def ints(device, *shape, dtype=torch.float32):
    real, imag = torch.randint(-3, 4, (2, *shape)).float()
    return (torch.complex(real, imag) if dtype.is_complex else real).to(dtype).to(device)


def apart(stack):
    return [x.clone() for x in stack]


def conjugated(stack):
    return [x.conj_physical().conj() for x in stack]


def negated(stack):
    return tuple(torch._neg_view(-x) for x in stack)


@routes
@pytest.mark.parametrize("triangle", PARTS)
@pytest.mark.parametrize(
    ("dtype", "forms"),
    [
        (torch.bfloat16, [torch.clone, apart]),
        (torch.float32, [apart, negated]),
        (torch.float64, [torch.clone, apart]),
        (torch.complex64, [apart, conjugated]),
    ],
)
def test_any_operands_may_be_lists(device, route, triangle, dtype, forms):
    part = PARTS[triangle]
    for chosen in itertools.product(forms, repeat=4):
        stacks = [ints(device, 3, *x, dtype=dtype) for x in ((5, 4), (4, 5), (5, 5), (5, 5))]
        a, b, c, out = (form(x) for form, x in zip(chosen, stacks, strict=True))
        with route():
            got = tcmm.torch.matmul(a, b, c=c, triangle=triangle)
            assert tcmm.matmul(a, b, out=out, beta=2, triangle=triangle) is out
        product = stacks[0] @ stacks[1]
        exactly(got, part(product + stacks[2]))
        exactly(torch.stack(list(out)), stacks[3] + part(product + stacks[3]))


@routes
def test_refusals_name_the_item(device, route):
    x = ints(device, 3, 3)
    for odd, error in (
        (x[:2], ValueError),
        (x[0], ValueError),
        (x.half(), TypeError),
        (1, TypeError),
    ):
        for name in "a", "b", "c", "out":
            arguments = {"a": [x, x], "b": x, name: [x.clone(), odd]}
            with route(), pytest.raises(error, match=rf"{name}\[1\]"):
                tcmm.matmul(**arguments)
    with route(), pytest.raises(ValueError, match=r"a\[1\].*(meta|cpu)"):
        tcmm.matmul([x, x.to("meta" if device == "cpu" else "cpu")], x)
    with route(), pytest.raises(ValueError, match="out has shape"):
        tcmm.matmul(x, x, out=x.repeat(2, 1, 1), triangle="lower")


def test_a_list_may_not_mix_lazy_conjugates_with_others(device):
    z = ints(device, 3, 3, dtype=torch.complex64)
    with pytest.raises(ValueError, match=r"only one of a\[1\] and a\[0\] is a lazy conjugate"):
        tcmm.matmul([z, z.conj()], z)


def test_listed_outputs_take_part_in_autograds_checks(device):
    x, weight, *out = apart(ints(device, 4, 3, 3))
    loss = (weight.requires_grad_() * out[1]).sum()
    tcmm.matmul([x, x], x, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(ValueError, match="requires a gradient"):
        tcmm.matmul([x, weight], x, out=out)


def test_the_forward_pass_stacks_nothing(device):
    a, b = apart(ints(device, 2, 3, 3)), ints(device, 3, 3)
    a[1].requires_grad_()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        y = tcmm.matmul(a, b, activation="relu")
    assert not {"aten::stack", "aten::cat"} & {each.name for each in profile.events()}
    y.sum().backward()
    assert a[0].grad is None
    exactly(a[1].grad, (y[1] > 0).float() @ b.T)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    ("listed", "triangle"), [(True, None), (True, "upper"), (False, "lower"), (False, "upper")]
)
def test_derivatives(device, dtype, listed, triangle):
    def f(x, y, c, bias):
        a, b = [x, y, x], [each.conj().t() for each in (y, x, x)]
        a, b = (a, b) if listed else (torch.stack(a), b[0])
        alpha = 0.5j if dtype.is_complex else 0.5
        c = [c] * 3 if listed else c
        return tcmm.matmul(a, b, c=c, bias=bias, alpha=alpha, beta=alpha, triangle=triangle)

    shapes = (3, 2), (3, 2), (3, 3), (3,)
    inputs = [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]
    both = {"fast_mode": True, "check_batched_grad": True, "atol": 1e-7, "rtol": 1e-7}
    # PyTorch fails the batched check of forward mode on its own views of a lazy conjugate.
    forward = {"check_forward_ad": True, "check_batched_forward_grad": not dtype.is_complex}
    assert gradcheck(f, inputs, **forward, **both)
    assert gradgradcheck(f, inputs, check_fwd_over_rev=True, **both)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("activation", ["relu", "gelu"])
def test_a_triangle_with_the_whole_epilogue(device, listed, activation):
    def ours(a, bias, scale):
        options = {"bias": bias, "scale_a": scale, "activation": activation, "triangle": "lower"}
        return tcmm.matmul(list(a) if listed else a, a.mT, **options)

    def theirs(a, bias, scale):
        return getattr(torch.nn.functional, activation)(scale[:, None] * (a @ a.mT) + bias).tril()

    inputs = [torch.randn(x, device=device, requires_grad=True) for x in ((2, 4, 3), (4,), (4,))]
    grad = torch.randn(2, 4, 4, device=device)
    for derivative in (
        lambda f: torch.autograd.grad(f(*inputs), inputs, grad),
        lambda f: func.jacfwd(f, (0, 1, 2))(*inputs),
        lambda f: func.vmap(f, (None, 0, None))(inputs[0], grad[0], inputs[2]),
    ):
        torch.testing.assert_close(derivative(ours), derivative(theirs), rtol=1e-4, atol=1e-4)


def test_an_fp8_triangle_has_gradients(device):
    a, dtype = torch.ones(2, 1, device=device, requires_grad=True), torch.float8_e4m3fn
    y = tcmm.matmul(a, a.detach().T, out_dtype=dtype, triangle="lower")
    y.backward(torch.ones(2, 2, device=device).to(dtype))
    assert (y.float().tolist(), a.grad.tolist()) == ([[1, 0], [1, 1]], [[1], [2]])


def test_autocast(device):
    a, b = ints(device, 2, 3, 3), ints(device, 3, 3)
    with torch.autocast(device, torch.bfloat16):
        exactly(tcmm.matmul(apart(a), b, triangle="upper"), (a @ b).triu())


def test_compile(device):
    def f(a, b, out):
        tcmm.matmul([x.detach() for x in a], b.detach(), out=out, beta=1, triangle="upper")
        return tcmm.matmul(a, b), tcmm.torch.matmul(b, b.mH, alpha=1j, triangle="lower")

    found = []
    stack = ints(device, 5, 3, 3, dtype=torch.complex64)
    for each in f, torch.compile(f, fullgraph=True, backend="aot_eager"):
        inputs, out = [x.requires_grad_() for x in apart(stack[:3])], apart(stack[3:])
        results = each(inputs[:2], inputs[2], out)
        found.append((results, out, torch.autograd.grad(results, inputs, (stack[:2], stack[0]))))
    exactly(*found)


def test_triangular_operator_is_registered_by_the_rules():
    a = torch.randn(2, 5, 4, requires_grad=True)
    options = (a.dtype, 1.0, 0.0, None, "f32", False, False, None, True, False, "lower")
    report = torch.library.opcheck(torch.ops.tcmm.triangular_matmul, (a, a, *[None] * 4, *options))
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.gpu
def test_addresses_arrive_in_stream_order():
    stacks, b = ints("cuda", 20, 3, 16, 16), ints("cuda", 16, 16)
    lists = [apart(stack) for stack in stacks]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        tcmm.matmul(lists[0], b)  # loading a kernel may wait for the device
        torch.cuda._sleep(100_000_000)  # so every call has returned before the first copy runs
        exactly(torch.stack([tcmm.matmul(a, b) for a in lists]), stacks @ b)


@pytest.mark.gpu
def test_lists_in_a_graph(capture):
    a, out, b = apart(ints("cuda", 3, 16, 16)), apart(ints("cuda", 3, 16, 16)), ints("cuda", 16, 16)
    graph, captured = capture(lambda: (tcmm.matmul(a, b), tcmm.matmul(a, b, out=out))[0])
    tcmm.matmul(out, b)  # its addresses must not take the place of the graph's
    a[1].copy_(b)
    graph.replay()
    exactly((captured, torch.stack(out)), (torch.stack(a) @ b,) * 2)
