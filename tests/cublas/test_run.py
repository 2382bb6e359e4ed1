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
SETTINGS = ("TCMM_CUBLAS", "TCMM_REPRODUCIBLE", "NVIDIA_TF32_OVERRIDE", "ASAN_OPTIONS")
SETTINGS += ("CUBLAS_WORKSPACE_CONFIG", "CUBLAS_BATCH_INVARIANCE_FLAGS")
SETTINGS += ("CUBLAS_EMULATE_DOUBLE_PRECISION",)
RAGGED, SQUARE = "13:bf16:50257x8192x768", "13:bf16:4096x4096x4096"
FP32 = "13:f32:4096x4096x4096"
FASTER, NO_GAIN = "expected to be faster", "no gain expected"
INVARIANT, UNKNOWN = "settings ask for batch invariance", "unknown attribute or mode"
# PyTorch's complex64 a @ b.mH, and CuPy's broadcast FP32 matmul.
CGEMM = "13:c64:4096x2048x1024:routine=1"
SGEMM_BATCHED = "13:f32:1024x1024x1024:batch=16:workspace=-1:routine=2"
SSYRK, CHERK = "13:f32:4096x4096x1024:routine=3", "13:c64:4096x4096x1024:routine=4"
BLAS_PRODUCTS = [CGEMM, SGEMM_BATCHED, SSYRK, CHERK, "13:f64:512x512x512", "13:c64:99x99x99:lt=1"]


def execute(*command, **variables):
    env = {name: value for name, value in os.environ.items() if name not in SETTINGS} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


@pytest.fixture
def run(tcmm, build_dir, tmp_path):
    """Runs the mock program. The result has `ran_on`, `summary` and `reasons`."""
    mocks = build_dir / "tests" / "mocks"

    def run(*products, **variables):
        report = tmp_path / "calls.json"
        preload = ["sh", "-c", 'LD_PRELOAD="$MOCKS/libcuda.so.1:$LD_PRELOAD" exec "$@"', "sh"]
        command = [tcmm, "run", "--json", report, "--", *preload, *PROGRAM, *products]
        result = execute(*command, MOCKS=str(mocks), MOCK_GPU_IDLE="1", **variables)
        result.ran_on = result.stdout.split()
        result.summary = json.loads(report.read_text())
        result.reasons = {row["reason"] for row in result.summary["shapes"]}
        return result

    return run


@pytest.mark.parametrize(
    ("product", "reason"),
    [
        (RAGGED, FASTER),
        ("13:bf16:768x8192x50257", FASTER),
        ("13:bf16:50257x8192x768:workspace=-1", FASTER),
        ("13:f32:768x16384x768", FASTER),
        ("13:tf32:4097x4097x4097", FASTER),
        (SQUARE, NO_GAIN),
        ("13:tf32:3072x1000x768", NO_GAIN),
        ("13:pedantic:2048x2048x2048", NO_GAIN),
        ("13:bf16:33x33x33", NO_GAIN),
        (f"{FP32}:workspace=-1", FASTER),
        ("13:f32:4x4x20000000", FASTER),
        ("13:f32:4096x1x65536", NO_GAIN),
        ("13:f32:64x1x128", NO_GAIN),
        ("13:f32:2x4000000x2", FASTER),
        ("13:tf32:4x1x4:batch=500000", FASTER),
        ("13:bf16:3x8x8:batch=200000", FASTER),
        ("13:bf16:3x8x8:batch=200", NO_GAIN),
        ("13:pedantic:4x4x4:batch=500000", FASTER),
        ("13:bf16:1x1x50000000", FASTER),
        (CGEMM, FASTER),
        (f"{CGEMM}:math=2", NO_GAIN),
        (f"{CGEMM}:math=3", NO_GAIN),
        ("13:c64:2048x2048x2048:lt=1", FASTER),
        ("13:c64:32x32x32", NO_GAIN),
        (SGEMM_BATCHED, FASTER),
        (SSYRK, FASTER),
        (CHERK, FASTER),
        ("13:f64:4096x4096x4096", NO_GAIN),
        ("13:f64:8191x8191x8191", FASTER),
        ("13:f64:255x255x255", NO_GAIN),
        ("13:f64:4x4x4:batch=500000", FASTER),
        ("13:complex_s8:2048x2048x2048", "types not implemented"),
        ("13:bf16:-1x8x8", "invalid arguments"),
        ("13:bf16:8x0x8", "empty"),
        (f"{RAGGED}:math=32", UNKNOWN),
        (f"{RAGGED}:algo=500", UNKNOWN),
        (f"{RAGGED}:lt=1", FASTER),
        (f"{RAGGED}:lt=1:attribute=47", UNKNOWN),
        (f"{RAGGED}:lt=1:layout_attribute=13", UNKNOWN),
    ],
)
def test_default_policy(run, product, reason):
    result = run(product)
    outcome = "served" if reason == FASTER else "forwarded"
    assert result.ran_on == ["tcmm" if reason == FASTER else "cublas13"]
    assert [(row["outcome"], row["reason"]) for row in result.summary["shapes"]] == [
        (outcome, reason)
    ]
    assert f"{outcome}: {reason}" in result.stderr


