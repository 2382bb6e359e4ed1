"""Mnemonics are spelt as nvdisasm spells them, on generated instructions."""

import random
import re
import subprocess

import pytest
from gpu_binaries import UNIFORM, code, cubin, word
from sass_tools import classify, kernels_of, our_counts

ARCHITECTURES = ["75", "80", "86", "87", "89", "90a", "100a", "103a", "110a", "120a", "121a"]
WIDTH = range(53, 59)
TCGEN05 = [62, 63, 72, 73, 74, 83, 85]
TILE = [75, *range(79, 86)]

# Opcodes, the architectures that have them, and the bits to try in every combination.
MODIFIERS = [
    ([0x236], (75, 75), range(76, 81)),
    ([0x23C], (75, 121), [73, 75, 76, 77, 78, 82, 83]),
    ([0x237], (75, 121), [72, 75, 76, 78, 82, 83, 84, 85, 86]),
    ([0x23D], (75, 90), [75, 76, 78, 80]),
    ([0x23F], (80, 121), range(76, 80)),
    ([0x27A], (89, 89), range(75, 81)),
    ([0x27A], (120, 121), [*range(75, 81), *range(82, 86)]),
    ([0x47A, 0x47F], (120, 121), [78, 79, 80, *range(82, 86)]),
    ([0x9F0, 0xDF0], (90, 90), [*WIDTH, 59, 73, 75, 76, 77]),
    ([0x9F1, 0xDF1], (90, 90), [*WIDTH, 73, 75, 76, 82]),
    ([0x9F2, 0xDF2], (90, 90), [*WIDTH, 78, 80]),
    ([0x9F3, 0xDF3], (90, 90), [*WIDTH, 73, 75, 76, 77]),
    ([0x5EA, 0x9EA, 0xDEA, 0xFEA], (100, 110), TCGEN05),
    ([0x9EE, 0x9ED, 0x9E7], (100, 110), [*range(80, 86), 87, 88]),
    ([0x9E6], (100, 110), [80, 85]),
    ([0x5EE], (103, 110), [*range(64, 69), 81, 82, 83, 87]),
    ([0x3B4, 0x5B4, 0x3B5, 0x3B8, 0x5B8], (90, 121), TILE),
    ([0x3B6], (90, 121), [79, 80, 81, 82, 87, 88, 89]),
    ([0x3BA], (90, 121), [73, 74, 75, *range(81, 86)]),
    ([0x3BB], (90, 121), [73, 74, *range(81, 86), 87, 88, 89]),
    ([0x3BC], (90, 121), []),
]


def legal_instructions(arch, words, folder):
    """Maps each word that nvdisasm accepts to its text."""
    path = folder / "words.bin"
    while True:
        path.write_bytes(code(words))
        result = subprocess.run(
            ["nvdisasm", "-b", f"SM{arch}", path], capture_output=True, text=True
        )
        if result.returncode == 0:
            break
        illegal = {int(a, 16) // 16 for a in re.findall(r"address 0x([0-9a-f]+)", result.stderr)}
        assert illegal, result.stderr
        words = [w for i, w in enumerate(words) if i not in illegal]
    lines = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", result.stdout)
    return {words[int(address, 16) // 16]: text for address, text in lines}


def generated_words(sm):
    rng = random.Random(sm)
    for opcodes, (first, last), bits in MODIFIERS:
        for opcode in opcodes if first <= sm <= last else []:
            is_uniform = opcode & 0x180 == 0x180
            for value in range(1 << len(bits)):
                chosen = [bit for i, bit in enumerate(bits) if value >> i & 1]
                registers = 0 if is_uniform else rng.randrange(8) << 19
                yield word(opcode, *chosen) | UNIFORM * is_uniform | registers


@pytest.mark.unsanitized
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_form(tcmm, tmp_path, arch):
    sm = int(arch.rstrip("a"))
    # Every arithmetic and uniform opcode as well, so that none is missed or wrongly counted.
    others = [word(o) | u for o in range(4096) for u in (0, UNIFORM) if o & 0x1C0 != 0x140]
    listing = legal_instructions(arch, [*generated_words(sm), *others], tmp_path)
    listing = {
        w: text for w, text in listing.items() if not re.search(r"\?|INVALID", text.split()[0])
    }
    path = tmp_path / "words.cubin"
    path.write_bytes(cubin({f"w{w:x}": [w] for w in listing}, sm))

    kernels = kernels_of(tcmm, path)
    ours = {int(k["name"][1:], 16): next(iter(our_counts(k)), None) for k in kernels}
    wrong = {f"{w:x}": (text, ours[w]) for w, text in listing.items() if ours[w] != classify(text)}
    assert wrong == {}
    tensor = [entry for k in kernels for entry in k["tensor"]]
    assert len({entry["op"] for entry in tensor}) > 25
    assert all(entry["macs"] or entry["op"].startswith("UTC") for entry in tensor)
