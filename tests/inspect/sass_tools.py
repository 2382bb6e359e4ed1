"""Runs `tcmm sass`, and NVIDIA's tools as the oracle."""

import json
import re
import subprocess
from collections import Counter

TENSOR = re.compile(r"([HIQOBD]MMA|[HIQB]GMMA|UTC[HIQO]MMA)\b")
TMA = re.compile(r"(UTMA(LDG|STG|REDG|PF)|UBLK(CP|RED|PF))\b")
TENSOR_MEMORY = re.compile(r"(LDTM|STTM|UTCCP|UTCSHIFT)\b")


def run(*command, code=0, **options):
    result = subprocess.run(
        [str(part) for part in command], capture_output=True, text=True, errors="replace", **options
    )
    assert result.returncode == code, f"{command}\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
    return result


def kernels_of(tcmm, *arguments):
    return json.loads(run(tcmm, "sass", "--json", *arguments).stdout)["kernels"]


def tensor_of(kernel):
    return {entry["op"]: entry["count"] for entry in kernel["tensor"]}


def our_counts(kernel):
    counts = Counter(FFMA=kernel["ffma"], placeholder=kernel["placeholders"])
    for key in ("tensor", "tma", "tensor_memory"):
        for entry in kernel[key]:
            counts[key, entry["op"]] += entry["count"]
    return +counts


def classify(instruction):
    """The key that `our_counts` should give one line of a listing, or None."""
    op, _, operands = re.sub(r"^@\S+\s+", "", instruction).partition(" ")
    if "GMMA" in op and operands.startswith("RZ"):
        return "placeholder"
    for key, pattern in (("tensor", TENSOR), ("tma", TMA), ("tensor_memory", TENSOR_MEMORY)):
        if pattern.match(op):
            return key, op
    return "FFMA" if op.split(".")[0] == "FFMA" else None


def cuobjdump_counts(path):
    """Counts by architecture number and symbol."""
    found, sm, counts = {}, None, Counter()
    for line in run("cuobjdump", "-sass", path).stdout.splitlines():
        if match := re.match(r"\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", line):
            if key := classify(match[1]):
                counts[key] += 1
        elif match := re.search(r"code for sm_(\d+)", line):
            sm = match[1]
        elif match := re.search(r"Function : (\S+)", line):
            counts = found[sm, match[1]] = Counter()
    return found


def assert_counts_equal_cuobjdumps(kernels, path):
    ours = {(re.sub(r"\D", "", k["arch"]), k["symbol"]): our_counts(k) for k in kernels}
    assert ours
    assert ours == cuobjdump_counts(path)
