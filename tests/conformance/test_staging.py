"""Arguments of any size reach the kernel, whatever the device's parameter limit."""

import dataclasses
import threading

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import as_kernel, assert_same, blank, check, define, on_device

ITEMS = 8


def sample(i, out, row, values):
    out[row, i] = values[i * (len(values) - 1) // (ITEMS - 1)]


def sampled(values):
    return [values[i * (len(values) - 1) // (ITEMS - 1)] for i in range(ITEMS)]


@pytest.mark.parametrize("kilobytes", [6, 40, 100])
def test_queued_launches_each_see_their_own_values(device, kilobytes):
    rows = [tuple((np.arange(kilobytes * 128) + row / 64).tolist()) for row in range(12)]
    out, launch = nd.zeros((len(rows), ITEMS), device=device), as_kernel(sample)[ITEMS].on(device)
    for row, values in enumerate(rows):
        launch(out, row, values)
    assert_same(out, [sampled(values) for values in rows])
    plan = launch.explain(out, 0, rows[0])
    assert plan.argument_bytes >= kilobytes * 1024
    assert plan.staged or plan.argument_bytes <= device.max_parameter_size


def test_a_longer_tuple_needs_no_more_code(device):
    small = device.restricted(max_parameter_size=1024)
    out, launch = nd.zeros((1, ITEMS), device=device), as_kernel(sample)[ITEMS].on(small)
    assert launch.explain(out, 0, (0.5,) * 200).source == launch.explain(out, 0, (0.5,) * 50_000).source


def test_800_arrays_in_a_tuple(device):
    def body(i, out, arrays):
        for array in arrays:
            out[i] += array[i]
        arrays[700 + i][i + ITEMS] = -1

    check(device, body, ITEMS, blank(ITEMS), tuple(np.arange(2 * ITEMS) * k for k in range(800)))


@pytest.mark.many_items
def test_hundreds_of_array_parameters(device):
    is_gpu = device.kind == "gpu" and not device.driver.emulated
    count = 800 if is_gpu else 150  # past OpenCL's least limit, and much quicker to compile
    names = [f"a{k}" for k in range(count)]
    lines = [f"def body(i, out, {', '.join(names)}):", "    total = 0"]
    lines += [f"    total = 3 * total % 1000003 + {name}[i]" for name in names] + ["    out[i] = total\n"]
    check(
        device, define("\n".join(lines)), ITEMS, blank(ITEMS), *(np.arange(ITEMS) * k for k in range(count))
    )


@dataclasses.dataclass(frozen=True)
class Species:
    mass: float
    charge: int
    moments: tuple


@dataclasses.dataclass(frozen=True)
class Mixture:
    species: tuple
    scale: float


def test_nested_structures_and_a_global_table(device):
    table = np.arange(9000, dtype="i2")

    def body(i, mixture):
        one = mixture.species[i * 40]
        return one.mass * mixture.scale + one.charge + one.moments[1] + table[i * 1000]

    mixture = Mixture(tuple(Species(k / 2, -k, (0.0, 3.0 * k)) for k in range(300)), 4.0)
    check(device.restricted(max_parameter_size=2048), body, ITEMS, mixture)


def test_one_byte_either_side_of_the_parameter_limit(device):
    def body(i, out, x, y):
        out[i] = x - y

    out = nd.asarray(blank(ITEMS), device=device)
    needed = as_kernel(body)[ITEMS].on(device).explain(out, 0, 0).argument_bytes
    for limit in (needed - 1, needed, needed + 1):
        limited = device.restricted(max_parameter_size=limit)
        launch = as_kernel(body)[ITEMS].on(limited)
        assert launch.explain(out, limit, 1).staged == (needed > limited.max_parameter_size)
        launch(out, limit, 1)
        assert_same(out, [limit - 1] * ITEMS)


@pytest.mark.many_items
def test_threads_stage_at_once(device):
    launch = as_kernel(sample)[ITEMS].on(device.restricted(max_parameter_size=64))
    outs = on_device(device)([blank((50, ITEMS), "f8") for _ in range(4)])

    def work(number):
        for row in range(50):
            launch(outs[number], row, (100.0 * number + row,) * 64)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, out in enumerate(outs):
        assert_same(out, [[100.0 * number + row] * ITEMS for row in range(50)])
