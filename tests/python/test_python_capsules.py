"""The extension's GPU side, on the fake driver, with capsules made by hand."""

import ctypes
import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
from tcmm import _native

Pointer, Numbers = ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)
CPU, CUDA = 1, 2


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", Pointer),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", Numbers),
        ("strides", Numbers),
        ("byte_offset", ctypes.c_uint64),
    )


kept = []


def export(data, dtype, shape, strides=None, device=(CPU, 0), offset=0):
    numbers = ctypes.c_int64 * len(shape)
    bits = {"s8": 8, "f16": 16, "s32": 32, "f32": 32}[dtype]
    strides = strides and numbers(*strides)
    kept.append(Tensor(data, device, len(shape), (0, bits, 1), numbers(*shape), strides, offset))
    new = ctypes.PYFUNCTYPE(ctypes.py_object, Pointer, ctypes.c_char_p, Pointer)
    capsule = new(("PyCapsule_New", ctypes.pythonapi))(ctypes.byref(kept[-1]), b"dltensor", None)
    return capsule, dtype


def zeros(dtype, *shape):
    memory = (ctypes.c_double * (math.prod(shape) + 2))()
    kept.append(memory)
    return export(ctypes.addressof(memory), dtype, shape, offset=-ctypes.addressof(memory) % 16)


def gemm(a, b, out, workspace=None, engine=None, reproducible=False):
    framework = SimpleNamespace(
        export=lambda array, name: array,
        stream=lambda like: 0,
        workspace=workspace,
        out_of_memory=MemoryError,
    )
    options = (None, 1, 0, None, "f32", False, reproducible, engine, False, False)
    _native.matmul(framework, (a, b, None, None, None, None), options, out)


