"""Views taken inside a kernel, and arguments with odd layouts."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import View, assert_same, blank, check, run, small_integers


def numbered(*shape, dtype="f8"):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


def copy_1d(i, out, x):
    out[i] = x[i]


def combine_2d(i, j, out, a, b):
    out[i, j] = a[i, j] + 1000 * b[i, j]


def test_array_attributes(device):
    def body(i, out, a):
        out[i, 0], out[i, 1], out[i, 2] = a.shape
        out[i, 3], out[i, 4], out[i, 5] = a.size, a.ndim, len(a)
        out[i, 6], out[i, 7], out[i, 8] = a.shape[-1], a[0].size, a[:, 0].shape[1]
        out[i, 9] = a.shape[i + 1]
        out[i, 10] = a.dtype == np.float32
        out[i, 11] = a.dtype.type(0.1)

    check(device, body, 1, blank((1, 12), "f8"), numbered(2, 3, 5, dtype="f4"))


def test_negative_indices_count_from_the_end(device):
    def body(i, out, a, offsets):
        out[0, i] = a[-1, -2]
        out[1, i] = a[i - 2, 0]
        out[2, -1 - i] = a[-i, 1]
        out[-1, i] = a[offsets[i], offsets[i] % 3 - 3]

    check(device, body, 37, blank((4, 37), "f8"), numbered(37, 3), np.arange(-37, 37, 2, dtype="i1"))


def test_indices_of_every_integer_type(device):
    def body(i, out, x, indices):
        for k, index in enumerate(indices):
            out[k, i] = x[index[i]]

    indices = tuple(np.array([0, 100, 127], t) for t in ["i1", "i2", "i4", "i8"])
    indices += tuple(np.array([0, 128, 255], t) for t in ["u1", "u2", "u4", "u8"])
    check(device, body, 3, blank((8, 3), "f8"), numbered(300), indices)


def test_rows_and_columns(device):
    def dot(u, v):
        total = 0.0
        for k in range(len(u)):
            total += u[k] * v[k]
        return total

    def body(i, j, out, a, b):
        row = out[i]
        row[j] = dot(a[i], b[:, j]) + a[i][-1]

    check(device, body, (5, 9), blank((5, 9), "f8"), numbered(5, 4), numbered(4, 9))


def test_components_of_a_cell(device):
    def body(i, j, u):
        cell = u[:, i, j]
        density, momentum, energy = cell
        cell[0] = energy - momentum
        cell[-1] = density + u[0, i, j]

    check(device, body, (4, 19), numbered(3, 4, 19))


def test_slices_are_clipped_as_in_python(device):
    def fingerprint(view):
        total = len(view)
        for value in view:
            total = (total * 31 + value) % 1_000_003
        return total

    def body(i, out, x):
        k = i - 12
        out[0, i] = fingerprint(x[k:])
        out[1, i] = fingerprint(x[:k])
        out[2, i] = fingerprint(x[k : k + 3])
        out[3, i] = fingerprint(x[k::2])
        out[4, i] = fingerprint(x[k::-1])
        out[5, i] = fingerprint(x[8:k:-3])
        out[6, i] = fingerprint(x[1:-1][::-1][1:])

    check(device, body, 25, blank((7, 25)), numbered(10, dtype="i8"))


def test_a_view_chosen_at_run_time(device):
    def body(i, a, b):
        target = a[i] if i % 3 else b[i]
        target[1] = -i

    check(device, body, 20, numbered(20, 2), numbered(20, 3))


def test_strided_vectors(device):
    cuts = [np.s_[1:68], np.s_[3:70], np.s_[:134:2], np.s_[66::-1], np.s_[200:0:-3]]
    for out_cut in cuts:
        for in_cut in cuts:
            out, x = View(blank(201, "f4"), out_cut), View(numbered(201, dtype="f4"), in_cut)
            check(device, copy_1d, 67, out, x)


def test_transposed_and_sliced_matrices(device):
    def plain(make):
        return make((5, 37))

    def fortran(make):
        return View(make((37, 5)), lambda a: a.T)

    def window(make):
        return View(make((9, 41)), np.s_[2:7, 3:40])

    def reversed_plane(make):
        return View(make((5, 37, 3)), np.s_[::-1, ::-1, 1])

    for layouts in [
        (fortran, fortran, fortran),
        (plain, fortran, window),
        (window, window, window),
        (reversed_plane, plain, reversed_plane),
    ]:
        out = layouts[0](lambda shape: blank(shape, "f8"))
        inputs = [layout(lambda shape: numbered(*shape)) for layout in layouts[1:]]
        check(device, combine_2d, (5, 37), out, *inputs)


def test_broadcast_inputs(device):
    row, column = np.broadcast_to(numbered(37), (5, 37)), np.broadcast_to(numbered(5, 1), (5, 37))
    check(device, combine_2d, (5, 37), blank((5, 37), "f8"), row, column)


@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_arrays_that_are_not_aligned_to_their_elements(device, dtype):
    def misaligned(values):
        array = np.zeros(values.nbytes + 1, "u1")[1:].view(dtype)
        array[:] = values
        return array

    check(device, copy_1d, 131, misaligned(blank(131, dtype)), misaligned(numbered(131, dtype=dtype)))


def test_arrays_without_axes_or_without_elements(device):
    def body(i, out, scalar, empty):
        out[i] = scalar[()] + len(empty) + empty.shape[1] + sum(row[0] for row in empty)

    check(device, body, 3, blank(3, "f8"), np.array(2.5), np.zeros((0, 4)))


def test_arguments_may_alias(device):
    def body(i, a, b, out):
        before = b[i]
        a[i] = before + 1
        b[i] = b[i] * 2
        out[i] = a[i] + before

    x = small_integers(131)
    check(device, body, 131, x, x, blank(131, "f8"))
    check(device, body, 131, x, x, x)
    check(device, body, 131, x, small_integers(131, seed=1), blank(131, "f8"))


def test_a_branch_reads_what_it_has_just_written_through_an_alias(device):
    def body(i, a, b, out):
        if b[i] > 2:
            a[i] = 50
            out[i] = b[i]

    x = small_integers(131)
    check(device, body, 131, x, small_integers(131, seed=1), blank(131, "f8"))
    check(device, body, 131, x, x, blank(131, "f8"))


@pytest.mark.parametrize(("rows", "width"), [(5, 9), (1500, 3)])
@pytest.mark.parametrize(("left", "right"), [(1, 0), (0, 1), (0, 0)])
def test_updating_a_row_from_one_that_overlaps_it(device, rows, width, left, right):
    def body(i, a, b):
        a[i] += b[i]
        a[i, 1:] *= a[i, :-1]
        b[i] = a[i]

    parent = small_integers((rows, width + 1))
    check(device, body, rows, *(View(parent, np.s_[:, start : start + width]) for start in (left, right)))


def test_an_update_whose_right_side_writes_an_alias_is_refused(device):
    def taken(array, i):
        value, array[i] = array[i], 0
        return value

    def body(i, a, b):
        a[i] += taken(b, i)

    x = small_integers(9)
    for _ in range(3):
        check(device, body, 9, x, small_integers(9, seed=1))
    with pytest.raises(nd.CompileError, match="overlaps the one updated"):
        run(device, body, 9, x, x)


@pytest.mark.parametrize("space", [64, nd.Groups(2, 32)])
def test_an_array_that_is_chosen_at_run_time_sees_stores_by_its_name(device, space):
    def body(i, out, a, flag):
        either = a if flag else out
        out[i] = either[i] + a[i] + 1
        return either[i]

    out, a = small_integers(64), small_integers(64, seed=1)
    want = out + a + 1
    assert_same(run(device, body, space, out, a, False), want)


def test_arguments_may_overlap(device):
    def body(i, low, high, out):
        high[3 * i] = i
        low[3 * i + 1] += 100
        out[i] = high[3 * i]

    parent = blank(202)
    check(device, body, 67, View(parent, np.s_[:-1]), View(parent, np.s_[1:]), blank(67))


def test_interleaved_views_do_not_disturb_each_other(device):
    parent = numbered(262, dtype="i2")
    check(device, copy_1d, 131, View(parent, np.s_[::2]), View(parent, np.s_[1::2]))


def test_a_view_outlives_the_branch_or_loop_that_made_it(device):
    def body(i, a):
        if i > 1:
            scattered = a[i * 7 % 40]
        j = 0
        while True:
            row = a[j]
            if j >= i:
                break
            j += 1
        return row[1] + (scattered[2] if i > 2 else 0)

    check(device, body, 40, small_integers((40, 6)))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1)])
def test_a_block_shifted_diagonally_onto_itself_in_any_layout(device, order):
    def body(i, a, b):
        a[i, :-1, 1:, 2:] = a[i, 1:, :-1, :-2]
        b[i, 1:, 1:, :-1] += b[i, :-1, :-1, 1:]

    a, b = (View(small_integers((6,) * 4, seed=k), lambda x: x.transpose(order)) for k in range(2))
    check(device, body, 6, a, b)


def test_an_update_of_a_view_reads_a_0d_operand_once(device):
    def body(i, a):
        a[i] += a[i, 0, 0, ...]
        a[i] /= a[i, 1, 0, ...]
        a[i, 0, :2] -= a[i, 0, 1, ...], a[i, 0, 0, ...]

    check(device, body, 9, small_integers((9, 2, 3)) + 1)


@pytest.mark.parametrize("cut", [lambda a: a, lambda a: a.T], ids=["C", "Fortran"])
def test_a_row_is_broadcast_over_its_own_array_unless_that_changes_it(device, cut):
    def whole(i, a):
        a[i] = a[i, 3]

    def shifted(i, a):
        a[i, :, 1:] = a[i, 0, :-1]

    a = View(small_integers((12, 12, 12)), cut)
    check(device, whole, 12, a)
    if device.name != "debug":  # which lets NumPy make a copy
        with pytest.raises(ValueError, match="overlaps"):
            run(device, shifted, 12, a)


def test_an_update_broadcasts_an_axis_of_length_one(device):
    def body(i, a, b):
        a[i, 0] -= a[i, 0, :1]
        a[i, 1] *= (2,)
        a[i] += b[i, :1]
        a[i] -= a[i, :, 1:2]

    check(device, body, 9, small_integers((9, 3, 5)), small_integers((9, 3, 5), seed=1))
