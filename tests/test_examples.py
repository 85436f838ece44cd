"""Each example checks itself against a known answer."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))

pytestmark = pytest.mark.many_items


def run_example(path, device, folder, *options, launcher=()):
    if device.is_restricted:
        pytest.skip("the examples name their device")
    command = [*launcher, sys.executable, path, "--device", device.name, *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    if "attempt to run as root" in result.stderr:
        pytest.skip("Open MPI does not run as root")
    assert result.returncode == 0, result.stderr
    assert result.stdout


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example(path, device, tmp_path):
    source = path.read_text()
    if path.stem == "heat_mpi":
        pytest.importorskip("mpi4py")
    if path.stem == "torch_op":
        torch = pytest.importorskip("torch")
        if device.name != "cpu" and not (device.name.startswith("cuda") and torch.cuda.is_available()):
            pytest.skip("PyTorch has no such device")
    draws = "--picture" in source and device.name == "cpu" and importlib.util.find_spec("matplotlib")
    run_example(path, device, tmp_path, *(["--picture", "picture.png"] if draws else []))
    if draws:
        assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not (shutil.which("mpiexec") and importlib.util.find_spec("mpi4py")), reason="needs MPI")
def test_heat_on_two_ranks(device, tmp_path):
    run_example(EXAMPLES[0].with_name("heat_mpi.py"), device, tmp_path, launcher=["mpiexec", "-n", "2"])
