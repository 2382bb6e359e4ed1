"""Starts the tcmm command, which a wheel keeps inside the package, beside its libraries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and the command and the programs that it runs would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = str(Path(__file__).parent / "bin" / "tcmm")
    os.execv(command, [command, *sys.argv[1:]])
