"""tcmm run and the preloaded drop-in, with a mock cuBLAS and a mock GPU."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# A sanitized library cannot be preloaded into a program that is not.
pytestmark = pytest.mark.unsanitized

PROGRAM = [sys.executable, "-S", Path(__file__).with_name("mock_program.py")]
SETTINGS = ("TCMM_CUBLAS", "TCMM_REPRODUCIBLE", "NVIDIA_TF32_OVERRIDE")
RAGGED, SQUARE = "13:bf16:50257x8192x768", "13:bf16:4096x4096x4096"


def execute(*command, **variables):
    env = {name: value for name, value in os.environ.items() if name not in SETTINGS} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.fixture
def run(tcmm, build_dir, tmp_path):
    """Runs the mock program. The result has `ran_on` and `summary`."""
    mocks = build_dir / "tests" / "mocks"

    def run(*products, **variables):
        report = tmp_path / "calls.json"
        preload = ["sh", "-c", 'LD_PRELOAD="$MOCKS/libcuda.so.1:$LD_PRELOAD" exec "$@"', "sh"]
        command = [tcmm, "run", "--json", report, "--", *preload, *PROGRAM, *products]
        result = execute(*command, MOCKS=str(mocks), MOCK_GPU_IDLE="1", **variables)
        result.ran_on = result.stdout.split()
        result.summary = json.loads(report.read_text())
        return result

    return run


@pytest.mark.parametrize(
    ("product", "outcome", "reason"),
    [
        (RAGGED, "served", "not aligned to 16 bytes"),
        ("13:bf16:768x8192x50257", "served", "not aligned to 16 bytes"),
        ("13:bf16:4096x16x4096", "served", "few rows against a large matrix"),
        ("13:f32:768x16384x768", "served", "FP32 on Tensor Cores"),
        ("13:tf32:2048x2048x2048", "served", "TF32"),
        ("13:s8:2048x2048x2048", "served", "int8"),
        (SQUARE, "forwarded", "no gain expected"),
        ("13:pedantic:2048x2048x2048", "forwarded", "no gain expected"),
        ("13:bf16:33x33x33", "forwarded", "too small to gain"),
        ("13:f32:4096x4x65536", "forwarded", "too small to gain"),
        ("13:f64:2048x2048x2048", "forwarded", "types not implemented"),
        ("13:bf16:-1x8x8", "forwarded", "invalid arguments"),
        ("13:bf16:8x0x8", "forwarded", "empty"),
    ],
)
def test_default_policy(run, product, outcome, reason):
    result = run(product)
    assert result.ran_on == ["tcmm" if outcome == "served" else "cublas13"]
    assert [(row["outcome"], row["reason"]) for row in result.summary["shapes"]] == [
        (outcome, reason)
    ]
    assert f"{outcome}: {reason}" in result.stderr


@pytest.mark.parametrize(
    ("variables", "ran_on"),
    [
        ({"TCMM_CUBLAS": "auto"}, ["tcmm", "cublas13"]),
        ({"TCMM_CUBLAS": "all"}, ["tcmm", "tcmm"]),
        ({"TCMM_CUBLAS": "off"}, ["cublas13", "cublas13"]),
        ({"TCMM_REPRODUCIBLE": "1"}, ["tcmm", "tcmm"]),
        ({"MOCK_GPU_MAJOR": "8"}, ["cublas13", "cublas13"]),
        ({"MOCK_GPU_MAJOR": "8", "TCMM_CUBLAS": "all"}, ["tcmm", "tcmm"]),
    ],
)
def test_settings(run, variables, ran_on):
    result = run(RAGGED, SQUARE, **variables)
    assert result.ran_on == ran_on
    assert result.summary["served"] == ran_on.count("tcmm")
    assert result.summary["forwarded"] == ran_on.count("cublas13")
    assert "not reproducible" not in result.stderr


def test_reproducible_mode_says_what_it_forwarded(run):
    result = run("13:f64:8x8x8", TCMM_REPRODUCIBLE="1")
    assert "forwarded calls are not reproducible" in result.stderr


def test_nvidias_override_forbids_tf32(run):
    result = run("13:tf32:2048x2048x2048", NVIDIA_TF32_OVERRIDE="0")
    assert result.summary["shapes"][0]["in"] == "f32"


def test_each_caller_reaches_its_own_cublas(run):
    assert run("12:f64:8x8x8", "13:f64:8x8x8", "12:f64:8x8x8").ran_on == [
        "cublas12",
        "cublas13",
        "cublas12",
    ]


def test_calls_by_cublas_itself_pass_uncounted(tcmm, build_dir):
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).mock_call_lt(None))"
    mock = build_dir / "tests" / "mocks" / "libcublas.so.13"
    result = execute(tcmm, "run", sys.executable, "-c", script, mock)
    assert result.stdout == "1013\n"
    assert "0 served, 0 forwarded" in result.stderr


def test_summary_covers_children_and_survives_a_crash(run):
    result = run(RAGGED, "fork", RAGGED, SQUARE, "crash")
    assert result.returncode != 0
    assert result.summary["shapes"][0] == {
        "function": "cublasGemmEx",
        "in": "bf16",
        "out": "bf16",
        "op": "TN",
        "m": 50257,
        "n": 8192,
        "k": 768,
        "batch": 1,
        "calls": 2,
        "outcome": "served",
        "reason": "not aligned to 16 bytes",
    }
    assert "2 served, 1 forwarded" in result.stderr
    assert run(SQUARE, "crash").returncode == -signal.SIGKILL


def test_totals_hold_past_the_table_of_shapes(run):
    result = run(*(f"13:f64:{m}x1x1" for m in range(1, 17001)))
    assert result.summary["forwarded"] == 17000
    assert 16000 < len(result.summary["shapes"]) <= 16384
    assert len(result.stderr.splitlines()) < 40


def test_harmless_with_no_cuda(tcmm, build_dir, tmp_path):
    library = str(build_dir / "lib" / "libtcmm_cublas.so")
    result = execute("true", LD_PRELOAD=library)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    result = execute(tcmm, "run", "--", "sh", "-c", "echo hello; exit 3", TMPDIR=str(tmp_path))
    assert (result.returncode, result.stdout) == (3, "hello\n")
    assert "No product reached the drop-in" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_call_with_no_cublas_is_not_initialized(build_dir):
    script = "import ctypes; print(ctypes.CDLL(None).cublasSetStream_v2(None, None))"
    library = str(build_dir / "lib" / "libtcmm_cublas.so")
    assert execute(sys.executable, "-c", script, LD_PRELOAD=library).stdout == "1\n"


def test_a_copy_works_from_a_path_with_spaces(tcmm, build_dir, tmp_path):
    copy = tmp_path / "my tools"
    shutil.copytree(build_dir / "lib", copy / "lib", ignore=shutil.ignore_patterns("*.a"))
    shutil.copytree(tcmm.parent, copy / "bin")
    result = execute(copy / "bin" / "tcmm", "run", "cat", "/proc/self/maps")
    assert f"{copy}/lib/libtcmm_cublas.so" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "message"),
    [
        ([], {}, 2, "name a program"),
        (["echo", "ran"], {"TCMM_CUBLAS": "yes"}, 2, "auto, all or off"),
        (["echo", "ran"], {"TCMM_REPRODUCIBLE": "yes"}, 2, "0 or 1"),
        (["--json", "/no/such/folder/x", "echo", "ran"], {}, 2, "/no/such/folder"),
        (["./no-such-program"], {}, 127, "no-such-program"),
    ],
)
def test_mistakes_stop_it_at_once(tcmm, arguments, variables, code, message):
    result = execute(tcmm, "run", *arguments, **variables)
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr


def test_exports_are_cublas_functions_with_no_version(build_dir):
    listing = execute("nm", "-D", "--defined-only", build_dir / "lib" / "libtcmm_cublas.so").stdout
    products = ["Sgemm_v2", "Hgemm", "SgemmEx", "GemmEx"]
    products += ["SgemmStridedBatched", "HgemmStridedBatched", "GemmStridedBatchedEx"]
    names = [name + width for name in products for width in ("", "_64")]
    names += ["LtMatmul", "SetStream_v2", "SetWorkspace_v2", "Destroy_v2"]
    assert {line.split()[-1] for line in listing.splitlines()} == {f"cublas{n}" for n in names}


def test_json_without_a_file_does_not_swallow_the_separator(tcmm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = execute(tcmm, "run", "--json", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "--json needs a value" in result.stderr
    assert not any(tmp_path.iterdir())