@pytest.mark.parametrize("stride", [-1, (2**64 - 4) // 4], ids=["negative", "as CuPy gives it"])
def test_offsets_and_absent_or_reversed_strides(stride):
    values, out = (ctypes.c_float * 4)(1, 2, 3, 4), (ctypes.c_float * 2)()
    data = ctypes.addressof(values)
    a, b = export(data, "f32", (2, 2)), export(data, "f32", (2,), (stride,), offset=12)
    gemm(a, b, export(ctypes.addressof(out), "f32", (2,)))
    assert list(out) == [10, 24]


def on_the_fake_gpu():
    library, driver, gpu = ctypes.CDLL("libtcmm.so.0"), ctypes.CDLL("libcuda.so.1"), Pointer()
    assert library.tcmm_device_open(b"cuda:1", ctypes.byref(gpu)) == 0

    def new(dtype, *shape, strides=None):
        span = math.prod(shape)
        if strides:
            span = 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        data, size = Pointer(), ctypes.c_size_t(4 * span)
        assert library.tcmm_alloc(gpu, size, ctypes.byref(data)) == 0
        return export(data, dtype, shape, strides, device=(CUDA, 1))

    def counted(*arguments):
        """How many launches, and borrowings from the library's pool, a product makes."""
        before = driver.fake_count(3), driver.fake_count(8)
        gemm(*arguments)
        return driver.fake_count(3) - before[0], driver.fake_count(8) - before[1]

    def exhausted(like, size):
        raise MemoryError("the framework's own")

    def refuse(like, size):
        raise LookupError

    # Hopper's 8-bit instructions need b packed along k.
    packed = new("s8", 2048, 2048), new("s8", 2048, 2048), new("s32", 2048, 2048)
    assert counted(*packed, lambda _, size: new("s8", size)) == (2, 0)
    assert counted(*packed, lambda *_: None) == (2, 1)
    assert counted(*packed, exhausted) == (1, 0)
    # With no room for float32's pieces, a kernel splits the values as it loads them.
    assert counted(*(new("f32", 2048, 2048) for _ in range(3)), exhausted, "wgmma") == (1, 0)
    with pytest.raises(MemoryError, match="the framework's own"):
        # The kernels of reproducible mode keep the pieces in the workspace.
        gemm(*(new("f32", 2048, 2048) for _ in range(3)), exhausted, reproducible=True)
    with pytest.raises(LookupError):
        gemm(*packed, refuse)

    a, out = new("s8", 2, 3, 5, 64, 64), new("s32", 2, 3, 5, 64, 64)
    for batch, launches in ((2, 3, 5), 1), ((), 1), ((2, 1, 1), 2), ((1, 3, 1), 6):
        strides = [4096 * math.prod(batch[i + 1 :]) for i in range(len(batch))]
        b = new("s8", *batch, 64, 64, strides=(*strides, 1, 64))
        assert counted(a, b, out, refuse) == (launches, 0), batch
    with pytest.raises(ValueError, match="b is on cpu, but a is on cuda:1"):
        gemm(a, export(None, "s8", (64, 64)), out)
    gates_on_the_fake_gpu(new, driver)
    weights_on_the_fake_gpu(new, driver)
    lists_on_the_fake_gpu(new, driver)


def gates_on_the_fake_gpu(new, driver):
    framework = SimpleNamespace(
        export=lambda array, name: array,
        stream=lambda like: 0,
        empty=lambda like, shape, dtype: new(dtype, *shape),
    )

    def launches(dtype, a, k, keep, strides=None):
        """0 if the gate is left to plain products."""
        up, gate = new(dtype, k, 64), new(dtype, k, 64)
        inputs = (new(dtype, *a, k, strides=strides), up, None, None, None, None, gate)
        options = (dtype, 1, 0, "silu", "f32", False, False, None, False, False)
        before = driver.fake_count(3)
        _native.matmul_if_fast(framework, inputs, options, keep)
        return driver.fake_count(3) - before

    for dtype, k, plain, kept in (
        ("f16", 64, 1, 1),
        ("f16", 63, 1, 0),
        ("f16", 8192, 1, 0),
        ("f32", 64, 0, 0),
    ):
        assert [launches(dtype, (8,), k, keep) for keep in (False, True)] == [plain, kept], k
    # The two batches do not merge with each other, but the inner one does with the rows.
    assert launches("f16", (2, 3, 8), 64, True, strides=(2048, 512, 64, 1)) == 1


def weights_on_the_fake_gpu(new, driver):
    host = SimpleNamespace(
        export=lambda array, name: array, empty=lambda like, shape, dtype: zeros(dtype, *shape)
    )
    source = zeros("s32", 16, 64), zeros("f16", 1, 64), None, None, None
    _, layout = _native.pack_weight(host, "gptq", 128, 64, 128, *source, "s8")
    packed = new("s8", kept[-1].shape[0])

    def launches(a, b, layout, copy=None):
        framework = SimpleNamespace(
            export=lambda array, name: array,
            stream=lambda like: 0,
            empty=lambda like, shape, dtype: new(dtype, *shape),
            workspace=lambda like, size: new("s8", size),
            contiguous=lambda array: copy or array,
        )
        options = ("f16", 1, 0, None, "f32", False, False, None, False, False, 0, 0, 0)
        before = driver.fake_count(3)
        _native.matmul(framework, (a, b), (*options, 0, layout, (), None, None))
        return driver.fake_count(3) - before

    # Batches become rows where their strides allow, and otherwise in a copy.
    foldable, scattered = (
        new("f16", 2, 3, 8, 128, strides=(8192, step, 128, 1)) for step in (1024, 2048)
    )
    for weight in (packed, layout), (new("s8", 128, 64), ()):
        once = launches(new("f16", 48, 128), *weight)
        assert launches(foldable, *weight) == once > 0
        assert launches(scattered, *weight) > once
        assert launches(scattered, *weight, copy=new("f16", 2, 3, 8, 128)) == once


def lists_on_the_fake_gpu(new, driver):
    uploads = []

    def upload(like, data):
        uploads.append((like, memoryview(data).cast("P").tolist()))
        return new("s8", len(data))

    framework = SimpleNamespace(
        export=lambda array, name: array,
        stream=lambda like: 0,
        workspace=lambda like, size: new("s8", size),
        upload=upload,
    )
    matrices = [new("f16", 64, 64) for _ in range(6)]
    addresses = [tensor.data for tensor in kept[-6:]]
    inputs, options = (matrices[:3], matrices[0]), (None, 1, 0, None, "f32", 0, 0, None, 0, 0)
    before = driver.fake_count(3)
    _native.blas_matmul(framework, inputs, options, matrices[3:], None)
    assert uploads == [(matrices[0], addresses)] and driver.fake_count(3) > before
    with pytest.raises(ValueError, match=r"out\[1\] is on cpu, but out\[0\] is on cuda:1"):
        _native.blas_matmul(framework, inputs, options, [matrices[3], zeros("f16", 64, 64)], None)


def test_workspace_and_merging_of_batches(build_dir, package_env):
    fake = {"LD_LIBRARY_PATH": f"{build_dir}/tests/fake_driver", "TCMM_FAKE_GPUS": "t4,h100"}
    subprocess.run([sys.executable, __file__], env=package_env | fake, check=True)


if __name__ == "__main__":
    on_the_fake_gpu()
