"""What libtcmm and its header promise to the programs that link to them."""

import re
from pathlib import Path

import pytest
from build_tools import output_of

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def library(build_dir):
    return build_dir / "lib" / "libtcmm.so"


def defined_symbols(*arguments):
    lines = output_of("nm", "--defined-only", "--portability", *arguments).splitlines()
    return sorted(line.split()[0] for line in lines if not line.endswith(":"))


def test_exports_are_the_committed_list(library):
    committed = Path(__file__).with_name("exports.txt").read_text().split()
    assert defined_symbols("--dynamic", library) == committed


def test_exports_are_the_header_s_functions(library, source_dir):
    header = (source_dir / "include" / "tcmm.h").read_text()
    declared = re.findall(r"^TCMM_API [^(]*?(\w+)\(", header, re.MULTILINE)
    assert defined_symbols("--dynamic", library) == sorted(declared)


def test_static_library_keeps_to_its_prefix(library):
    symbols = defined_symbols("--extern-only", library.with_suffix(".a"))
    assert "tcmm_gemm" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("tcmm_")] == []


def test_needs_only_libc(library):
    needed = re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", library))
    assert "libc.so.6" in needed
    assert [n for n in needed if not re.match(r"lib(c|m|dl|pthread)\.so|ld-linux", n)] == []


def test_has_a_soname(library):
    assert re.findall(r"SONAME +(\S+)", output_of("objdump", "-p", library)) == ["libtcmm.so.0"]


def test_stack_is_not_executable(library):
    assert re.findall(r"STACK .*\n.* flags (\S+)", output_of("objdump", "-p", library)) == ["rw-"]


def test_is_at_most_15_mb(library):
    assert library.stat().st_size <= 15_000_000


@pytest.mark.parametrize(("language", "standard"), [("c", "c11"), ("c++", "c++11")])
def test_header_is_strictly_valid(source_dir, library, tmp_path, language, standard):
    program = "#include <tcmm.h>\nint main(void) { return tcmm_dtype_bytes(TCMM_F16) != 2; }\n"
    strict = [f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
    paths = [f"-I{source_dir}/include", f"-L{library.parent}", f"-Wl,-rpath,{library.parent}"]
    output = tmp_path / "program"
    output_of("cc", *strict, *paths, "-x", language, "-", "-ltcmm", "-o", output, input=program)
    output_of(output)
