"""Runs the kernels of quick.txt in the simulator, and shows that it catches those of faults.cu."""

import os
import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.unsanitized

LINES = (Path(__file__).parent / "quick.txt").read_text().splitlines()
QUICK_RUNS = [line.split() for line in LINES if line and not line.startswith("#")]


@pytest.mark.parametrize("words", QUICK_RUNS, ids="-".join)
def test_kernels_pass_their_gpu_tests(build_dir, words):
    program, test, gpu, percent, *rows = words
    environment = {
        "PATH": os.environ["PATH"],
        "LD_LIBRARY_PATH": str(build_dir / "tests" / "fake_driver"),
        "TCMM_SIMULATE": os.environ.get("TCMM_SIMULATE", "1"),
        "TCMM_FAKE_GPUS": gpu,
        "TCMM_TEST_NAME": test,
        "TCMM_TEST_PERCENT": percent,
        "TCMM_TEST_KERNELS": ",".join(rows),
        "CMOCKA_MESSAGE_OUTPUT": "SUBUNIT",
    }
    run = subprocess.run(
        [build_dir / "tests" / program],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    verdicts = set(re.findall(r"^(success|failure|error|skip): ", run.stdout, re.MULTILINE))
    assert (run.returncode, verdicts) == (0, {"success"}), run.stdout + run.stderr


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("misaligned_vector", "a misaligned access"),
        ("global_overrun", "outside every allocation"),
        ("shared_overrun", "outside shared memory, to 1 bytes at 16384 of 16384"),
        ("divergent_barrier", "a divergent __syncthreads"),
        ("divergent_shuffle", "threads 3 to 3: exited"),
        ("missing_barrier", "a trap"),
        ("missing_copy_wait", "a trap"),
        ("early_exit_of_peer", "which has exited"),
        ("missing_cluster_wait", "32 to 255: in barrier.cluster.wait"),
        ("short_transaction", "0 to 127: in mbarrier_wait at byte 0, .* and 16 bytes"),
        ("early_release", "a trap"),
        ("missing_wgmma_wait", "sums that a wgmma is still making"),
        ("missing_grid_wait", "before grid_wait_for_previous"),
    ],
)
def test_a_fault_is_caught_and_its_repair_passes(build_dir, fault, report):
    command = [build_dir / "tests" / "run_fault", fault]
    subprocess.run(command, timeout=60, check=True)
    run = subprocess.run(
        [*command, "faulty"], capture_output=True, text=True, timeout=60, check=False
    )
    assert run.returncode == 1
    assert re.search(report, run.stderr), run.stderr
    assert "faults.cu:" in run.stderr