def test_a_served_product_is_planned_once_and_a_hopeless_one_never(run):
    hopeless = [SQUARE, "13:bf16:4096x16x4096", "13:tf32:3072x1000x768", "13:bf16:33x33x33"]
    hopeless += ["13:f32:4096x1x65536", "13:pedantic:2048x2048x2048", "13:f64:4096x4096x4096"]
    printed = run(*hopeless, "plannings", FP32, RAGGED, "plannings").ran_on
    assert printed == ["cublas13"] * len(hopeless) + ["0", "tcmm", "tcmm", "2"]


@pytest.mark.parametrize(
    ("client", "settings", "variables"),
    [
        ("13", "workspace=131072", {}),
        ("13", "workspace=0", {}),
        ("13", "workspace=-1", {"CUBLAS_WORKSPACE_CONFIG": ":16:8"}),
        ("13", "math=0", {"CUBLAS_BATCH_INVARIANCE_FLAGS": "8"}),
        ("13", "algo=102", {}),
        ("13", "lt=1:workspace=1024", {}),
        ("13", "lt=1:workspace=0", {}),
        ("13", "lt=1:attribute=41", {}),
        ("13", "lt=1", {"CUBLAS_BATCH_INVARIANCE_FLAGS": "4"}),
        ("13", "lt=1:algo=5", {}),
        ("13", "lt=1:schemes=7", {}),
        ("torch", "lt=1:schemes=0", {}),
        ("torch", "lt=1:schemes=7:algo=5", {}),
    ],
)
def test_batch_invariant_settings_forward_every_size(run, client, settings, variables):
    products = [f"{client}:bf16:4097x{rows}x14336:{settings}" for rows in (1, 16, 512, 8192)]
    result = run(*products, **variables)
    assert (set(result.ran_on), result.reasons) == ({"cublas13"}, {INVARIANT})


def test_cupy_is_served_with_no_workspace_and_borrows_none(run):
    on_cublas_12 = SGEMM_BATCHED.replace("13:", "12:")
    result = run(CGEMM, "workspace_mib", SGEMM_BATCHED, "workspace_mib", on_cublas_12)
    assert result.ran_on == ["tcmm", "32", "tcmm", "0", "tcmm"]


def test_fast_blas_products_are_still_forwarded_for_invariance_and_on_other_gpus(run):
    assert run(CGEMM, SSYRK, CUBLAS_BATCH_INVARIANCE_FLAGS="8").reasons == {INVARIANT}
    assert run(CGEMM, SSYRK, MOCK_GPU="h20").reasons == {"speed not known on this GPU"}


def test_blas_products_are_served_on_request_and_summed_up(run):
    result = run(*BLAS_PRODUCTS, TCMM_CUBLAS="all")
    assert result.ran_on == ["tcmm"] * len(BLAS_PRODUCTS)
    fields = ("function", "in", "op", "m", "n", "k", "batch")
    assert {tuple(row[field] for field in fields) for row in result.summary["shapes"]} == {
        ("cublasCgemm_v2", "c64", "CN", 4096, 2048, 1024, 1),
        ("cublasSgemmBatched", "f32", "NN", 1024, 1024, 1024, 16),
        ("cublasSsyrk_v2", "f32", "TN", 4096, 4096, 1024, 1),
        ("cublasCherk_v2", "c64", "NC", 4096, 4096, 1024, 1),
        ("cublasGemmStridedBatchedEx", "f64", "TN", 512, 512, 512, 1),
        ("cublasLtMatmul", "c64", "TN", 99, 99, 99, 1),
    }
    assert "c64>c64" in result.stderr


@pytest.mark.parametrize(
    ("product", "variables", "reason"),
    [
        (
            "13:f64:8x8x8",
            {"CUBLAS_EMULATE_DOUBLE_PRECISION": "1"},
            "FP64 emulation not implemented",
        ),
        (CGEMM, {"NVIDIA_TF32_OVERRIDE": "2"}, UNKNOWN),
        (CGEMM, {"CUBLAS_BATCH_INVARIANCE_FLAGS": "8"}, INVARIANT),
        ("13:c64:8x8x8:algo=3", {}, INVARIANT),
        ("13:c64:8x8x8:lt=1:layout_attribute=8", {}, "layout not implemented"),
    ],
)
def test_blas_products_that_are_never_served(run, product, variables, reason):
    result = run(product, TCMM_CUBLAS="all", **variables)
    assert (result.ran_on, result.reasons) == (["cublas13"], {reason})


