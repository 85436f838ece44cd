import re
import sys

import pytest
from typer.testing import CliRunner

import ndrange as nd
from ndrange.cli import app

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
    gpus = [device.name for device in nd.devices() if device.kind == "gpu"]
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
