"""`ndrange check`."""

import importlib.metadata
import platform
import time
from typing import Annotated

import numpy as np
import typer

import ndrange as nd
from ndrange.cli.common import fail, reported_errors
from ndrange.cli.devices import LIMITS
from ndrange.cli.self_tests import SELF_TESTS

_LIBRARIES = ("ndrange", "numpy", "llvmlite", "cuda-bindings", "nvidia-cuda-nvrtc", "pyopencl")


def check(
    device: Annotated[list[str] | None, typer.Option(help="Repeatable.", show_default="every device")] = None,
) -> None:
    """Test each device quickly. Paste the output into a bug report."""
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    typer.echo(", ".join(f"{name} {installed[name]}" for name in _LIBRARIES if name in installed))
    typer.echo(f"Python {platform.python_version()} on {platform.platform()}")
    with reported_errors():
        chosen = [nd.device(name) for name in device or ()] or [d for d in nd.devices() if d.kind != "debug"]
    failures = sum(map(_check_device, chosen))
    for backend, reason in {} if device else nd.unavailable().items():
        typer.echo(f"\n{backend} is unavailable: {reason}")
    if failures:
        fail(f"{failures} of {len(chosen) * len(SELF_TESTS)} checks failed.")
    typer.echo(f"\nAll {len(chosen) * len(SELF_TESTS)} checks passed.")


def _check_device(device: nd.Device) -> int:
    typer.echo(f"\n{device.name}: {device.description}")
    for name, describe in LIMITS.items():
        typer.echo(f"  {name:<26}{describe(device)}")
    failures = 0
    for test in SELF_TESTS:
        # The name goes out first, in case a driver takes the process down.
        typer.echo(f"  {test.__name__.replace('_', ' '):<26}", nl=False)
        start = time.perf_counter()
        try:
            for got, wanted in test(device):
                np.testing.assert_array_equal(nd.to_numpy(got), wanted)
        except Exception as error:
            failures += 1
            typer.echo(f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:600]}")
        else:
            typer.echo(f"ok ({time.perf_counter() - start:.2f} s)")
    return failures
