"""Awkward sizes, offsets and layouts, where vector bodies, peels, tails, rims and tiles meet.

References are whole-array NumPy, so that large cases stay quick. Outputs sit inside a margin that must
not change.
"""

import numpy as np
import pytest

from tests.helpers import View, assert_same, blank, check, run, small_integers

MARGIN = 32
LENGTHS = [*range(1, 71), 257, 1031]
PLANES = [(1, 1), (1, 70), (70, 1), (2, 3), (3, 17), (5, 64), (7, 65), (33, 31), (4, 257), (257, 4)]
BLOCKS = [(1, 1, 1), (2, 3, 5), (1, 9, 33), (9, 1, 16), (17, 9, 1), (5, 7, 67), (8, 8, 8), (3, 18, 31)]


def sizes(small, large):
    """Small and large launches take different paths."""
    cases = [pytest.param(small, id="small"), pytest.param(large, id="large", marks=pytest.mark.many_items)]
    return pytest.mark.parametrize("shapes", cases)


lines = sizes(LENGTHS, [300_007])
planes = sizes(PLANES, [(547, 549), (3, 100_003), (100_003, 3)])
blocks = sizes(BLOCKS, [(67, 66, 69), (64, 64, 64)])


def c_order(values):
    return values.copy(), lambda array: array


def fortran_order(values):
    return values.T.copy(), lambda array: array.T


def window(values):
    padded = np.pad(values, [(1, 2)] * values.ndim, constant_values=55)
    return padded, lambda array: array[(slice(1, -2),) * values.ndim]


def every_other_reversed(values):
    return np.repeat(values[..., ::-1], 2, axis=-1), lambda array: array[..., ::-2]


layouts = pytest.mark.parametrize("layout", [c_order, fortran_order, window, every_other_reversed])


def check_line(device, body, want, *args, space=None, offset=0):
    """`want` is the whole output, which starts `offset` elements past an aligned address."""
    parent = blank(len(want) + 2 * MARGIN + offset, want.dtype)
    cut = np.s_[MARGIN + offset : -MARGIN]
    expected = parent.copy()
    expected[cut] = want
    run(device, body, len(want) if space is None else space, View(parent, cut), *args)
    assert_same(parent, expected, what=f"length {len(want)}, offset {offset}, space {space}")


def check_grid(device, body, layout, x, inside, want):
    """The kernel must put `want` in `out[inside]`, for `out` shaped and laid out like `x`."""
    parent, cut = layout(blank(x.shape, x.dtype))
    expected = parent.copy()
    cut(expected)[inside] = want
    run(device, body, inside, View(parent, cut), View(*layout(x)))
    assert_same(parent, expected, what=f"space {inside}")


def whole(shape):
    return tuple(slice(0, n) for n in shape)


def triad(i, a, b, c):
    a[i] = b[i] + 3 * c[i]


@lines
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64", "complex64"])
def test_triad(device, shapes, dtype):
    for n in shapes:
        b, c = small_integers(n, dtype), small_integers(n, dtype, seed=1)
        check_line(device, triad, b + 3 * c, b, c)


@sizes([5, 67, 257], [300_007])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_triad_at_every_alignment(device, shapes, dtype):
    for n in shapes:
        b, c = small_integers(n + 40, dtype), small_integers(n + 40, dtype, seed=1)
        for k in [*range(1, 9), 15, 16, 17]:
            for b_at, c_at in [(k, k), (0, 2 * k)]:
                b_cut, c_cut = np.s_[b_at : b_at + n], np.s_[c_at : c_at + n]
                check_line(device, triad, b[b_cut] + 3 * c[c_cut], View(b, b_cut), View(c, c_cut), offset=k)


@sizes([70, 1031], [300_007])
def test_triad_over_part_of_the_arrays(device, shapes):
    for n in shapes:
        b, c = small_integers(n, "f4"), small_integers(n, "f4", seed=1)
        for space in [np.s_[1:n], np.s_[3 : n - 2], np.s_[17:19], np.s_[16 : n - 1], np.s_[1:n:3]]:
            want = blank(n, "f4")
            want[space] = (b + 3 * c)[space]
            check_line(device, triad, want, b, c, space=space)


