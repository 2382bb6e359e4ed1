#!/usr/bin/env python3
"""Runs train_step.py with and without `tcmm run`. Other arguments go to train_step.py.

Both processes start together, and then take turns on the GPU, model by model.
"""

import argparse
import contextlib
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent


def next_result(process: subprocess.Popen[bytes]) -> Any:
    """Lets the process run one model. None once it has ended."""
    assert process.stdin and process.stdout
    with contextlib.suppress(BrokenPipeError):
        process.stdin.write(b"\n")
    line = process.stdout.readline()
    return json.loads(line) if line else None


def print_comparison(plain: Any, ours: Any) -> None:
    gaps = [abs(x - y) for x, y in zip(plain["losses"], ours["losses"], strict=True)]
    largest = math.nan if any(map(math.isnan, gaps)) else max(gaps)
    print(
        f"{plain['model']} {plain['dtype']}: {plain['step_ms']:.1f} ms with cuBLAS, "
        f"{ours['step_ms']:.1f} ms with tcmm, {plain['step_ms'] / ours['step_ms']:.3f}x; "
        f"loss {plain['losses'][0]:.4f} to {plain['losses'][-1]:.4f}, "
        f"largest difference {largest:.2g}",
        flush=True,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tcmm", default=BENCH.parent / "build/bin/tcmm", help="the command")
    options, rest = parser.parse_known_args()
    script = [sys.executable, str(BENCH / "train_step.py"), "--wait", *rest]
    with contextlib.ExitStack() as stack:
        ours, plain = (
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
            )
            for command in ([str(options.tcmm), "run", "--", *script], script)
        )
        while all(results := [next_result(plain), next_result(ours)]):
            print_comparison(*results)
    return int(plain.returncode != 0 or ours.returncode != 0)


if __name__ == "__main__":
    sys.exit(main())
