"""Choosing cases: shape files, flags and random draws, all seen through --dry-run."""

import collections
import csv
import json
import subprocess

import pytest

COLUMNS = ("family", "in", "out", "m", "n", "k", "a", "b", "batch")
TABLE = "family,in,out,m,n,k,a,b,batch\nmlp,f16,f32,4096,50257,768,col,row,2\n"
CASE = ("mlp", "f16", "f32", 4096, 50257, 768, "col", "row", 2)


@pytest.fixture
def dry_run(tcmm):
    def run(*flags, table=None):
        if isinstance(table, str):
            table = table.encode()
        source = [] if table is None else ["--shapes", "-"]
        command = [tcmm, "bench", "--dry-run", "--json", *source, *flags]
        return subprocess.run(command, input=table, capture_output=True, timeout=120)

    return run


def cases(done):
    assert done.returncode == 0, done.stderr
    return [tuple(case[column] for column in COLUMNS) for case in json.loads(done.stdout)]


def assert_refused(done, message):
    assert (done.returncode, done.stdout) == (2, b"")
    assert message in done.stderr.decode()
    assert done.stderr.count(b"\n") == 1


def test_the_suite_is_the_file_and_every_case_has_a_plan(dry_run, source_dir):
    lines = (source_dir / "bench/shapes.tsv").read_text().splitlines()
    rows = list(csv.reader(lines[2:], delimiter="\t"))
    done = dry_run()
    assert [[str(cell) for cell in case] for case in cases(done)] == rows
    for case in json.loads(done.stdout):
        assert case["kernel"].startswith("tcmm_")
        assert case["plan"] and case["estimated_us"] > 0
        assert case["engine"] in ("fma", "mma", "wgmma")
        assert (case["tcmm_us"], case["cublas_us"], case["verified"]) == (None, None, False)


SAME_TABLE = {
    "tabs": TABLE.replace(",", "\t"),
    "semicolons": "sep=;\n" + TABLE.replace(",", ";"),
    "spaces": TABLE.replace(",", "   "),
    "padding": TABLE.replace(",", " ,\u00a0"),
    "capitals": TABLE.upper(),
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "no final newline": TABLE.strip(),
    "bom": "\ufeff" + TABLE,
    "utf-16": TABLE.encode("utf-16"),
    "utf-16 big-endian": TABLE.encode("utf-16-be"),
    "title": 'Sizes m n k of the 7" model,,\n\n' + TABLE,
    "comments and empty rows": "# m,n,k\n" + TABLE + "\n,,,,\n# 1,2,3\n",
    "quotes": "\n".join('"' + '","'.join(row.split(",")) + '"' for row in TABLE.split()),
    "thousands": TABLE.replace("50257", '"50,257"').replace("4096", "4.096"),
    "decimals": TABLE.replace("768", "768.0").replace("4096", "4096.000"),
    "exponent": TABLE.replace("4096", "4.096000E+03"),
    "totals": TABLE + "Total,,,4096,50257,768,,,2\n",
    "other names": TABLE.replace("f16", "float16"),
    "other columns": (
        'note,k,n,m,batch,b,a,out,in,family\n"a ""b""\nc",768,50257,4096,2,row,col,f32,f16,mlp'
    ),
}