BLOCK_SCALED = "13:e4m3:4096x{}x7168:lt=1:a_scale_mode=5:b_scale_mode=4"


@pytest.mark.parametrize(("rows", "cublas_us"), [(4, 17.71), (512, 25.18), (4096, 186.43)])
def test_block_scales_are_served_by_estimated_time(run, tcmm, rows, cublas_us):
    """The times are cuBLASLt's on an H100. Between the two limits, either outcome is right."""
    shape = ["--shape", f"{rows}x4096x7168", "--scale-block", "128", "--out", "bf16"]
    plan = json.loads(execute(tcmm, "explain", *shape, "--gpu", "h100", "--json").stdout)["plan"]
    allowed = {FASTER} if plan["estimated_us"] < cublas_us else set()
    allowed |= {NO_GAIN} if plan["estimated_us"] > 0.8 * cublas_us else set()
    assert run(BLOCK_SCALED.format(rows)).reasons <= allowed


def test_block_scales_keep_batch_invariance_and_reproducible_mode(run):
    products = [f"{BLOCK_SCALED.format(rows)}:workspace=1024" for rows in (4, 64, 4096)]
    assert run(*products).reasons == {INVARIANT}
    assert run(*products, TCMM_REPRODUCIBLE="1").ran_on == ["tcmm"] * len(products)


def test_settings_that_leave_cublas_free_to_split_are_served(run):
    ragged = "bf16:4097x512x14336"
    products = [f"torch:{ragged}:lt=1:schemes={schemes}" for schemes in (7, 0, 2)]
    products += [f"torch:{ragged}:lt=1:algo=66", f"13:{ragged}:workspace=-1"]
    result = run(*products, CUBLAS_WORKSPACE_CONFIG=":4096:8", CUBLAS_BATCH_INVARIANCE_FLAGS="0")
    assert result.ran_on == ["tcmm", "cublas13", "tcmm", "cublas13", "tcmm"]


def test_only_pytorch_lends_the_workspace_that_it_has_just_given_its_handle(run):
    product = "f32:4096x4096x4096:lt=1:workspace=1048576"
    products = [f"torch:{product}:{when}=33554432" for when in ("handle_now", "handle_earlier")]
    products += [f"13:{product}:handle_now=33554432", f"torch:{product}"]
    printed = run(*(word for each in products for word in (each, "workspace_mib"))).ran_on
    assert printed == ["tcmm", "32"] + ["tcmm", "1"] * 3


def test_fast_16f_without_tf32_is_left_to_cublas(run):
    assert run(f"{FP32}:math=1", FP32, NVIDIA_TF32_OVERRIDE="0").ran_on == ["cublas13", "tcmm"]


def test_exact_sums_are_invariant_whoever_runs_them(run):
    assert run("13:s8:4096x4096x4100:lt=1:algo=5").ran_on == ["tcmm"]


@pytest.mark.parametrize(
    ("variables", "ran_on"),
    [
        ({"TCMM_CUBLAS": "auto"}, ["tcmm", "cublas13"]),
        ({"TCMM_CUBLAS": "all"}, ["tcmm", "tcmm"]),
        ({"TCMM_CUBLAS": "off"}, ["cublas13", "cublas13"]),
        ({"TCMM_REPRODUCIBLE": "1"}, ["tcmm", "tcmm"]),
        ({"MOCK_GPU": "a100"}, ["cublas13", "cublas13"]),
        ({"MOCK_GPU": "h20"}, ["cublas13", "cublas13"]),
        ({"MOCK_GPU": "h100 pcie"}, ["cublas13", "cublas13"]),
        ({"MOCK_OLD_DRIVER": "1"}, ["cublas13", "cublas13"]),
        ({"MOCK_OWN_CONTEXT": "1"}, ["cublas13", "cublas13"]),
        ({"MOCK_GPU": "a100", "TCMM_CUBLAS": "all"}, ["tcmm", "tcmm"]),
    ],
)
def test_settings(run, variables, ran_on):
    result = run(RAGGED, SQUARE, **variables)
    assert result.ran_on == ran_on
    assert result.summary["served"] == ran_on.count("tcmm")
    assert result.summary["forwarded"] == ran_on.count("cublas13")
    assert "not reproducible" not in result.stderr


