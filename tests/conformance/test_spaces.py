"""Every index of a space is visited exactly once."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, check, define, run


def visit_1d(i, visits):
    visits[i] += 1


def visit_2d(i, j, visits):
    visits[i, j] += 1


def visit_3d(i, j, k, visits):
    visits[i, j, k] += 1


def coordinates(i, j):
    return i, j


def test_slices_and_steps(device):
    for space in [1, 100, np.s_[:7], np.s_[3:90], np.s_[3:90:2], np.s_[5:6:50], np.s_[1:100:33]]:
        check(device, visit_1d, space, blank(100))
    for space in [np.s_[2:9:3, 40], np.s_[4, 1:40:5], np.s_[1:9:2, 3:38:2]]:
        check(device, visit_2d, space, blank((9, 40)))


def test_negative_steps(device):
    check(device, visit_1d, np.s_[90:3:-4], blank(100))
    check(device, coordinates, np.s_[5:0:-1, 30:2:-3])


def test_numpy_integers_as_extents(device):
    check(device, visit_2d, (np.int32(3), slice(np.int64(1), np.uint8(5))), blank((4, 6)))


def test_boxes_may_be_negative_or_far_away(device):
    for lo in [(0, 0), (-3, -40), (-1, 5), (2**31 - 2, -(2**31) - 9), (-(2**62), 2**40)]:
        check(device, coordinates, nd.Box(lo, (lo[0] + 4, lo[1] + 35)))


def test_negative_indices_of_a_box_wrap_as_in_python(device):
    check(device, visit_2d, nd.Box((-2, -20), (3, 15)), blank((6, 40)))


def test_box_algebra():
    box = nd.Box((-1, 2), (3, 7))
    assert (box.lo, box.hi, box.shape, box.size) == ((-1, 2), (3, 7), (4, 5), 20)
    assert box.grow(1) == nd.Box((-2, 1), (4, 8))
    assert box.shift((1, -2)) == nd.Box((0, 0), (4, 5))
    assert box & nd.Box((0, 0), (9, 4)) == nd.Box((0, 2), (3, 4))
    assert (box & nd.Box((5, 9), (6, 10))).size == 0
    assert box.grow(-3).size == 0


@pytest.mark.parametrize("axes", range(1, 9))
def test_one_to_eight_axes(device, axes):
    indices = ", ".join(f"i{axis}" for axis in range(axes))
    code = " + ".join(f"i{axis} * {10**axis}" for axis in range(axes))
    body = define(f"def body({indices}, out):\n    out[{indices}] += {code} + 1\n")
    shape = (3, 2, 1, 2, 3, 2, 2, 5)[-axes:]
    check(device, body, shape, blank(shape))
    check(device, body, tuple(slice(1, n + 1) for n in shape), blank([n + 1 for n in shape]))


def test_an_empty_space_runs_nothing(device):
    def body(i, j, out):
        out[100] += 1  # out of range, if it ever runs

    inverted = nd.Box((3, 3), (1, 1))
    for space in [(0, 5), (5, 0), (0, 0), np.s_[4:4, 5], np.s_[5, 7:2], inverted, (2**40, 0)]:
        out = blank(3)
        run(device, body, space, out)
        assert_same(out, blank(3))


@pytest.mark.parametrize("length", [1031, pytest.param(70_001, marks=pytest.mark.many_items)])
def test_thin_spaces(device, length):
    for shape in [(length, 1, 1), (1, length, 1), (1, 1, length), (length, 2, 3), (2, length, 1)]:
        visits = np.zeros(shape, "i4")
        run(device, visit_3d, shape, visits)
        assert_same(visits, np.ones(shape, "i4"))


def test_a_launch_is_reusable(device):
    launch = nd.kernel(visit_1d)[2:5]
    first, second = (nd.zeros(n, dtype="i8", device=device) for n in (5, 7))
    for visits in [first, second, first]:
        launch(visits)
    assert_same(first, [0, 0, 2, 2, 2])
    assert_same(second, [0, 0, 1, 1, 1, 0, 0])
