"""Makes the products that its arguments name, on mocks, and prints who ran each.

An argument is CLIENT:TYPE:MxNxK with any :SETTING=NUMBER after it, "fork" to go on in a child
process, "crash", "plannings" to print how often tcmm has planned, or "workspace_mib" to print what
its last product was given.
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
    "e4m3": (28, 14, 68),
    "f64": (1, 1, 70),
    "c64": (4, 4, 68),
    "complex_s8": (7, 4, 68),
}
# The rest of client.c's request, in order.
SETTINGS = {"batch": 1, "workspace": 32 << 20, "math": 0, "algo": -1}
SETTINGS |= {"lt": 0, "schemes": -1, "attribute": -1, "layout_attribute": -1}
SETTINGS |= {"a_scale_mode": -1, "b_scale_mode": -1}
SETTINGS |= {"handle_earlier": -1, "handle_now": -1, "routine": 0}
CLIENTS = {"12": "libclient12.so", "13": "libclient13.so", "torch": "libtorch_cuda.so"}


def multiply(client, kind, shape, *changes):
    settings = SETTINGS | dict(change.split("=") for change in changes)
    fields = [int(field) for field in (*TYPES[kind], *shape.split("x"), *settings.values())]
    library = ctypes.CDLL(f"{os.environ['MOCKS']}/{CLIENTS[client]}", ctypes.RTLD_LOCAL)
    status = library.client_multiply((ctypes.c_int64 * len(fields))(*fields))
    if status > 1000:
        return f"cublas{status - 1000}"
    return f"status{status}" if status else "tcmm"


for argument in sys.argv[1:]:
    if argument == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif argument == "fork":
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    elif argument in ("plannings", "workspace_mib"):
        print(getattr(ctypes.CDLL(None), f"mock_{argument}")(), flush=True)
    else:
        print(multiply(*argument.split(":")), flush=True)
