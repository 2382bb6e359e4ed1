"""constant_b: where it is promised, and that fresh weights are never read stale."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import tcmm.torch  # noqa: E402
from test_python_convert import Mlp  # noqa: E402


def test_only_safe_products_get_the_flag(build_dir, package_env):
    command = [sys.executable, Path(__file__).with_name("constant_b_calls.py"), build_dir]
    result = subprocess.run(command, env=package_env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def random_weight(device):
    codes = torch.randint(1 << 30, (256, 64), dtype=torch.int32, device=device)
    return tcmm.Weight.from_compressed(codes, torch.ones(256, 4, device=device))


def test_a_new_weight_is_ready_at_once(device):
    x, weight = torch.randn(4, 512, device=device).bfloat16(), random_weight(device)
    wanted = tcmm.matmul(x, weight, constant_b=False, reproducible=True)
    for make in copy.deepcopy, lambda weight: weight.to("cpu").to(device):
        assert torch.equal(tcmm.matmul(x, make(weight), reproducible=True), wanted)


@pytest.mark.gpu
def test_a_weight_copied_in_a_graph_makes_no_promise(capture):
    weight = random_weight("cuda")
    _, twin = capture(lambda: copy.deepcopy(weight))
    assert weight._is_constant and not twin._is_constant


@torch.no_grad()
def test_a_converted_mlp_sees_weights_that_were_just_written(device):
    mlp = Mlp(width=1024).to(device, torch.bfloat16)
    tcmm.torch.convert(mlp, everywhere=True)
    x = torch.randn(4, 16, device=device).bfloat16()
    wanted, results = mlp(x), []
    for _ in range(20):
        mlp.w2.weight.data.neg_()
        results.append(mlp(x))
    for index, result in enumerate(results):
        torch.testing.assert_close(result, wanted if index % 2 else -wanted)
