"""`ndrange demo`: AMReX's heat equation tutorial."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from rich.text import Text

import ndrange as nd
from ndrange.cli.common import DeviceOption, chosen_device, fail, reported_errors

CELLS = 32
TIME_STEP = 1e-5
STEPS = 1000
STEPS_PER_UPDATE = 50
# Computed with NumPy, and checked against the solution by FFT.
KNOWN_MAX, KNOWN_MIN, KNOWN_SUM = 1.0890695268285466, 1.000000277965203, 32950.462971799614
TOLERANCE = 1e-11
COLD_TO_HOT = np.array([(10, 10, 40), (90, 20, 110), (190, 55, 85), (250, 140, 10), (255, 255, 170)])


def hot_spot(i: int, j: int, k: int, phi: Any, dx: float) -> None:
    x, y, z = (i + 0.5) * dx - 0.5, (j + 0.5) * dx - 0.5, (k + 0.5) * dx - 0.5
    phi[i, j, k] = 1 + math.exp(-(x * x + y * y + z * z) / 0.01)


def heat(i: int, j: int, k: int, new: Any, old: Any, rate: float) -> None:
    n = len(old)  # the cube is periodic, and an index of -1 wraps by itself
    along_x = old[i - 1, j, k] + old[(i + 1) % n, j, k]
    along_y = old[i, j - 1, k] + old[i, (j + 1) % n, k]
    along_z = old[i, j, k - 1] + old[i, j, (k + 1) % n]
    new[i, j, k] = old[i, j, k] + rate * (along_x + along_y + along_z - 6 * old[i, j, k])


def _solve(device: Any, console: Console) -> tuple[NDArray[np.float64], float]:
    """The final temperature, and the seconds that the steps took."""
    shape, rate = (CELLS,) * 3, TIME_STEP * CELLS**2
    old = nd.empty(shape, dtype=np.float64, device=device)
    new = nd.empty_like(old)
    step = nd.kernel(heat)[shape].on(device)
    with console.status("Compiling"):
        nd.kernel(hot_spot)[shape].on(device)(old, 1 / CELLS)
        step(new, old, rate)
        nd.synchronize()

    seconds = 0.0
    for _ in track(range(STEPS // STEPS_PER_UPDATE), "Diffusing", console=console):
        start = time.perf_counter()
        new, old = step.iterate(STEPS_PER_UPDATE, new, old, rate)
        nd.synchronize()
        seconds += time.perf_counter() - start
    return nd.to_numpy(old), seconds


def _picture(level: NDArray[np.float64]) -> Text:
    """Two cells to a character: the upper half block in one colour, over a background of another."""
    stops = np.linspace(0, 1, len(COLD_TO_HOT))
    pixels = np.stack([np.interp(level, stops, channel) for channel in COLD_TO_HOT.T], axis=-1).astype(int)
    colours = [[f"rgb({red},{green},{blue})" for red, green, blue in row] for row in pixels]
    return Text("\n").join(
        Text.assemble(*(("▀", f"{upper} on {lower}") for upper, lower in zip(upper_row, lower_row)))
        for upper_row, lower_row in zip(colours[::2], colours[1::2])
    )


def _shaded_picture(level: NDArray[np.float64]) -> Text:
    """For a pipe or a terminal without colour, where half blocks would all look the same."""
    shades = " .:-=+*#%@"
    rows = np.rint((level[::2] + level[1::2]) / 2 * (len(shades) - 1)).astype(int)
    return Text("\n".join("".join(shades[shade] for shade in row) for row in rows))


def demo(device: DeviceOption = None) -> None:
    """Solve the heat equation, check it against the known answer, and draw it."""
    console = Console(markup=False, highlight=False)
    with reported_errors():
        chosen = chosen_device(device)
        console.print(
            f"Heat equation: {CELLS}^3 cells, {STEPS:,} steps, on {chosen.name} ({chosen.description})"
        )
        phi, seconds = _solve(chosen, console)

    draw = _picture if console.color_system and not console.no_color else _shaded_picture
    plane = phi[:, :, CELLS // 2]
    console.print(draw(np.nan_to_num((plane - plane.min()) / (np.ptp(plane) or 1))))
    ratios = np.array([phi.max() / KNOWN_MAX, phi.min() / KNOWN_MIN, phi.sum() / KNOWN_SUM])
    relative_error = float(np.abs(ratios - 1).max())
    console.print(f"Temperature: {phi.min():.10f} to {phi.max():.10f} (the picture is the middle plane)")
    console.print(f"Relative error against the known answer: {relative_error:.1e}")
    speed = phi.size * STEPS / seconds / 1e6
    console.print(f"Speed: {seconds / STEPS * 1e6:,.1f} µs a step, {speed:,.0f} million cells/s")
    if not relative_error < TOLERANCE:
        fail(f"the result is wrong; it should be within {TOLERANCE:.0e}.")
