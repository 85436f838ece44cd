"""`print` gives Python's own text on `sys.stdout`, by the next synchronisation."""

import math

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import python_loop, run


@pytest.fixture
def outputs(device, capsys):
    """Gives the lines that the kernel prints, and those that the Python loop does."""

    def both(body, space, *args):
        python_loop(body, space, *args)
        want = capsys.readouterr().out.splitlines()
        run(device, body, space, *args)
        return capsys.readouterr().out.splitlines(), want

    return both


def test_values_of_every_kind(outputs):
    def body(i, single, half, big, flag, z, weak):
        print("item", i, -i - 1, weak, weak * 1e20, i == 0)
        print(single[0], single[1], single[2], single[3], half[0])
        print(big[0], flag[0], z[0])
        print()
        print('100% "quoted" \\ {braces} %d é', None, (i, weak))

    arrays = np.array([0.1, -0.0, math.nan, -math.inf], "f4"), np.array([0.1], "f2")
    arrays += np.array([2**64 - 1], "u8"), np.array([True]), np.array([1 - 2.5j])
    got, want = outputs(body, 1, *arrays, 1 / 3)
    assert got == want


def test_sep_and_end(outputs):
    def body(i):
        print(i, i + 1, sep=", ", end=" and ")
        print(2.0)

    got, want = outputs(body, 1)
    assert got == want


def test_formatted_strings(outputs):
    def body(i, x):
        print(f"x[{i}] = {x[i]:8.3f}, {i + 255:#x}, {x[i]}")

    got, want = outputs(body, 1, np.array([math.pi]))
    assert got == want


def test_each_item_prints_whole_lines_in_its_own_order(outputs):
    def body(i, j):
        if (i + j) % 3 == 0:
            for k in range(2):
                print(i, j, k)

    got, want = outputs(body, (7, 19))
    assert sorted(got, key=lambda line: [int(word) for word in line.split()[:2]]) == want


def test_queued_launches_print_in_order_and_once(device, capsys):
    @nd.kernel
    def announce(i, step):
        print("step", step)

    for step in range(6):
        announce[1].on(device)(step)
    nd.synchronize()
    nd.synchronize()
    assert capsys.readouterr().out.splitlines() == [f"step {step}" for step in range(6)]
