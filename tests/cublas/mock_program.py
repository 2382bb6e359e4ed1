"""Makes the products that its arguments name, on mocks, and prints who ran each.

An argument is VERSION:TYPE:MxNxK, "fork" to go on in a child process, or "crash".
"""

import ctypes
import os
import signal
import sys

# cuBLAS's codes for the input, output and compute types.
TYPES = {
    "bf16": (14, 14, 68),
    "f32": (0, 0, 68),
    "pedantic": (0, 0, 69),
    "tf32": (0, 0, 77),
    "s8": (3, 10, 72),
    "f64": (1, 1, 70),
}

mocks = os.environ["MOCKS"]
for argument in sys.argv[1:]:
    if argument == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif argument == "fork":
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    else:
        version, kind, shape = argument.split(":")
        client = ctypes.CDLL(f"{mocks}/libclient{version}.so", ctypes.RTLD_LOCAL)
        status = client.client_multiply(*TYPES[kind], *map(int, shape.split("x")))
        print(f"cublas{status - 1000}" if status else "tcmm", flush=True)
