"""PyTorch and CuPy under tcmm run. One process runs many checks, since starting it is slow."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.unsanitized]

SERVED = ["mm bf16", "mm f16", "mm f32", "mm tf32", "addmm", "linear bf16", "linear f32"]
SERVED += ["linear gelu", "linear in graph", "bmm f16", "bmm f32", "_int_mm", "_scaled_mm"]
SERVED += ["cupy matmul", "cupy stacked matmul"]
BLAS_CALLS = {
    "a @ b.mH c64": ("cublasCgemm_v2", "CN"),
    "a @ b.mH c128": ("cublasZgemm_v2", "CN"),
    "bmm c64": ("cublasCgemmStridedBatched", "TN"),
    "mm f64": ("cublasDgemm_v2", "NN"),
    "cupy broadcast matmul": ("cublasSgemmBatched", "NN"),
}
BY_DEFAULT = dict.fromkeys(["a @ b.mH c64", "cupy broadcast matmul", "tiny bmm"], "served")
BY_DEFAULT["a @ b.mH f64"] = "forwarded"


def run_checks(tcmm, folder, mode, *arguments):
    """Each check's outcome, with its rows of the summary."""
    if not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch")
    report = folder / "calls.json"
    program = Path(__file__).with_name("framework_program.py")
    result = subprocess.run(
        [tcmm, "run", "--json", report, "--", sys.executable, program, *arguments],
        env=os.environ | {"TCMM_CUBLAS": mode},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    shapes = json.loads(report.read_text())["shapes"]
    return {
        name: outcome | {"rows": [row for row in shapes if row["k"] == outcome.get("k")]}
        for name, outcome in json.loads(result.stdout.splitlines()[-1]).items()
    }


@pytest.fixture(scope="module")
def outcomes(tcmm, tmp_path_factory):
    return run_checks(tcmm, tmp_path_factory.mktemp("frameworks"), "all")


@pytest.fixture(scope="module")
def default_outcomes(tcmm, tmp_path_factory):
    return run_checks(tcmm, tmp_path_factory.mktemp("frameworks"), "auto", "large")


def assert_right(outcome):
    if "skipped" in outcome:
        pytest.skip(outcome["skipped"])
    assert "failed" not in outcome, outcome["failed"]
    assert outcome["error"] <= outcome["tolerance"], outcome


@pytest.mark.parametrize("name", SERVED)
def test_served_and_right(outcomes, name):
    assert_right(outcomes[name])
    rows = outcomes[name]["rows"]
    assert {row["outcome"] for row in rows} == {"served"}, rows
    assert (rows[0]["in"] == "tf32") == (name == "mm tf32"), rows


@pytest.mark.parametrize(("name", "call"), BLAS_CALLS.items())
def test_blas_products_are_served_and_right(outcomes, name, call):
    assert_right(outcomes[name])
    rows = outcomes[name]["rows"]
    assert [(row["function"], row["op"], row["outcome"]) for row in rows] == [(*call, "served")]


@pytest.mark.parametrize(("name", "expected"), BY_DEFAULT.items())
def test_the_default_serves_what_wins(default_outcomes, name, expected):
    assert_right(default_outcomes[name])
    rows = default_outcomes[name]["rows"]
    if any(row["reason"] == "speed not known on this GPU" for row in rows):
        pytest.skip("the default serves nothing on this GPU")
    assert {row["outcome"] for row in rows} == {expected}, rows


def test_scales_by_row_are_right(outcomes):
    """PyTorch may use a kernel of its own for these."""
    assert_right(outcomes["_scaled_mm by row"])
    assert all(row["outcome"] == "served" for row in outcomes["_scaled_mm by row"]["rows"])


@pytest.mark.parametrize("name", ["convolution", "solve"])
def test_harmless_preload(outcomes, name):
    assert_right(outcomes[name])


def test_batch_invariance_is_kept(tcmm):
    """By default the bits stay cuBLAS's own. When all is served, they are invariant too."""
    if not importlib.util.find_spec("torch"):
        pytest.skip("no PyTorch")
    program = [sys.executable, Path(__file__).with_name("invariance_program.py")]
    tiny = {"CUBLAS_WORKSPACE_CONFIG": ":16:8", "CUBLASLT_WORKSPACE_SIZE": "1"}
    runs = [
        subprocess.Popen(
            [tcmm, "run", "--", *program],
            env=os.environ | workspace | {"TCMM_CUBLAS": mode},
            stdout=subprocess.PIPE,
        )
        for workspace in (tiny, {})
        for mode in ("off", "auto", "all")
    ]
    hashes = [json.loads(run.communicate()[0]) for run in runs]
    for plain, by_default, all_served in (hashes[:3], hashes[3:]):
        assert by_default == plain
        assert len(set(by_default["4096"])) == 1
        assert [len(set(row)) for row in all_served.values()] == [1, 1]
