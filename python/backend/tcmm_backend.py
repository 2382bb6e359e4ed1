"""scikit-build-core, plus NVIDIA's compiler as a build requirement where the machine has none."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from scikit_build_core import build

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist
prepare_metadata_for_build_wheel = build.prepare_metadata_for_build_wheel


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    setup = subprocess.run(
        ["scripts/setup", "wheel"],
        env=os.environ | {"PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        text=True,
    )
    if setup.returncode != 0:
        sys.exit(setup.returncode)  # it has said what is missing
    return [*build.get_requires_for_build_wheel(config_settings), *setup.stdout.split()]


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    for folder in sys.path:
        compiler = Path(folder, "nvidia/cu13/bin/nvcc")
        if compiler.is_file():
            os.environ["PATH"] = f"{compiler.parent}{os.pathsep}{os.environ['PATH']}"
            break
    return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