@pytest.mark.parametrize("table", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_however_it_was_saved(dry_run, table):
    assert cases(dry_run(table=table)) == [CASE]


def test_only_the_sizes_are_required(dry_run):
    assert cases(dry_run(table="m,n,k,in\n1,2,3\n4,5,6,s8\n")) == [
        ("custom", "bf16", "bf16", 1, 2, 3, "row", "col", 1),
        ("custom", "s8", "s32", 4, 5, 6, "row", "col", 1),
    ]


def test_the_columns_of_blas_products_and_targets(dry_run):
    table = "family;in;m;n;k;a;conjugate;triangle;batching;Target Mean;target-error\n"
    table += "Gram;Complex64;8;8;3;col;A;Upper;Pointers;2,1;1.5\nplain;fp64;8;8;3;row;b\n"
    gram, plain = json.loads(dry_run(table=table).stdout)
    expected = {"out": "c64", "b": "row", "conjugate": "a", "triangle": "upper"}
    expected |= {"batching": "pointers", "target_name": "gram", "target_mean": 2.1}
    assert gram.items() >= expected.items()
    assert plain["out"] == "f64" and not plain.keys() & {"conjugate", "triangle", "target_name"}
    changed, _ = json.loads(dry_run("--in", "c128", table=table).stdout)
    assert "target_mean" not in changed


@pytest.mark.parametrize(("name", "count"), [("deepbench", 486), ("extreme", 13), ("blas", 40)])
def test_the_files_with_targets_have_a_plan_for_every_case(dry_run, source_dir, name, count):
    done = dry_run("--shapes", source_dir / f"bench/{name}-shapes.tsv")
    assert len(set(cases(done))) == count and not done.stderr
    assert [bool(case["target_name"]) for case in json.loads(done.stdout)] == [True] * count


def test_joined_files_each_keep_their_header(dry_run):
    sizes = [case[3:6] for case in cases(dry_run(table="m,n,k\n1,2,3\nk,n,m\n1,2,3\n"))]
    assert sizes == [(1, 2, 3), (3, 2, 1)]


def test_latin_1_text_survives(dry_run):
    assert cases(dry_run(table=b"family;m;n;k\nd\xe9codage;1;2;3\n"))[0][0] == "d\u00e9codage"


def test_utf_16_keeps_characters_beyond_16_bits(dry_run):
    table = "family,m,n,k\n\U0001f999,1,2,3\n".encode("utf-16")
    assert cases(dry_run(table=table))[0][0] == "\U0001f999"


def test_an_ignored_column_is_named(dry_run):
    assert b"ignoring the columns dtype" in dry_run(table="m,n,k,dtype\n1,2,3,f16\n").stderr


BAD_TABLES = [
    ("", "no header"),
    ("1,2,3\n", "no header"),
    ("\r" * 2_000_000, "no header"),
    ("m,n,k\n", "no cases"),
    ("m,n,k,M\n1,2,3,4\n", "two columns are named m"),
    ("m,n,k\n1,2,3\n\n1,2\n", "line 4: k is missing"),
    ("m,n,k\n4,096,2,3\n", "line 2: more cells"),
    ('m,n,k\n1,2,"3\n', "line 2: a quote is never closed"),
    ("m,n,k,in\n1,2,3,s32\n", "only for results"),
    ("m,n,k,out\n1,2,3,tf32\n", "only for inputs"),
    ("m,n,k,a\n1,2,3,diagonal\n", "line 2: a"),
    ("m,n,k,triangle\n1,2,3,lower\n", "line 2: a triangle needs m = n"),
    ("m,n,k,conjugate\n1,2,3,yes\n", "none a b both"),
    ("m,n,k,target_mean\n1,2,3,135%\n", "line 2: target_mean"),
    ("m,n,k,family\n1,2,3," + "x" * 64, "longer than 63"),
    ("PK\x03\x04\x00\x00", "save the sheet as CSV"),
    ("m,n,k\n" + "1,2,3\n" * 100_001, "more than 100000 cases"),
    ("m,n,k\n" + " " * (16 << 20), "at most 16 MiB"),
]


@pytest.mark.parametrize(("table", "message"), BAD_TABLES, ids=[row[1] for row in BAD_TABLES])
def test_a_bad_table_is_refused(dry_run, table, message):
    assert_refused(dry_run(table=table), message)


@pytest.mark.parametrize(
    "size", ["0", "-1", "1.5", "1.000", "5.03E+04", "1.25e1", "2147483648", "9" * 30, "4k", "nan"]
)
def test_a_bad_or_doubtful_size_is_refused(dry_run, size):
    assert_refused(dry_run(table=f"m;n;k\n1;{size};3\n"), f'line 2: n: "{size}"')


def test_one_shape(dry_run):
    flags = "--shape 4096x50257x768 --in f16 --out f32 --a col --b row --batch 2"
    assert cases(dry_run(*flags.split())) == [("custom", *CASE[1:])]


def test_families(dry_run):
    families = {case[0] for case in cases(dry_run("--family", "FP8, decode"))}
    assert families == {"decode", "fp8"}


def test_a_type_applies_to_every_case(dry_run):
    types = {case[1:3] for case in cases(dry_run("--family", "fp32", "--in", "f32fast"))}
    assert types == {("f32fast", "f32")}


def test_random_shapes_follow_the_seed_and_vary(dry_run):
    drawn = cases(dry_run("--random", "100", "--seed", "7"))
    assert drawn == cases(dry_run("--random", "100", "--seed", "7"))
    assert drawn != cases(dry_run("--random", "100", "--seed", "8"))
    assert len(set(drawn)) == 100
    assert {case[1] for case in drawn} == {"f16", "bf16", "tf32", "f32", "e4m3", "s8"}
    assert len({case[6:8] for case in drawn}) == 4
    assert {case[5] % 2 for case in drawn} == {0, 1}
    assert {case[8] > 1 for case in drawn} == {False, True}
    assert max(2 * m * n * k * batch for _, _, _, m, n, k, _, _, batch in drawn) <= 1e12


def test_extreme_shapes_leave_a_seeds_other_draws_as_they_were(dry_run):
    drawn = cases(dry_run("--random", "100", "--seed", "7"))
    families = collections.Counter(case[0] for case in drawn)
    assert families == {"random": 80, "tiny": 10, "long": 5, "tall": 5}
    least = {"tiny": (8, 10**4), "long": (5, 10**5), "tall": (3, 10**6)}
    assert all(case[least[case[0]][0]] >= least[case[0]][1] for case in drawn if case[0] in least)
    usual = cases(dry_run("--random", "80", "--seed", "7", "--family", "random"))
    assert usual == [case for case in drawn if case[0] == "random"]
    assert usual[-1] == ("random", "f16", "f16", 18, 499, 751, "row", "col", 1)


def test_plans_are_listed_best_first_and_can_be_cut(dry_run):
    def estimates(*flags):
        done = dry_run("--shape", "1024x1024x1024", "--all-kernels", *flags)
        return [plan["estimated_us"] for plan in json.loads(done.stdout)[0]["plans"]]

    every = estimates()
    assert len(every) > 2 and every == sorted(every)
    assert estimates("--top", "2") == every[:2]
    assert estimates("--within", "1.5") == [us for us in every if us <= 1.5 * every[0]]


def test_a_named_kernel_skips_cases_where_it_is_far_behind(dry_run):
    table = "in,m,n,k\nf16,8,8,8\nf16,4096,4096,4096\n"
    (forced, _) = json.loads(dry_run("--engine", "fma", table=table).stdout)
    assert len(cases(dry_run("--kernels", forced["kernel"], table=table))) == 2
    near = cases(dry_run("--kernels", forced["kernel"], "--within", "5", table=table))
    assert [case[3] for case in near] == [8]


def test_a_forced_engine_is_used(dry_run):
    done = dry_run("--shape", "64x64x64", "--engine", "fma")
    assert json.loads(done.stdout)[0]["engine"] == "fma"


def test_a_case_past_memory_is_refused_at_once(dry_run):
    done = dry_run("--in", "f32", "--shape", "2000001x2000001x2000001")
    assert_refused(done, "needs 43.66 TiB of memory, but the GPU has 80 GiB")
    done = dry_run(table="m,n,k,in\n2000001,2000001,2000001,f32\n8,8,8,f32\n")
    huge, small = json.loads(done.stdout)
    assert done.returncode == 1 and "of memory" in huge["error"] and small["plan"]


def test_a_case_with_no_plan_fails_alone(dry_run):
    done = dry_run(table="m,n,k,in,out\n8,8,8,f16,s32\n8,8,8,f16,f16\n")
    bad, good = json.loads(done.stdout)
    assert done.returncode == 1
    assert bad["kernel"] is None and "s32" in bad["error"]
    assert good["kernel"] and good["error"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--shape 0x1x1", "from 1 to"),
        ("--shape 8x8", "--shape"),
        ("--shape 8x8x8 --random 2", "does not go with"),
        ("--shapes absent.tsv", "absent.tsv: No such file"),
        ("--shapes .", "Is a directory"),
        ("--family decode,nothing", '"nothing"'),
        ("--random 5 --family nothing", '"nothing"'),
        ("--shape 8x9x8 --triangle lower", "needs m = n"),
        ("--kernels ,", "names no kernel"),
        ("--kernels a --kernel b", "does not go with"),
        ("--shape 8x8x8 --kernels nothing", "no kernel named 'nothing'"),
        ("--seed 1", "needs --random"),
        ("--top 3", "needs --all-kernels"),
        ("--finalists 3", "needs --all-kernels"),
        ("--all-kernels --finalists 33", "--finalists"),
        ("--all-kernels --within 0.5", "--within"),
        ("--rounds 0", "--rounds"),
        ("--replay-ms 0", "--replay-ms"),
        ("--activation tanh", "--activation"),
        ("--html page.html", "does not go with"),
        ("shapes.tsv", "--shapes"),
    ],
)
def test_bad_usage(dry_run, flags, message):
    assert_refused(dry_run(*flags.split()), message)


def test_plans_keep_to_the_workspace(dry_run):
    flags = ("--shape", "4096x4096x4096", "--in", "f32")
    (roomy,) = json.loads(dry_run(*flags).stdout)
    (none,) = json.loads(dry_run(*flags, "--workspace-mib", "0").stdout)
    assert "/pack-" in roomy["plan"] and "workspace_mib" not in roomy
    assert "/pack-" not in none["plan"] and none["workspace_mib"] == 0
    assert_refused(dry_run("--workspace-mib", "257"), "--workspace-mib")
