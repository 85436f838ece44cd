"""Each documented departure from the Python loop. Errors and refusals have files of their own too."""

import math

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, location, run

STEP = 100


def test_items_may_all_store_the_same_value(device):
    def body(i, found, x):
        if x[i] > 5:
            found[0] = 1
        found[1] = 9

    found = blank(3, "i4")
    run(device, body, 100, found, np.arange(100))
    assert_same(found, [1, 9, 77])


def test_a_single_item_may_store_anywhere(device):
    def body(i, out):
        out[0] = i

    out = blank(2)
    run(device, body, slice(5, 6), out)
    assert_same(out, [5, 77])


def test_python_ints_have_64_bits(device):
    def body(i, out, big):
        out[i, 0] = big + i
        out[i, 1] = big * (i + 1)
        out[i, 2] = i << 62
        out[i, 3] = -big - i - i

    out = blank((2, 4))
    run(device, body, slice(1, 2), out, 2**63 - 1)
    assert_same(out[-1], [-(2**63), -2, 2**62, 2**63 - 1])


def test_constants_stay_weak(device):
    def body(i, out, x):
        local = 2 * 50
        derived = local + STEP - 100
        out[i, 0] = x[i] + 100
        out[i, 1] = x[i] + STEP
        out[i, 2] = x[i] + local
        out[i, 3] = x[i] + derived

    out = blank((1, 4))
    run(device, body, 1, out, np.array([200], "u1"))
    assert_same(out[-1], [44] * 4)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32"])
def test_other_python_ints_widen_a_narrow_integer(device, dtype):
    def body(i, out, x, argument):
        out[i, 0] = i + x[0]
        out[i, 1] = x[0] * len(x)
        out[i, 2] = x[0] + argument
        out[i, 3] = x[0] * x.shape[0]
        total = 0
        for j in range(len(x)):
            total += x[j]
        out[i, 4] = total
        out[i, 5] = int(x[0]) + x[1]
        out[i, 6] = x[0] - argument * x[0]

    top, out = np.iinfo(dtype).max, blank((1001, 7))
    run(device, body, slice(1000, 1001), out, np.full(3, top, dtype), 5)
    assert_same(out[-1], [top + 1000, 3 * top, top + 5, 3 * top, 3 * top, 2 * top, -4 * top])


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
def test_hash_types_keep_their_width(device, dtype):
    def body(i, out, x, multiplier):
        out[i, 0] = x[0] + i
        out[i, 1] = x[0] * multiplier
        out[i, 2] = (x[0] ^ i) >> 1
        out[i, 3] = x[0] << i

    top, out = np.iinfo(dtype).max, blank((4, 4), "u8")
    run(device, body, slice(3, 4), out, np.array([top], dtype), 1_000_003)
    assert_same(out[-1], [2, top * 1_000_003 & top, (top ^ 3) >> 1, top << 3 & top])


def test_comparisons_use_true_values(device):
    def body(i, out, u8, u32, u64, minus_one):
        out[i, 0] = u8[i] < 300
        out[i, 1] = u8[i] == -1
        out[i, 2] = u32[i] == minus_one
        out[i, 3] = u32[i] > minus_one
        out[i, 4] = u64[i] > minus_one
        out[i, 5] = u64[i] == i - 1
        out[i, 6] = u32[i] < i + 2**32

    out = blank((1, 7))
    run(device, body, 1, out, *(np.array([np.iinfo(t).max], t) for t in ["u1", "u4", "u8"]), -1)
    assert_same(out[-1], [1, 0, 0, 1, 1, 0, 1])


def test_a_store_to_a_narrower_element_wraps(device):
    def body(i, i8, u8, i32, wide):
        i8[i] = i + 127
        u8[i] = i - 1
        i32[i] = wide[i]

    i8, u8, i32 = blank(2, "i1"), blank(2, "u1"), blank(2, "i4")
    run(device, body, 2, i8, u8, i32, np.array([2**32 + 5, 2**31]))
    assert_same(i8, [127, -128])
    assert_same(u8, [255, 0])
    assert_same(i32, [5, -(2**31)])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_casting_a_float_saturates(device, dtype):
    def body(i, out, x):
        out[0, i] = np.int32(x[i])
        out[1, i] = np.int8(x[i])
        out[2, i] = np.uint8(x[i])
        out[3, i] = np.uint32(x[i])
        out[4, i] = np.int64(x[i])

    out = blank((5, 5))
    run(device, body, 5, out, np.array([1e30, -1e30, math.inf, -math.inf, 100.9], dtype))
    limits = [np.iinfo(target) for target in ["i4", "i1", "u1", "u4", "i8"]]
    assert_same(out, [[limit.max, limit.min, limit.max, limit.min, 100] for limit in limits])


