"""Runs `tcmm prove` for the tests, and prints all that it said, which pytest shows on failure."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path


class Run:
    def __init__(self, tcmm, command, *options, env=None, timeout=60):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "report.json"
            start = time.monotonic()
            done = subprocess.run(
                [str(word) for word in (tcmm, "prove", "--json", path, *options, "--", *command)],
                env=os.environ | (env or {}),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
                check=False,
            )
            self.seconds = time.monotonic() - start
            self.status, self.output, self.text = done.returncode, done.stdout, done.stderr
            self.report = json.loads(path.read_text()) if path.exists() else {"kernels": []}
        self.title = f"{' '.join(map(str, (*options, *command)))}: status {self.status}"
        self.kernels = {kernel["name"]: kernel for kernel in self.report["kernels"]}
        self.show()

    def show(self):
        print(f"==== {self.title} after {self.seconds:.1f} s\n{self.output}{self.text}")
        return self

    def column(self, key):
        return {name: kernel[key] for name, kernel in self.kernels.items()}

    def facts(self, name, *keys):
        return tuple(self.kernels[name][key] for key in keys)
