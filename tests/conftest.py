"""Fixtures that every pytest test may use, and the skipping of GPU tests."""

import ctypes
import functools
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@functools.cache
def gpu_is_present():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_is_present():
        pytest.skip("no GPU")


@pytest.fixture(scope="session")
def source_dir():
    """The repository's root."""
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    """The build under test, which holds bin, lib and tests."""
    return Path(os.environ.get("TCMM_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def tcmm(build_dir):
    """The path of the tcmm command."""
    return build_dir / "bin" / "tcmm"
