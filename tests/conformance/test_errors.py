"""A kernel's error has Python's type, names the line and the item, and does no damage."""

import math
import re

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import UNWRITTEN, assert_same, blank, check, location, on_device

N = 200
CULPRIT = 137


def square(i, out):
    out[i] = i * i


def failure(device, error, body, space, *args, source=None):
    """Launch a kernel that must fail at its marked line, and give the rest of the message."""
    with pytest.raises(error) as caught:
        nd.kernel(body)[space].on(device)(*args)
        nd.synchronize()
    assert location(source or body) in str(caught.value)
    nd.synchronize()  # an error is raised only once
    check(device, square, 5, blank(5))
    return re.sub(r"\S+\.py:\d+", "", str(caught.value))


def mentions(message, *numbers):
    return all(re.search(rf"(?<![\w.]){number}(?!\w)", message) for number in numbers)


def load(i, out, x):
    assert out[x[i]] > 0  # here


def store(i, out, x):
    out[x[i]] = 1  # here


def shared_update(i, out, x):
    out[x[i]] += 1  # here


def atomic_update(i, out, x):
    nd.atomic.max(out, x[i], 1)  # here


def tuple_index(i, out, x):
    out[i] = (i, 2, 3)[x[i]]  # here


def private_index(i, out, x):
    scratch = nd.private_array(4, np.int64)
    scratch[x[i]] = 1  # here
    out[i] = scratch[1]


def slice_index(i, out, x):
    out[i] = x[2:5][x[i]]  # here


def floor_division(i, out, x):
    out[i] = 10 // x[i]  # here


def remainder(i, out, x):
    out[i] = i % x[i]  # here


def unused_division(i, out, x):
    divmod(i, x[i])  # here


def power(i, out, x):
    out[i] = x[i] ** x[i]  # here


def range_step(i, out, x):
    for j in range(0, 3, x[i]):  # here
        out[i] = j


def empty_maximum(i, out, x):
    out[i] = max(j for j in range(x[i]))  # here


def to_int(i, out, x):
    out[i] = int(x[i])  # here


def floor(i, out, x):
    out[i] = math.floor(x[i])  # here


def assertion(i, out, x):
    assert x[i] > 0  # here


@pytest.mark.parametrize(
    ("body", "bad_value", "error"),
    [
        (store, 500, IndexError),
        (shared_update, -500, IndexError),
        (atomic_update, 500, IndexError),
        (tuple_index, 3, IndexError),
        (private_index, 4, IndexError),
        (slice_index, 3, IndexError),
        (floor_division, 0, ZeroDivisionError),
        (remainder, 0, ZeroDivisionError),
        (unused_division, 0, ZeroDivisionError),
        (power, -1, ValueError),
        (range_step, 0, ValueError),
        (empty_maximum, 0, ValueError),
        (to_int, math.nan, ValueError),
        (floor, math.nan, ValueError),
        (assertion, 0, AssertionError),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_one_bad_item(device, body, bad_value, error):
    x = np.ones(N, type(bad_value))
    x[CULPRIT] = bad_value
    assert mentions(failure(device, error, body, N, *on_device(device)((blank(N), x))), CULPRIT)


@pytest.mark.parametrize("body", [load, store], ids=["load", "store"])
def test_a_bad_index_touches_nothing_outside_the_array(device, body):
    # The last three would be in range if they were cut to 32 bits, or scaled to bytes, before the check.
    for index in [N, -N - 1, N + 7, -(2**63), 2**32 + 3, 2**61 + 3]:
        x = np.arange(N)
        x[CULPRIT] = index
        parent, x = on_device(device)((blank(3 * N), x))
        assert mentions(failure(device, IndexError, body, N, parent[N : 2 * N], x), CULPRIT)
        after = nd.to_numpy(parent)
        assert (after[:N] == UNWRITTEN).all() and (after[2 * N :] == UNWRITTEN).all()


def test_a_huge_unsigned_index_is_not_negative(device):
    x = np.arange(N, dtype="u8")
    x[CULPRIT] = 2**64 - 1
    failure(device, IndexError, store, N, *on_device(device)((blank(N), x)))


@pytest.mark.parametrize("length", [1, 63, 64, 1030, pytest.param(300_007, marks=pytest.mark.many_items)])
def test_a_space_one_longer_than_the_array(device, length):
    def body(i, out):
        out[i] = 1  # here

    parent = nd.asarray(blank(length + 64, "u1"), device=device)
    assert mentions(failure(device, IndexError, body, length + 1, parent[:length]), length)
    assert (nd.to_numpy(parent)[length:] == UNWRITTEN).all()


def test_each_axis_is_checked_alone(device):
    def body(i, j, out, x):
        out[i, j] = x[i, j + 1]  # here

    arrays = on_device(device)((blank((50, 30)), blank((50, 30))))
    assert mentions(failure(device, IndexError, body, np.s_[41:42, 3:30], *arrays), 41, 29)


def test_any_index_of_an_empty_array_is_out_of_range(device):
    def body(i, out, x):
        out[i] = x[-1]  # here

    failure(device, IndexError, body, 4, *on_device(device)((blank(4), blank(0))))


def test_an_error_in_a_helper_names_the_line_of_the_helper(device):
    def ratio(a, b):
        return a // b  # here

    def body(i, out, culprit):
        out[i] = ratio(1000, i - culprit)

    out = nd.asarray(blank(N), device=device)
    assert mentions(failure(device, ZeroDivisionError, body, N, out, CULPRIT, source=ratio), CULPRIT)


def test_an_assertion_carries_its_message(device):
    def body(i, x):
        assert x[i] < 0, "the pressure went positive"  # here

    assert "went positive" in failure(device, AssertionError, body, N, nd.asarray(blank(N), device=device))


def test_an_error_ends_a_loop_that_would_never_end(device):
    def body(i, out, x):
        k = i
        while x[k] >= 0:  # here
            k += 1
        out[i] = k

    failure(device, IndexError, body, 8, *on_device(device)((blank(8), np.zeros(20))))


def test_a_host_read_raises_a_pending_error(device):
    out, x = on_device(device)((blank(N), np.zeros(N, "i8")))
    with pytest.raises(ZeroDivisionError, match=location(remainder)):
        nd.kernel(remainder)[N](out, x)
        nd.to_numpy(out)


def test_a_later_launch_does_not_hide_an_error(device):
    out, x = on_device(device)((blank(N), np.zeros(N, "i8")))
    with pytest.raises(ZeroDivisionError, match=location(remainder)):
        nd.kernel(remainder)[N](out, x)
        nd.kernel(square)[N](out)
        nd.synchronize()


def test_a_kernel_that_failed_runs_again(device):
    launch = nd.kernel(floor_division)[N]
    out, zeros, twos = on_device(device)((blank(N), np.zeros(N, "i8"), np.full(N, 2)))
    for _ in range(5):
        with pytest.raises(ZeroDivisionError):
            launch(out, zeros)
            nd.synchronize()
        launch(out, twos)
        assert_same(out, [5] * N)