@pytest.mark.parametrize(
    ("product", "variables", "reason"),
    [
        ("13:complex_s8:8x8x8", {}, "types not implemented"),
        (CGEMM, {}, "this kind of product has no reproducible mode"),
        (SGEMM_BATCHED, {"MOCK_OLD_DRIVER": "1"}, "this kind of product has no reproducible mode"),
        ("13:bf16:8x8x8:math=32", {}, UNKNOWN),
        ("13:bf16:8x8x8", {"TCMM_CUBLAS": "off"}, "TCMM_CUBLAS=off"),
    ],
)
def test_reproducible_mode_says_what_it_forwards_even_with_no_summary(
    build_dir, product, variables, reason
):
    mocks = build_dir / "tests" / "mocks"
    preload = f"{mocks}/libcuda.so.1:{build_dir}/lib/libtcmm_cublas.so"
    variables = variables | {"MOCKS": str(mocks), "LD_PRELOAD": preload, "TCMM_REPRODUCIBLE": "1"}
    result = execute(*PROGRAM, product, product, **variables)
    assert result.stdout.split() == ["cublas13", "cublas13"]
    assert result.stderr.count(f"is not reproducible: {reason}\n") == 1


def test_reproducible_mode_fails_on_an_old_driver(run):
    result = run(SQUARE, TCMM_REPRODUCIBLE="1", MOCK_OLD_DRIVER="1")
    assert result.ran_on == ["status8"]
    assert "failed: no GPU, or a GPU or driver too old" in result.stderr
    assert "0 served, 0 forwarded to cuBLAS, 1 failed" in result.stderr
    assert (result.summary["failed"], result.summary["shapes"][0]["outcome"]) == (1, "failed")


def test_reproducible_mode_needs_no_workspace(run):
    assert run(f"{FP32}:workspace=-1", TCMM_REPRODUCIBLE="1").ran_on == ["tcmm"]


@pytest.mark.parametrize(
    ("kind", "settings", "override", "multiplied_as"),
    [
        ("f32", "math=1", None, "tf32"),
        ("f32", "math=11", None, "tf32"),
        ("f32", "math=19", None, "tf32"),
        ("f32", "math=8", None, "f32"),
        ("tf32", "math=10", None, "f32"),
        ("tf32", "math=0", "0", "f32"),
        ("f32", "math=1", "0", "f32"),
        ("f32", "math=0", "1", "tf32"),
        ("f32", "lt=1", "1", "tf32"),
        ("f32", "math=2", "1", "f32"),
        ("pedantic", "math=0", "1", "f32"),
        ("f32", "math=3:routine=2", None, "tf32"),
        ("f32", "math=3:routine=3", None, "f32"),
        ("c64", "math=3", "1", "c64"),
    ],
)
def test_precision_is_that_of_cublas(run, kind, settings, override, multiplied_as):
    variables = {"NVIDIA_TF32_OVERRIDE": override} if override else {}
    result = run(f"13:{kind}:64x64x64:{settings}", TCMM_CUBLAS="all", **variables)
    assert (result.ran_on, result.summary["shapes"][0]["in"]) == (["tcmm"], multiplied_as)


def test_an_unknown_tf32_override_forwards_fp32_alone(run):
    assert run(FP32, RAGGED, NVIDIA_TF32_OVERRIDE="2").ran_on == ["cublas13", "tcmm"]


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
        "function": "cublasGemmStridedBatchedEx",
        "in": "bf16",
        "out": "bf16",
        "op": "TN",
        "m": 50257,
        "n": 8192,
        "k": 768,
        "batch": 1,
        "calls": 2,
        "outcome": "served",
        "reason": FASTER,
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


def test_a_program_built_with_address_sanitizer_runs_and_keeps_its_options(tcmm, tmp_path):
    source, program = tmp_path / "overflow.c", tmp_path / "overflow"
    source.write_text("int main(int n, char **v) { char x[1] = {0}; return x[n]; }")
    subprocess.run(["gcc", "-fsanitize=address", source, "-o", program], check=True)
    result = execute(tcmm, "run", program, ASAN_OPTIONS="exitcode=42:symbolize=0")
    assert result.returncode == 42
    assert "stack-buffer-overflow" in result.stderr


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
    gemms = ["gemmStridedBatched", "gemmBatched"]
    products = ["Hgemm", *(f"H{gemm}" for gemm in gemms)]
    products += [kind + name for kind in "SDCZ" for name in ("gemm_v2", *gemms, "syrk_v2")]
    products += ["SgemmEx", "CgemmEx", "Cherk_v2", "Zherk_v2"]
    products += ["GemmEx", "GemmStridedBatchedEx", "GemmBatchedEx"]
    names = [name + width for name in products for width in ("", "_64")]
    names += ["LtMatmul", "LtMatmulAlgoGetHeuristic", "LtMatmulDescCreate"]
    names += ["SetStream_v2", "SetWorkspace_v2", "Destroy_v2"]
    assert {line.split()[-1] for line in listing.splitlines()} == {f"cublas{n}" for n in names}


def test_json_without_a_file_does_not_swallow_the_separator(tcmm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = execute(tcmm, "run", "--json", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (2, "")
    assert "--json needs a value" in result.stderr
    assert not any(tmp_path.iterdir())