def test_floats_give_ieee_results_in_place_of_exceptions(device):
    def body(i, out, zero):
        out[i, 0] = (i + 1.0) / zero
        out[i, 1] = zero / i
        out[i, 2] = (i + 1.0) % zero
        out[i, 3] = (i - 1.0) // zero
        out[i, 4] = math.sqrt(i - 1.0)
        out[i, 5] = math.log(zero)
        out[i, 6] = math.exp(i + 1000.0)
        out[i, 7] = math.acos(i + 2.0)
        out[i, 8] = (i + 10.0) ** 400

    out, inf, nan = blank((1, 9), "f8"), math.inf, math.nan
    run(device, body, 1, out, 0.0)
    assert_same(out[-1], [inf, nan, nan, -inf, nan, -inf, inf, nan, inf])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_sums_are_not_reordered(device, dtype):
    def compensated_sum(i, out, x):
        total = error = x[i, 0] - x[i, 0]
        plain = total
        for value in x[i]:
            plain += value
            corrected = value - error
            updated = total + corrected
            error = (updated - total) - corrected
            total = updated
        out[i, 0], out[i, 1] = plain, total

    big = 2 / np.finfo(dtype).eps
    x, out = np.ones((20, 65), dtype), blank((20, 2), dtype)
    x[:, 0] = big
    run(device, compensated_sum, 20, out, x)
    assert_same(out, [[big, big + 64]] * 20)


def test_math_keeps_float32(device):
    def body(i, out, x):
        out[i] = math.sqrt(x[i])

    x, out = np.array([2, 3, 5], "f4"), blank(3, "f8")
    run(device, body, 3, out, x)
    assert_same(out, np.sqrt(x).astype("f8"))


def test_each_assignment_has_its_own_type(device):
    def body(i, out, u8):
        x = u8[i]
        out[i, 0] = x + x
        x = x / 16
        out[i, 1] = x
        x = u8[i]
        out[i, 2] = x + x
        x = (i, 2.5)
        out[i, 3] = x[1]

    out = blank((1, 4), "f8")
    run(device, body, 1, out, np.array([200], "u1"))
    assert_same(out[-1], [144, 12.5, 144, 2.5])


def test_types_promote_where_control_flow_joins(device):
    def body(i, out, narrow, wide, single, double):
        whole, real = narrow[0], single[0]
        if i == 1:
            whole, real = wide[0], double[0]
        out[i, 0] = whole + whole
        out[i, 1] = real / 3
        halved = narrow[0]
        for _ in range(3 * i):
            halved = halved / 2
        out[i, 2] = halved

    out = blank((2, 3), "f8")
    arrays = np.array([100], "i1"), np.array([1000], "i4"), np.ones(1, "f4"), np.full(1, 2.0)
    run(device, body, 2, out, *arrays)
    assert_same(out, [[200, 1 / 3, 100], [2000, 2 / 3, 12.5]])


def test_a_trap_is_refused_before_anything_runs(device):
    def body(i, out, x):
        out[i] = 0
        out[i] += x[i]  # here

    out = nd.asarray(blank(4), device=device)
    with pytest.raises(nd.CompileError, match=location(body)):
        nd.kernel(body)[4](out, nd.asarray(np.ones(4), device=device))
    assert_same(out, blank(4))


@pytest.mark.parametrize(
    ("count", "last"),
    [(lambda n: math.factorial(n), 20), (lambda n: math.perm(n, 15), 25), (lambda n: math.comb(n, 33), 66)],
)
def test_factorials_beyond_64_bits_raise(device, count, last):
    def body(n):
        return 1.0 * count(n)

    assert_same(run(device, body, last + 1), [float(count(n)) for n in range(last + 1)])
    with pytest.raises(OverflowError, match="gamma"):
        run(device, body, last + 2)


def test_the_factorial_of_a_global_is_exact_however_often_it_changes(device):
    def body(i):
        return (i + 1.0) / math.factorial(order)

    for order in range(19, 26):
        assert_same(run(device, body, 1), [1.0 / math.factorial(order)])
