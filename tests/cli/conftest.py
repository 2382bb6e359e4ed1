"""Runs the command in an empty folder."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest


class Command:
    """Arguments may be arrays, which are saved as .npy files first."""

    def __init__(self, *prefix):
        self.prefix = prefix

    def words(self, *arguments):
        words = []
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray | np.generic):
                np.save(f"operand{index}.npy", argument)
                argument = f"operand{index}.npy"
            words.append(str(argument))
        return [*self.prefix, *words]

    def run(self, *arguments, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
        run = subprocess.run(self.words(*arguments), **options)
        assert run.returncode == status, run.stderr
        return run

    def text(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.decode()

    def report(self, *arguments, **options):
        return json.loads(self.text(*arguments, "--json", **options))

    def result(self, *arguments, **options):
        """The checked product."""
        self.run(*arguments, "--check", "-o", "result.npy", **options)
        return np.load("result.npy")

    def refusal(self, *arguments, status=2, **options):
        """The one line that a failure prints."""
        run = self.run(*arguments, status=status, **options)
        (line,) = run.stderr.decode(errors="replace").splitlines()
        assert line.startswith("tcmm: ") and not run.stdout
        assert not list(Path().glob(".tcmm-*"))
        return line


@pytest.fixture
def command(tcmm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(tcmm)


@pytest.fixture
def gemm(command):
    return Command(*command.prefix, "gemm", "--device", "cpu")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def gemm_anywhere(command, request):
    return Command(*command.prefix, "gemm", "--device", request.param)


@pytest.fixture
def whole():
    """Makes arrays of small whole numbers, whose products are exact in every type."""
    random = np.random.default_rng(1)
    return lambda *shape, dtype="f4": random.integers(-4, 5, shape).astype(dtype)