@lines
def test_mixed_widths_and_a_masked_store(device, shapes):
    def body(i, out, narrow, wide):
        if narrow[i] > 4:
            out[i] = narrow[i] * wide[i]

    for n in shapes:
        narrow, wide = small_integers(n, "u1"), small_integers(n, seed=1)
        check_line(device, body, np.where(narrow > 4, narrow * wide, 77).astype("i2"), narrow, wide)


@lines
def test_reversed_strided_and_gathered_loads(device, shapes):
    def body(i, out, x, index):
        out[i] = x[len(out) - 1 - i] + 10 * x[2 * i + 1] + 100 * x[index[i]] + 1000 * x[i // 2]

    for n in shapes:
        x, i = small_integers(2 * n, "f4"), np.arange(n)
        index = (i * 7 % n - n // 2).astype("i4")
        want = x[n - 1 - i] + 10 * x[1::2] + 100 * x[index] + 1000 * x[i // 2]
        check_line(device, body, want, x, index)


@lines
def test_update_in_place_and_total(device, shapes):
    def body(i, x, total):
        total[0] += x[i]
        x[i] += 1

    for n in shapes:
        x, total = small_integers(n + 3, "i4"), np.zeros(1, "i8")
        want = x + (np.arange(n + 3) < n).astype("i4")
        want_total = x[:n].sum()
        run(device, body, n, x, total)
        assert_same(x, want)
        assert total[0] == want_total


def periodic(i, out, x):
    n = len(x)
    out[i] = x[(i - 1) % n] + 10 * x[i] + 100 * x[(i + 2) % n]


def wrapped_by_sign(i, out, x):
    out[i] = x[i - 1] + 10 * x[i] + 100 * x[i + 2 - len(x) if len(x) > 2 else i]


def clamped(i, out, x):
    out[i] = x[max(i - 1, 0)] + 10 * x[i] + 100 * x[min(i + 2, len(x) - 1)]


def edges_by_branch(i, out, x):
    total = 10 * x[i]
    if i > 0:
        total += x[i - 1]
    if i + 2 < len(x):
        total += 100 * x[i + 2]
    out[i] = total


@lines
@pytest.mark.parametrize(
    ("body", "padding"),
    [(periodic, "wrap"), (wrapped_by_sign, "wrap"), (clamped, "edge"), (edges_by_branch, "constant")],
)
def test_boundaries_of_a_line(device, shapes, body, padding):
    for n in shapes:
        x = small_integers(n, "f4") + 1
        padded = np.pad(x, (1, 2), padding)
        check_line(device, body, padded[:n] + 10 * x + 100 * padded[3:], x)


@lines
def test_a_shift_known_only_at_the_launch(device, shapes):
    def body(i, out, x, shift):
        out[i] = x[(i + shift) % len(x)]

    for n in shapes:
        x = np.arange(n, dtype="i4")
        for shift in [0, 3, -2 * n - 1]:
            check_line(device, body, np.roll(x, -shift), x, shift)


@planes
@layouts
def test_nine_point_stencil(device, shapes, layout):
    def body(i, j, out, x):
        out[i, j] = sum(x[i + a, j + b] * (3 * a + b + 5) for a in (-1, 0, 1) for b in (-1, 0, 1))

    for n, m in shapes:
        x = small_integers((n + 2, m + 2), "f4")
        want = sum(x[a : a + n, b : b + m] * (3 * a + b + 1) for a in range(3) for b in range(3))
        check_grid(device, body, layout, x, np.s_[1 : n + 1, 1 : m + 1], want)


@planes
def test_walls_by_early_return(device, shapes):
    def body(i, j, out, x):
        n, m = x.shape
        if i == 0 or j == 0 or i == n - 1 or j == m - 1:
            out[i, j] = -1
            return
        out[i, j] = x[i - 1, j] + 2 * x[i + 1, j] + 3 * x[i, j - 1] + 4 * x[i, j + 1]

    for shape in shapes:
        x, want = small_integers(shape), np.full(shape, -1.0)
        want[1:-1, 1:-1] = x[:-2, 1:-1] + 2 * x[2:, 1:-1] + 3 * x[1:-1, :-2] + 4 * x[1:-1, 2:]
        check_grid(device, body, c_order, x, whole(shape), want)


@planes
def test_clamped_and_periodic_axes_together(device, shapes):
    def body(i, j, out, x):
        n, m = x.shape
        out[i, j] = x[min(i + 1, n - 1), (j + 1) % m] + 10 * x[max(i - 2, 0), j - 1]

    for n, m in shapes:
        x, (i, j) = small_integers((n, m), "u1"), np.indices((n, m))
        want = x[np.minimum(i + 1, n - 1), (j + 1) % m] + 10 * x[np.maximum(i - 2, 0), j - 1]
        check_grid(device, body, c_order, x, whole((n, m)), want)


@planes
def test_transpose(device, shapes):
    def body(i, j, out, x):
        out[j, i] = x[i, j]

    for shape in shapes:
        x, out = small_integers(shape, "i2"), blank(shape[::-1], "i2")
        run(device, body, shape, out, x)
        assert_same(out, x.T)


@planes
def test_red_black_sweep_in_place(device, shapes):
    def body(i, j, x):
        if (i + j) % 2:
            x[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]

    for n, m in shapes:
        x = small_integers((n + 2, m + 2), "f4")
        want, red = x.copy(), np.indices((n, m)).sum(axis=0) % 2 == 1
        want[1:-1, 1:-1][red] = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])[red]
        run(device, body, np.s_[1 : n + 1, 1 : m + 1], x)
        assert_same(x, want)


@blocks
@layouts
def test_a_box_that_may_be_one_vector(device, shapes, layout):
    def body(i, j, k, out, x):
        out[i, j, k] = 3 * x[i, j, k] + 1

    for shape in shapes:
        x = small_integers(shape, "u1")
        check_grid(device, body, layout, x, whole(shape), 3 * x + 1)
        n, m, p = shape
        for inside in [np.s_[1:n, 0:m, 0:p], np.s_[0:n, 1:m, 0:p], np.s_[0:n, 0:m, 0 : p - 1]]:
            check_grid(device, body, layout, x, inside, 3 * x[inside] + 1)


def star(radius):
    def body(i, j, k, out, x):
        total = x[i, j, k]
        for d in range(1, radius + 1):
            total += d * (x[i - d, j, k] + 2 * x[i + d, j, k] + 3 * x[i, j - d, k])
            total += d * (4 * x[i, j + d, k] + 5 * x[i, j, k - d] + 6 * x[i, j, k + d])
        out[i, j, k] = total

    return body


@blocks
@pytest.mark.parametrize(
    ("radius", "dtype", "layout"),
    [(1, "f8", c_order), (1, "f8", fortran_order), (1, "f4", window), (4, "f4", c_order), (4, "f4", window)],
)
def test_star_stencils(device, shapes, radius, dtype, layout):
    body = star(radius)
    for shape in shapes:
        x = small_integers([n + 2 * radius for n in shape], dtype)
        want = x.copy()
        for d in range(1, radius + 1):
            for axis in range(3):
                want += d * ((2 * axis + 1) * np.roll(x, d, axis) + (2 * axis + 2) * np.roll(x, -d, axis))
        inside = tuple(slice(radius, n + radius) for n in shape)
        check_grid(device, body, layout, x, inside, want[inside])


@blocks
def test_periodic_seven_point_stencil(device, shapes):
    def body(i, j, k, out, x):
        n, m, p = x.shape
        behind = x[i - 1, j, k] + 2 * x[i, j - 1, k] + 3 * x[i, j, k - 1]
        out[i, j, k] = behind + 4 * x[(i + 1) % n, j, k] + 5 * x[i, (j + 1) % m, k] + 6 * x[i, j, (k + 1) % p]

    for shape in shapes:
        x = small_integers(shape)
        want = sum((axis + 1) * np.roll(x, 1, axis) + (axis + 4) * np.roll(x, -1, axis) for axis in range(3))
        check_grid(device, body, c_order, x, whole(shape), want)


@pytest.mark.many_items
def test_an_output_larger_than_the_caches(device):
    n = 2**23 + 13
    b = np.arange(n, dtype="f8")
    check_line(device, triad, 4 * b, b, b, offset=1)


def test_axes_stay_apart_when_a_factor_or_a_stride_is_chosen_at_run_time(device):
    def scaled(i, j, out, x, coarse):
        step = 2 if coarse else 1
        out[i, j] = x[i * step, j * step]

    def chosen(i, j, out, x, y, first):
        out[i, j] = (x if first else y)[i, j]

    x = np.arange(400).reshape(20, 20)
    check(device, scaled, (8, 9), blank((8, 9)), x, True)
    check(device, chosen, (8, 9), blank((8, 9)), x, View(x, lambda array: array.T), True)
