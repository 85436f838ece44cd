"""`iterate` is rounds of a launch and a swap; `old` ends up holding the result."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import as_kernel, assert_same, on_device, python_loop, small_integers


def spread(i, new, old, weight):
    new[i] = old[i - 1] + weight * old[i] + old[(i + 1) % len(old)]


def five_point(i, j, new, old, source):
    new[i, j] = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] - old[i, j + 1] + source[i, j]


def check_iterate(device, body, space, steps, new, old, *args):
    placed = on_device(device)((new.copy(), old.copy(), *args))
    got_new, got_old = as_kernel(body)[space].on(device).iterate(steps, *placed)
    for _ in range(steps):
        python_loop(body, space, new, old, *args)
        new, old = old, new
    assert_same(got_old, old)
    assert {id(got_new), id(got_old)} == {id(placed[0]), id(placed[1])}
    return nd.to_numpy(got_new), new


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 16])
def test_a_periodic_line(device, steps):
    check_iterate(device, spread, 67, steps, np.zeros(67, "i8"), small_integers(67, "i8"), -2)


@pytest.mark.parametrize("steps", [1, 4, 9])
def test_each_array_keeps_its_own_rim(device, steps):
    inside = np.s_[1:12, 1:36]
    arrays = [small_integers((13, 37), seed=seed) for seed in range(3)]
    got_new, want_new = check_iterate(device, five_point, inside, steps, *arrays)
    got_new[inside] = want_new[inside] = 0  # unspecified
    assert_same(got_new, want_new)


def test_an_error_in_a_late_step_is_raised(device):
    @nd.kernel
    def count_down(i, new, old):
        assert old[i] > 0
        new[i] = old[i] - 1

    new, old = (nd.full(9, 6, dtype="i4", device=device) for _ in range(2))
    with pytest.raises(AssertionError):
        count_down[9].iterate(8, new, old)
        nd.synchronize()
