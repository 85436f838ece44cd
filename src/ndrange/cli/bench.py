"""`ndrange bench`: BabelStream's five kernels and a 7-point stencil."""

import enum
import math
import time
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

import ndrange as nd
from ndrange.cli.common import DeviceOption, chosen_device, fail, reported_errors

START, SCALAR = (0.1, 0.2, 0.0), 0.4


class Precision(enum.StrEnum):
    float64 = "float64"
    float32 = "float32"


@nd.kernel
def copy(i: int, a: Any, c: Any) -> None:
    c[i] = a[i]


@nd.kernel
def mul(i: int, b: Any, c: Any) -> None:
    b[i] = SCALAR * c[i]


@nd.kernel
def add(i: int, a: Any, b: Any, c: Any) -> None:
    c[i] = a[i] + b[i]


@nd.kernel
def triad(i: int, a: Any, b: Any, c: Any) -> None:
    a[i] = b[i] + SCALAR * c[i]


@nd.kernel
def product(i: int, a: Any, b: Any) -> Any:
    return a[i] * b[i]


@nd.kernel
def parabola(i: int, j: int, k: int, u: Any) -> None:
    u[i, j, k] = i * i + 2 * j * j + 3 * k * k


@nd.kernel
def laplacian(i: int, j: int, k: int, out: Any, u: Any) -> None:
    across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
    out[i, j, k] = across + u[i, j, k - 1] + u[i, j, k + 1] - 6 * u[i, j, k]


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    nd.synchronize()
    return time.perf_counter() - start


def _known_answer(rounds: int) -> tuple[float, float, float]:
    a, b, c = START
    for _ in range(rounds):
        b = SCALAR * a
        c = a + b
        a = b + SCALAR * c
    return a, b, c


def bench(
    device: DeviceOption = None,
    size: Annotated[int, typer.Option(min=27, help="Elements in each array.")] = 2**25,
    rounds: Annotated[int, typer.Option(min=2, max=500, help="Times that each kernel runs.")] = 100,
    dtype: Precision = Precision.float64,
) -> None:
    """Measure memory bandwidth with BabelStream and a stencil, and check the results."""
    console, element = Console(markup=False, highlight=False), np.dtype(dtype.value)
    with reported_errors():
        chosen = chosen_device(device)
        console.print(
            f"{size:,} elements of {element}, {rounds} rounds, on {chosen.name} ({chosen.description})"
        )
        a, b, c = (nd.full(size, value, element, device=chosen) for value in START)
        side = int(math.cbrt(size) + 1e-6)
        out, u = (nd.zeros((side,) * 3, element, device=chosen) for _ in range(2))
        parabola[u.shape](u)
        inside = (slice(1, side - 1),) * 3
        kernels: dict[str, tuple[int, Callable[[], object]]] = {  # with the elements that each moves
            "copy": (2 * size, lambda: copy[size](a, c)),
            "mul": (2 * size, lambda: mul[size](b, c)),
            "add": (3 * size, lambda: add[size](a, b, c)),
            "triad": (3 * size, lambda: triad[size](a, b, c)),
            "dot": (2 * size, lambda: nd.sum(product[size].lazy(a, b))),
            f"7-point, {side}^3": (2 * (side - 2) ** 3, lambda: laplacian[inside](out, u)),
        }
        times = np.array(
            [
                [_seconds(run) for _, run in kernels.values()]
                for _ in track(
                    range(rounds), "Measuring", console=console, transient=True, auto_refresh=False
                )
            ]
        )[1:]  # the first round compiles
        known = _known_answer(rounds)
        errors = [abs(end(x) / value - 1) for x, value in zip((a, b, c), known) for end in (nd.min, nd.max)]
        errors.append(abs(nd.sum(product[size].lazy(a, b)) / (known[0] * known[1] * size) - 1))
        errors += [abs(end(out[inside]) - 12) / (6 * side**2) for end in (nd.min, nd.max)]

    table = Table("kernel", *(Column(name, justify="right") for name in ("GB/s", "best ms", "median ms")))
    for (name, (elements, _)), seconds in zip(kernels.items(), times.T):
        rate = elements * element.itemsize / seconds.min() / 1e9
        table.add_row(name, f"{rate:,.1f}", f"{seconds.min() * 1e3:.3f}", f"{np.median(seconds) * 1e3:.3f}")
    console.print(table)
    console.print(f"Relative error against the known answers: {np.max(errors):.1e}")
    if not np.max(errors) < 1000 * np.finfo(element).eps:
        fail("the results are wrong.")
