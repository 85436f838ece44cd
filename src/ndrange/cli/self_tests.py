"""What `ndrange check` runs. Each test gives pairs of a device's result and NumPy's.

They keep to float32, since many GPUs have no float64.
"""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

import ndrange as nd

Pairs = Iterator[tuple[Any, Any]]


def _integers(shape: Any, dtype: str = "i4") -> Any:
    return np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)


def copies_and_views(device: nd.Device) -> Pairs:
    host = _integers((33, 17))
    yield nd.asarray(host, device=device)[::-2, 1:].T.copy(), host[::-2, 1:].T


def integer_arithmetic(device: nd.Device) -> Pairs:
    def formula(x: Any) -> Any:
        return x // 7 * 1_000_000_007 + x % -5 + (x >> 2)

    for host in (_integers(1001), _integers(1001, "i8")):
        yield nd.kernel(lambda i, x: formula(x[i]))[1001](nd.asarray(host, device=device)), formula(host)


def float_arithmetic(device: nd.Device) -> Pairs:
    def body(i: int, x: Any) -> Any:
        return math.sqrt(x[i]) / np.float32(3), np.float16(x[i]), math.exp(x[i]) * math.sin(x[i])

    host = np.linspace(0.1, 3, 1001, dtype="f4")
    quotient, half, wave = nd.kernel(body)[1001](nd.asarray(host, device=device))
    yield quotient, np.sqrt(host) / 3
    yield half, host.astype("f2")
    yield np.abs(nd.to_numpy(wave) / (np.exp(host) * np.sin(host)) - 1) < 2e-6, True


def a_stencil(device: nd.Device) -> Pairs:
    def body(i: int, j: int, k: int, u: Any) -> Any:
        return u[i - 1, j, k] + u[i, j - 1, k] - 2 * u[i, j, k - 1]

    u = _integers((20, 31, 67), "f4")
    wanted = np.roll(u, 1, 0) + np.roll(u, 1, 1) - 2 * np.roll(u, 1, 2)
    yield nd.kernel(body)[u.shape](nd.asarray(u, device=device)), wanted


def atomics(device: nd.Device) -> Pairs:
    def body(i: int, bins: Any) -> None:
        bins[i % 10] += 1

    for dtype in ("i2", "i4", "i8", "f4"):
        nd.kernel(body)[10_000](bins := nd.zeros(10, dtype, device=device))
        yield bins, 1000


def kernel_errors(device: nd.Device) -> Pairs:
    keys = nd.asarray([0, 5], device=device)
    try:
        nd.to_numpy(nd.kernel(lambda i, x: x[x[i]])[2](keys))
    except IndexError as error:
        yield "item 1" in str(error), True
    else:
        raise AssertionError("an index out of range raised nothing")


def split_launches(device: nd.Device) -> Pairs:
    small = device.restricted(max_items_per_launch=4096)
    yield nd.kernel(lambda i, j: 3 * i + j)[20_000, 3].on(small)().reshape(-1), np.arange(60_000)


def staged_arguments(device: nd.Device) -> Pairs:
    table = tuple(range(5000))
    yield nd.kernel(lambda i, values: values[i])[5000].on(device)(table), table


def groups_and_sub_groups(device: nd.Device) -> Pairs:
    def body(i: int) -> Any:
        lanes = nd.subgroup.scan(1, operator.add)
        return nd.group.scan(1, operator.add) - nd.group.local_id(), lanes - nd.subgroup.lane()

    for ones in nd.kernel(body)[nd.Groups(3)].on(device)():
        yield ones, 1


def reduce_scan_and_select(device: nd.Device) -> Pairs:
    host = _integers(100_003)
    x = nd.asarray(host, device=device)
    yield nd.sum(x), host.sum()
    yield nd.inclusive_scan(x), host.cumsum()
    yield nd.copy_if(x, lambda value: value > 0), host[host > 0]


def sorting(device: nd.Device) -> Pairs:
    host = _integers(100_003, "f4")
    yield nd.argsort(nd.asarray(host, device=device)), np.argsort(host, kind="stable")


def ghost_cells(device: nd.Device) -> Pairs:
    layout = nd.Layout(nd.Box((0, 0), (16, 16)), max_box=8, periodic=(True, True), device=device)
    old, new = (nd.Field(layout, ghosts=1, dtype="f4") for _ in range(2))
    old.scatter(host := _integers((16, 16), "f4"))
    old.fill_ghosts()

    def body(i: int, j: int, new: Any, old: Any) -> None:
        new[i, j] = old[i - 1, j + 1]

    nd.kernel(body)[layout](new, old)
    yield new.gather(), np.roll(host, (1, -1), (0, 1))


SELF_TESTS = (
    *(copies_and_views, integer_arithmetic, float_arithmetic, a_stencil, atomics, kernel_errors),
    *(split_launches, staged_arguments, groups_and_sub_groups, reduce_scan_and_select, sorting, ghost_cells),
)
