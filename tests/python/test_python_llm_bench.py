"""bench/llm_products.py and bench/llm_layers.py, on the CPU with tiny sizes."""

import argparse
import importlib
import json
import math
import os
import signal
import subprocess
import sys
import time

import pytest

torch = pytest.importorskip("torch")

TRIAL = ["--device=cpu", "--tiny", "--rounds=1", "--json"]


@pytest.fixture
def bench(source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "bench")
    return importlib.import_module


def records(text):
    """The cases, and the kinds."""
    lines = [json.loads(line) for line in text.splitlines()]
    return [each for each in lines if "case" in each], [each for each in lines if "mean" in each]


@pytest.fixture
def peers(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return bench("toy_peers").install(monkeypatch)


@pytest.fixture
def products(bench, capsys):
    """Runs llm_products.py. Returns its status, its cases, its kinds and its table."""

    def run(*arguments):
        status = bench("llm_products").main([*arguments, *TRIAL])
        output = capsys.readouterr()
        return status, *records(output.out), output.err

    return run


def throw(*_, **__):
    error = RuntimeError("no compiler")
    error.cannot_be_pickled = lambda: None
    raise error


def crash(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(*_, **__):
    time.sleep(600)


def test_every_product_races_and_is_checked(peers, products):
    status, cases, kinds, table = products()
    assert status == 0, table
    assert (len(cases), len(kinds)) == (70, 14)
    for case in cases:
        assert case["us"].keys() == case["error"].keys() > {"tcmm"}
    sides = [side for case in cases for side in case["us"]]
    counts = {"DeepGEMM": 37, "Humming": 34, "cuBLASLt": 8, "tinygemm": 6, "bf16": 1}
    assert {side: sides.count(side) for side in counts} == counts


def test_the_script_runs_without_peers(source_dir, package_env):
    command = [sys.executable, source_dir / "bench" / "llm_products.py", "gated", *TRIAL]
    result = subprocess.run(command, env=package_env, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert "Skipping cuBLAS+Triton, which needs a GPU" in result.stderr
    (kind,) = records(result.stdout)[1]
    assert (kind["mean"], kind["met"], kind["lacking"]) == (None, False, ["cuBLAS+Triton"])


def test_a_family_can_race_alone(peers, products):
    status, cases, kinds, _ = products("int4", "--alone")
    assert status == 0
    assert [kind["kind"] for kind in kinds] == ["int4-decode", "int4-prefill", "int4-over-bf16"]
    assert all(case["us"].keys() == case["error"].keys() == {"tcmm"} for case in cases)


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        ("grouped_matmul", "prefill"),
        ("grouped_matmul", "fp8-experts"),
        ("grouped_matmul", "mxfp4-experts"),
        ("matmul", "fp8-decode"),
        ("matmul", "int4-decode"),
        ("quantize", "quantize"),
    ],
)
def test_a_wrong_element_fails_its_case(bench, products, monkeypatch, function, kind):
    right = getattr(bench("tcmm"), function)

    def wrong(*arguments, **keywords):
        result = right(*arguments, **keywords)
        spoilt = result[1] if function == "quantize" else result
        spoilt[-1, -1] += spoilt.abs().max()
        return result

    monkeypatch.setattr(f"tcmm.{function}", wrong)
    status, cases, _, _ = products(kind, "--alone")
    assert status == 1 and cases
    for case in cases:
        (fault,) = case["faults"]
        assert fault.startswith("tcmm: the result is off")


def test_kernels_are_compiled_once_and_a_failure_is_reported(peers, products):
    peers.humming.humming_forward = throw
    status, cases, _, table = products("fp8-decode", "--compile-only")
    assert (status, cases) == (1, [])
    assert "Of 8 kernels of peers, 0 were cached, and 4 compiled" in table

    status, cases, (kind,), table = products("fp8-decode")
    assert "4 were cached, and 0 compiled" in table
    assert (status, len(cases), kind["lacking"]) == (1, 4, ["Humming"])
    for case in cases:
        assert case["faults"] == ["Humming: not compiled: RuntimeError: no compiler"]
        assert case["speedup"] and case["us"].keys() == {"tcmm", "cuBLASLt", "DeepGEMM"}


@pytest.mark.parametrize("failure", [throw, crash, hang])
def test_the_others_race_on_when_a_peer_fails(peers, products, failure):
    assert products("fp8-prefill", "--compile-only")[0] == 0
    peers.deep_gemm.fp8_gemm_nt = failure
    patience = ["--patience=5"] if failure is hang else []
    status, cases, (kind,), _ = products("fp8-prefill", *patience)
    assert (status, len(cases), kind["lacking"]) == (1, 4, ["DeepGEMM"])
    assert all(case["speedup"] and case["us"].keys() == {"tcmm", "cuBLASLt"} for case in cases)


def test_a_crash_costs_one_case_and_puts_its_family_last(products, monkeypatch):
    monkeypatch.setattr("tcmm.quantize", crash)
    status, cases, kinds, _ = products("quantize", "weight-gradient")
    assert status == 1
    crashed = [case["faults"] == ["tcmm: the process crashed"] for case in cases]
    assert crashed == [True, False, False, False, True, True]
    assert [kind["mean"] is None for kind in kinds] == [True, False]


def test_the_time_limit_ends_a_hang(products, monkeypatch):
    monkeypatch.setattr("tcmm.quantize", hang)
    status, cases, (kind,), table = products("quantize", "--seconds=2")
    assert (status, len(cases), kind["met"]) == (1, 1, False)
    assert "Out of time, with 2 cases left" in table and "UNFINISHED: 3 of 3" in table


def test_the_routing_is_that_of_the_published_figures(bench):
    cases = bench("llm_cases")
    counts = cases.DECODE[1].rows_of_each_expert()
    assert (sum(counts), 128 - counts.count(0), max(counts)) == (256, 107, 8)
    assert max(cases.TRAINING[0].rows_of_each_expert()) == 4697


@pytest.mark.parametrize("flaw", [math.nan, math.inf, 0.0])
def test_one_bad_element_in_a_million_is_found(bench, flaw):
    race = bench("llm_race")
    outcome, right = race.Outcome(), torch.ones(1000, 1000)
    got = right.clone()
    got[500, 3] = flaw
    outcome.check("side", {"d": got}, {"d": right}, bench("llm_contest").ONE_ROUNDING)
    assert len(outcome.faults["side"]) == 1


@pytest.mark.parametrize(
    ("peers", "mean", "met"), [((1, 4), 2, True), ((1, 1.44), 1.2, False), ((0.9, 10), 3, False)]
)
def test_a_target_needs_the_mean_and_every_case(bench, capsys, peers, mean, met):
    race = bench("llm_race")
    report = race.Report(argparse.Namespace(json=True))
    for peer in peers:
        outcome = race.Outcome({"slow": 99, "tcmm": 1, "fast": peer}, {"tcmm": 0})
        report.add("kind", "case", outcome)
    assert report.finish({"kind": race.Target(1.5)}) == 0
    (kind,) = records(capsys.readouterr().out)[1]
    assert (kind["mean"], kind["met"]) == (pytest.approx(mean), met)


def test_every_layer_and_model_races_and_is_checked(bench, capsys):
    pytest.importorskip("transformers")
    status = bench("llm_layers").main(TRIAL)
    output = capsys.readouterr()
    assert status == 0, output.err
    cases, kinds = records(output.out)
    assert len(cases) == len(kinds) == 7
    # An error of zero would mean that both sides ran the same code.
    assert all(case["error"]["tcmm"] > 0 for case in cases)


def test_the_decoding_chain_races_with_and_without_the_flag(bench, capsys, monkeypatch):
    chain, promises = bench("decode_chain"), []
    matmul = chain.tcmm.matmul

    def noting(*arguments, constant_b, **keywords):
        promises.append(constant_b)
        return matmul(*arguments, constant_b=constant_b, **keywords)

    monkeypatch.setattr(chain.tcmm, "matmul", noting)
    assert chain.main(TRIAL) == 0
    cases = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert len(cases) == 12 and promises.count(True) == promises.count(False) > 0
    for case in cases:
        sides = {"constant_b", "without"} | ({"torch"} if case["kind"] == "bf16" else set())
        assert case["us"].keys() == case["error"].keys() == sides


def test_a_wrong_decoding_chain_fails(bench, capsys, monkeypatch):
    chain = bench("decode_chain")
    right = chain.on_tcmm
    monkeypatch.setattr(chain, "on_tcmm", lambda x, w, early: right(x, w, early) * (1 + early / 20))
    assert chain.main(["int4", *TRIAL]) == 1
    table = capsys.readouterr().err
    assert table.count("FAILED") == table.count("constant_b: the result is off") == 6
