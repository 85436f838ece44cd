"""Launches large enough for the planner's less usual choices, against NumPy."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import View, assert_same, blank, check, run, small_integers

pytestmark = pytest.mark.many_items

ITEMS = 700_001


@pytest.mark.parametrize("dtype", ["i8", "f4", "u1"])
def test_contended_updates_leave_gaps_alone(device, dtype):
    def body(i, up, down, lowest, key, x):
        up[key[i]] += x[i]
        down[key[i] - 7, 1] -= 1
        nd.atomic.min(lowest, key[i], x[i])

    items = 4 * ITEMS
    key, x = np.random.default_rng(0).integers(0, 37, items), small_integers(items, dtype) + 1
    up, down, lowest = blank(2 * 40, dtype), np.zeros((40, 2), dtype), blank(40, dtype)
    want = [array.copy() for array in (up, down, lowest)]
    np.add.at(want[0][::-2], key, x)
    np.subtract.at(want[1], (key - 7, 1), np.ones(1, dtype))
    np.minimum.at(want[2], key, x)
    run(device, body, items, View(up, np.s_[::-2]), down, lowest, key, x)
    for got, expected in zip((up, down, lowest), want):
        assert_same(got, expected)


@pytest.mark.parametrize("shape", [(37, 21), (1301, 517)])
def test_row_and_column_totals_by_shared_updates(device, shape):
    def body(i, j, rows, columns, a):
        rows[i] -= a[i, j]
        columns[j] += a[i, j]

    a, rows, columns = small_integers(shape), np.ones(shape[0]), np.ones(shape[1])
    run(device, body, shape, rows, columns, a)
    assert_same(rows, 1 - a.sum(1))
    assert_same(columns, 1 + a.sum(0))


@pytest.mark.parametrize(("dtype", "width"), [("u1", 3), ("f4", 3), ("f8", 4), ("i2", 2)])
def test_short_last_axes(device, dtype, width):
    def body(i, out, partial, x):
        for c in range(x.shape[1]):
            out[i, c] = x[i, x.shape[1] - 1 - c] + x[i + 1, 0]
        if x[i, 0] > 4:
            partial[i, 1] = x[i, 1]

    n = 200_003
    x, out, partial = (
        small_integers((n + 1, width), dtype),
        blank((n + 1, width), dtype),
        blank((n, width), dtype),
    )
    want, want_partial = out.copy(), partial.copy()
    want[:n] = x[:n, ::-1] + x[1:, :1]
    want_partial[:, 1] = np.where(x[:n, 0] > 4, x[:n, 1], partial[:, 1])
    run(device, body, n, out, partial, x)
    assert_same(out, want)
    assert_same(partial, want_partial)


def test_wide_arithmetic_on_narrow_data_keeps_every_bit(device):
    def body(i, a, b):
        x, y = int(a[i]), int(b[i])
        return (
            min(max(5 * x - y, -300), 999),
            x * x * 2,
            x * y * y * y,
            (y - x) // 7,
            -y >> 2,
            (x ^ 300) % 9,
            x > y,
        )

    a, b = (
        np.tile(np.arange(256, dtype="u1"), 600),
        np.repeat(np.linspace(-32768, 32767, 600).astype("i2"), 256),
    )
    x, y = a.astype("i8"), b.astype("i8")
    want = np.clip(5 * x - y, -300, 999), x * x * 2, x * y**3, (y - x) // 7, -y >> 2, (x ^ 300) % 9, x > y
    for got, expected in zip(run(device, body, len(a), a, b), want, strict=True):
        assert_same(got, expected)


def test_branches_that_load_and_store(device):
    def body(i, j, out, seen, u, speed):
        if speed[i, j] > 6:
            out[i, j] = u[i, j] - u[i, j - 1]
        elif speed[i, j] > 2:
            seen[i, j] = 1
            out[i, j] = u[i, j + 1] / 2
        else:
            out[i, j] = u[i, j]

    u, speed = small_integers((131, 1203)), small_integers((131, 1203), seed=1)
    out, seen = blank(u.shape, "f8"), blank(u.shape)
    run(device, body, np.s_[0:131, 1:1202], out, seen, u, speed)
    fast, slow = speed[:, 1:-1] > 6, speed[:, 1:-1] > 2
    assert_same(out[:, 1:-1], np.select([fast, slow], [np.diff(u)[:, :-1], u[:, 2:] / 2], u[:, 1:-1]))
    assert_same(seen[:, 1:-1], np.where(slow & ~fast, 1, 77))


def test_a_transpose(device):
    a = np.arange(531 * 1027, dtype="f4").reshape(531, 1027)
    assert_same(run(device, lambda i, j, a: a[j, i], (1027, 531), a), a.T.copy())


def test_a_few_long_items(device):
    def body(j, a):
        total = 0.0
        for i in range(3, a.shape[0]):
            total = 0.5 * total + a[i, j]
        return total

    a, want = small_integers((1000, 45)), np.zeros(45)
    for row in a[3:]:
        want = 0.5 * want + row
    assert_same(run(device, body, 45, a), want)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_few_long_items_that_divide(device, dtype):
    def body(i, x):
        total = x[i]
        for j in range(len(x)):
            total += x[j] / (1 + x[i])
        return total

    check(device, body, 9, small_integers(301, dtype))


def test_indirect_reads_in_a_loop_wrap_and_fail_like_any_other(device):
    def body(i, starts, columns, x):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total = 2 * total + x[columns[k]]
        return total

    starts, x = np.cumsum([0, 0, 3, 4, 9, 21]), small_integers(20)
    columns = np.random.default_rng(0).integers(-3, 20, starts[-1])
    check(device, body, 5, starts, columns, x)
    columns[30] = 20
    with pytest.raises(IndexError, match=r"index 20 .* item 4"):
        run(device, body, 5, starts, columns, x)


@pytest.mark.parametrize("dtype", ["f8", "i2"])
def test_updates_of_one_element_by_a_whole_row(device, dtype):
    def body(i, j, k, sums, peaks, a):
        if a[i, j, k] > 2:
            sums[j % 3, i] -= a[i, j, k - 1] + a[i - 1, j, k]
        nd.atomic.max(peaks, i + j, a[i, j, k] + k % 50)

    a = small_integers((18, 7, 301), dtype)
    check(device, body, a.shape, np.zeros((3, 19), dtype), np.zeros(25, dtype), a)


def test_pairs_of_rows_in_a_stencil(device):
    def body(i, j, k, new, old):
        new[i, j, k] = old[i - 1, j, k] + 2 * old[i + 1, j, k + 1] + old[i, j - 1, k]

    old = small_integers((21, 11, 77))
    check(device, body, np.s_[1:20, 1:11, 0:76], blank(old.shape, "f8"), old)


@pytest.mark.parametrize(("dtype", "columns"), [("f4", 37), ("f8", 21), ("i4", 16)])
def test_items_that_each_walk_along_a_row(device, dtype, columns):
    def body(i, a):
        total = a[i, 0]
        for j in range(a.shape[1]):
            total = a[i, j] - total
        return total

    check(device, body, 203, small_integers((203, columns), dtype))


def test_row_totals_at_addresses_that_look_alike_or_share_much(device):
    def body(i, j, rows, key, a):
        rows[np.uint8(key + i)] += a[i, j]
        rows[np.uint16(key + i)] += a[i, j]
        mixed = np.int64(i)
        for _ in range(40):
            mixed ^= mixed << 3
        rows[mixed % 16] += a[i, j]

    check(device, body, (4, 200), np.zeros(65536), np.int64(254), small_integers((4, 200)))


def test_the_private_arrays_of_all_lanes_fit_a_thread_s_stack(device):
    if device.kind != "cpu":
        pytest.skip("only a CPU thread holds several items' arrays")

    def total(value):
        table = nd.private_array(16_000, np.float32)
        for k in range(len(table)):
            table[k] = value
        return sum(table)

    def body(i, x):
        return sum(total(x[i] + shift) for shift in (0, 1, 2, 3, 4, 5))

    assert_same(run(device, body, 64, np.ones(64, "f4")), np.full(64, 21 * 16_000, "f4"))
