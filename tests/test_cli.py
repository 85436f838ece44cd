import re
import sys

import pytest
from typer.testing import CliRunner

import ndrange as nd
from ndrange.cli import app
from ndrange.core.cache import cached

PLAIN = {"COLUMNS": "200", "FORCE_COLOR": None, "TTY_COMPATIBLE": None, "NO_COLOR": None}
COLOUR = PLAIN | {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLORTERM": "truecolor"}


def invoke(*arguments, env=PLAIN):
    return CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)


def test_help_names_the_commands():
    result = invoke("--help")
    assert result.exit_code == 0
    assert "demo" in result.output and "devices" in result.output


def test_devices_lists_each_device_with_its_limits():
    result = invoke("devices")
    assert result.exit_code == 0
    for device in nd.devices():
        assert device.name in result.output and device.description in result.output
    assert result.output.count("max_parameter_size") == len(nd.devices())
    assert re.search(rf"compute_units\W+{nd.device('cpu').compute_units:,}\s", result.output)


def test_devices_says_what_to_install(monkeypatch):
    monkeypatch.setattr(nd, "unavailable", lambda: {"cuda": "pip install 'ndrange[cuda]'"})
    assert "cuda is unavailable: pip install 'ndrange[cuda]'" in invoke("devices").output


def test_demo_reaches_the_known_answer_on_the_best_device():
    result = invoke("demo")
    assert result.exit_code == 0
    gpus = [device.name for device in nd.devices() if device.kind == "gpu" and not device.driver.emulated]
    assert f"on {gpus[0] if gpus else 'cpu'} " in result.output
    assert "1.0890695268" in result.output
    assert float(re.search(r"known answer: (\S+)", result.output)[1]) < 1e-12
    assert "cells/s" in result.output
    assert "@@" in result.output  # the hot centre, drawn without colour


def test_demo_draws_in_colour_on_a_terminal():
    result = invoke("demo", "--device", "cpu", env=COLOUR)
    assert result.output.count("▀") == 32 * 16
    assert len(set(re.findall(r"38;2;\d+;\d+;\d+", result.output))) > 20


def test_demo_fails_on_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(sys.modules["ndrange.cli.demo"], "TIME_STEP", 1.001e-5)
    result = invoke("demo", "--device", "cpu")
    assert result.exit_code == 1
    assert "wrong" in result.output


@pytest.mark.parametrize("name", ["cuda:99", "abacus"])
def test_demo_explains_a_missing_device(name):
    result = invoke("demo", "--device", name)
    assert result.exit_code == 1
    assert name.partition(":")[0] in result.output.lower()


@pytest.mark.many_items
def test_bench_checks_its_results(device):
    result = invoke(
        "bench", "--device", device.name, "--size", "30000", "--rounds", "3", "--dtype", "float32"
    )
    assert result.exit_code == 0, result.output
    assert all(
        name in result.output for name in ("copy", "mul", "add", "triad", "dot", "7-point, 31^3", "GB/s")
    )


def test_bench_fails_on_a_wrong_answer(monkeypatch):
    bench = sys.modules["ndrange.cli.bench"]
    monkeypatch.setattr(bench, "mul", nd.kernel(lambda i, b, c: None))
    result = invoke("bench", "--device", "cpu", "--size", "1000", "--rounds", "3")
    assert result.exit_code == 1 and "wrong" in result.output


def test_bench_explains_a_size_past_the_memory():
    result = invoke("bench", "--device", "cpu", "--size", str(10**15))
    assert result.exit_code == 1 and "Error:" in result.output


@pytest.mark.many_items
def test_check_passes_and_describes_the_machine(device):
    result = invoke("check", "--device", device.name)
    assert result.exit_code == 0, result.output
    assert all(text in result.output for text in ("numpy", "Python 3", device.description, "checks passed"))


def test_check_reports_each_failure_and_carries_on(monkeypatch):
    def wrong(device):
        yield nd.zeros(2, device=device), 1

    def right(device):
        yield nd.zeros(2, device=device), 0

    monkeypatch.setattr(sys.modules["ndrange.cli.check"], "SELF_TESTS", (wrong, right))
    result = invoke("check", "--device", "cpu")
    assert result.exit_code == 1
    assert re.search(r"wrong +FAILED.*\n +right +ok", result.output) and "1 of 2" in result.output


def test_cache_counts_and_clears(tmp_path, monkeypatch):
    monkeypatch.setenv("NDRANGE_CACHE_DIR", str(tmp_path))
    cached(("key",), lambda: b"code")
    assert invoke("cache").output == f"{tmp_path}\n1 entries, 36 B of 512.0 MiB\n"
    assert "0 entries" in invoke("cache", "--clear").output
    assert not list(tmp_path.iterdir())
