"""A kernel that returns a value gives an array in the shape of its space."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, check, run, small_integers


def test_the_result_has_the_type_of_the_value(device):
    def body(i, x, z):
        return i, i / 2, i > 2, x[i] * 2, np.uint8(i), np.float16(i), z[i]

    check(device, body, 37, small_integers(37, "f4"), small_integers(37, "c8"))


def test_the_result_starts_at_the_corner_of_the_space(device):
    def body(i, j):
        return 100 * i + j

    for space in [(3, 37), np.s_[2:5, 10:40:7], nd.Box((-2, -3), (1, 4)), (1, 1)]:
        check(device, body, space)


def test_several_returns_promote(device):
    def body(i, x):
        for k in range(3):
            if x[i] == k:
                return k
        if x[i] > 7:
            return x[i] / 2
        return -1

    check(device, body, 67, small_integers(67))


def test_a_kernel_may_store_and_return(device):
    def body(i, out, x):
        out[i] = x[i] + 1
        return (x[i] - 1,)

    check(device, body, 37, blank(37, "f8"), small_integers(37))


def test_the_result_lives_with_the_arguments(device):
    x = nd.arange(9, dtype="i4", device=device)
    double = nd.kernel(lambda i, x: x[i] * 2)
    result = double[9](double[9](x))
    assert type(result) is type(x)
    assert_same(result, np.arange(9, dtype="i4") * 4)


def test_an_empty_space_gives_an_empty_array(device):
    def body(i, j, x):
        return x[i]

    assert_same(run(device, body, (0, 4), np.ones(3, "f4")), np.empty((0, 4), "f4"))


def test_a_kernel_without_a_value_gives_none(device):
    def body(i, out):
        out[i] = i

    assert run(device, body, 3, blank(3)) is None


@pytest.mark.parametrize(("orders", "fortran"), [("FF", True), ("FC", False), ("CC", False)])
def test_results_are_in_fortran_order_if_the_inputs_are(device, orders, fortran):
    values = np.arange(35.0).reshape(5, 7)
    a, b = (
        nd.asarray(values.T.copy(), device=device).T if order == "F" else nd.asarray(values, device=device)
        for order in orders
    )
    launch = nd.kernel(lambda i, j, a, b: a[i, j] + b[i - 1, j])[1:5, 7]
    for _ in range(3):  # the third is replayed
        result = launch(a, b)
        assert result.strides == ((8, 32) if fortran else (56, 8))
        assert_same(result.reshape(-1), (values[1:] + values[:-1]).ravel())
