"""Items that each have a row or a record, which a GPU relays through local memory."""

import random
from unittest import mock

import numpy as np
import pytest

from ndrange.compiler.analysis import interior
from ndrange.planning import relays
from tests.helpers import View, as_kernel, blank, check, define, on_device, small_integers

PARTICLE = np.dtype([(name, "f8") for name in ("x", "y", "z", "u", "v", "w", "q")])


@pytest.fixture(autouse=True)
def small_launches_are_relayed():
    with mock.patch.object(relays, "_MIN_ELEMENTS", 0), mock.patch.object(interior, "MIN_ITEMS_FOR_RIM", 0):
        yield


def check_relayed(device, body, space, *args):
    check(device, body, space, *args)
    if device.kind == "gpu" and device.max_items_per_launch > 1 << 20:
        source = as_kernel(body)[space].on(device).explain(*on_device(device)(args)).source
        assert "barrier(" in source or "__sync" in source


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sum_along_each_row_keeps_its_order(device, dtype):
    def body(i, a):
        total = a[i, 0]
        for j in range(1, a.shape[1]):
            total = 0.5 * total + a[i, j]
        return total

    check_relayed(device, body, 133, View(small_integers((135, 45), dtype), np.s_[1:-1, 2:]))


def test_a_sweep_in_place_and_back(device):
    def body(i, j, a, c):
        for k in range(1, a.shape[2]):
            a[i, j, k] += 0.5 * a[i, j, k - 1] + c[k]
        for k in range(a.shape[2] - 2, -1, -1):
            a[i, j, k] -= a[i, j, k + 1]

    check_relayed(device, body, np.s_[1:3, 0:37], small_integers((4, 37, 21)), small_integers(21))


def test_components_beside_a_rim(device):
    def body(i, j, new, old):
        for c in range(5):
            new[i, j, c] = old[i, j, 4 - c] + old[(i + 1) % len(old), j - 1, c]

    check_relayed(device, body, (7, 41), blank((7, 42, 6), "f8"), small_integers((7, 41, 5)))


def test_records_with_a_conditional_store(device):
    def body(i, particles, dt):
        p = particles[i]
        p["u"] += p["q"] * p["v"]
        p["v"] -= p["u"]
        p["x"] += dt * p["u"]
        p["y"] += dt * p["v"]
        p["z"] += dt * p["w"]
        if p["z"] > 6:
            p["w"] = -p["w"]
            p["x"] = p["w"]
        p["y"] += p["w"]

    check_relayed(device, body, 150, small_integers(151 * 7).view(PARTICLE), 0.5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_transpose_with_ragged_tiles(device, dtype):
    def body(i, j, out, a):
        out[i, j] = a[j, i]

    a = np.arange(67 * 71, dtype=dtype).reshape(67, 71)
    check_relayed(device, body, (71, 67), blank((71, 67), dtype), a)


def test_a_group_too_small_for_a_team(device):
    def body(i, out, a):
        for c in range(6):
            out[i, c] = a[i] + c

    narrow = device.restricted(kernel_max_group_size=24)
    check_relayed(narrow, body, 100, blank((100, 6), "f8"), small_integers(100))


def random_statement(choose, columns):
    def cell(arrays="ab"):
        return f"{choose(arrays)}[i, {choose(columns)}]"

    def simple():
        target = choose([cell("a"), cell("a"), "total", f"a[i, int({cell('b')}) % 4]"])
        return f"{target} {choose(['=', '+=', '-='])} {cell()} + {choose(['total', 'i', cell()])}"

    return choose([simple(), simple(), f"if {cell()} > {cell()}: {simple()}"])


@pytest.mark.parametrize("seed", range(8))
def test_random_work_on_rows(device, seed):
    choose = random.Random(seed).choice
    lines = ["total = 0", *(f"a[i, {k}] {choose(['=', '+='])} b[i, {k}]" for k in range(4))]
    lines += [random_statement(choose, range(9)) for _ in range(4)]
    if seed % 2:
        lines.append(f"for k in {choose(['range(1, a.shape[1] - 1)', 'range(a.shape[1] - 2, 0, -1)'])}:")
        lines += ["    " + random_statement(choose, ["k", "k - 1", "k + 1"]) for _ in range(2)]
        lines.append("    a[i, k] += total")
    body = define("def body(i, a, b):\n" + "".join(f"    {line}\n" for line in [*lines, "return total"]))
    check(device, body, 70, *(small_integers((70, 13), "i8", seed=k) for k in range(2)))


def test_rows_of_an_array_that_is_chosen_at_run_time(device):
    def body(i, out, a, b, flag):
        either = a if flag else b
        other = a if flag else out
        out[i, 0] = sum(a[i, k] + b[i, k] + either[i, k] + other[i, k] for k in range(6))
        return other[i, 0]

    arrays = (small_integers((70, 7), seed=seed) for seed in range(3))
    check(device, body, 70, *arrays, False)
