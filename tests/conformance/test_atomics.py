"""Shared updates and `nd.atomic`, with many items contending for few elements."""

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import COMPLEX, FLOATS, INTEGERS, View, assert_same, blank, check, run, small_integers

N = 1500
WORDS = ["int32", "uint32", "int64", "uint64"]
CONTENDED = 300_007


def random_bits(count, dtype):
    info = np.iinfo(dtype)
    return np.random.default_rng(0).integers(info.min, info.max, count, dtype, endpoint=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_shared_integer_updates(device, dtype):
    def body(i, out, key, x, bit):
        k = key[i]
        out[0, k] += x[i]
        out[1, k] -= x[i]
        out[2, k] *= x[i] | 1
        out[3, k] ^= x[i]
        out[4, k] |= bit[i]
        out[5, k] &= ~bit[i]

    # Rows of odd length put narrow elements at every place in a word, between ones that must not change.
    key = small_integers(N, "i4") % 5 + 1
    bit = (1 << (key + small_integers(N, "i4", seed=1) % 2)).astype(dtype)
    check(device, body, N, blank((6, 7), dtype), key, random_bits(N, dtype), bit)


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_shared_float_updates(device, dtype):
    def body(i, out, x):
        out[i % 3] += x[i]
        out[3 + i % 3] -= x[i]
        if i % 200 == 0:
            out[6] *= -2

    x = small_integers(N) % 2 * (1 + 2j if dtype in COMPLEX else 1)
    check(device, body, N, blank(8, dtype), x.astype(dtype))


def test_shared_bool_updates(device):
    def body(i, flags, x):
        flags[0] |= x[i] == 9
        flags[1] &= x[i] != 9
        flags[2] ^= x[i] >= 0
        flags[3] |= x[i] > 9

    check(device, body, N + 1, np.array([False, True, False, False]), small_integers(N + 1))


@pytest.mark.many_items
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64", "float32", "float64"])
def test_no_update_is_lost_under_contention(device, dtype):
    def body(i, bins, total, key):
        bins[key[i]] += 1
        total[0] += 1

    key, bins, total = small_integers(CONTENDED, "i4"), np.zeros(10, dtype), np.zeros(1, dtype)
    run(device, body, CONTENDED, bins, total, key)
    assert_same(bins, np.bincount(key).astype(dtype))
    assert_same(total, np.array([CONTENDED]).astype(dtype))


def neighbours(i, out, x):
    out[i] += x[i]
    out[i + 1] += x[i]


def halved_index(i, out, x):
    out[i // 2] += x[i]


def window(i, out, x):
    for d in range(3):
        out[i + d] += x[i]


def reassigned_index(i, out, x):
    value = x[i]
    i = i % 4
    out[i] += value


def conditional_total(i, out, x):
    if x[i] > 6:
        return
    out[0] += x[i]
    for _ in range(i % 3):
        out[-1] -= 1


@pytest.mark.parametrize("body", [neighbours, halved_index, window, reassigned_index, conditional_total])
def test_updates_that_only_look_like_the_items_own(device, body):
    check(device, body, N, blank(N + 2), small_integers(N, "i8"))


def test_an_index_that_wraps_onto_another_items_element(device):
    def body(i, out):
        out[i] += 1

    check(device, body, nd.Box((-N,), (N,)), blank(N))


def test_own_elements_of_overlapping_arguments(device):
    def body(i, low, high):
        low[i] += 1
        high[i] += 10

    parent = blank(N + 1)
    check(device, body, N, View(parent, np.s_[:-1]), View(parent, np.s_[1:]))


def test_sums_along_axes_and_diagonals(device):
    def body(i, j, rows, columns, diagonals, total, x):
        rows[i] += x[i, j]
        columns[j] += x[i, j]
        diagonals[i + j] += x[i, j]
        total[0, 0] += x[i, j]

    outputs = [blank(shape, "f8") for shape in [23, 67, 89, (1, 1)]]
    check(device, body, (23, 67), *outputs, small_integers((23, 67)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_atomic_functions(device, dtype):
    def body(i, out, x, bit):
        k = i % 3
        nd.atomic.add(out, (0, k), x[i])
        nd.atomic.min(out, (1, k), x[i])
        nd.atomic.max(out, (2, k), x[i])
        nd.atomic.xor(out[3], k, x[i])
        nd.atomic.or_(out[4], k, bit[i])
        nd.atomic.and_(out[5], k - 3, ~bit[i])

    x, bit, out = random_bits(N, dtype), (1 << np.arange(N) % 6).astype(dtype), blank((6, 3), dtype)
    run(device, body, N, out, x, bit)
    ufuncs = [np.add, np.minimum, np.maximum, np.bitwise_xor, np.bitwise_or, np.bitwise_and]
    for row, ufunc, values in zip(out, ufuncs, [x, x, x, x, bit, ~bit], strict=True):
        assert_same(row, ufunc.reduce(values.reshape(-1, 3), dtype=dtype, initial=77), what=ufunc.__name__)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_atomic_functions(device, dtype):
    def body(i, out, x):
        nd.atomic.add(out, 0, x[i])
        nd.atomic.min(out, 1, x[i])
        nd.atomic.max(out, 2, x[i])
        nd.atomic.max(out, 3, x[i] - 50)

    x, out = small_integers(200, dtype) - 4, np.array([0, 0, 0, -100], dtype)
    run(device, body, 200, out, x)
    assert_same(out, [x.sum(), -4, 5, -45])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32"])
def test_each_function_returns_the_old_value(device, dtype):
    def body(i, old, cells):
        old[i, 0] = nd.atomic.add(cells, i, 3)
        old[i, 1] = nd.atomic.min(cells, i, 50)
        old[i, 2] = nd.atomic.max(cells, i, 60)
        old[i, 3] = nd.atomic.exchange(cells, i, 12)
        old[i, 4] = nd.atomic.compare_exchange(cells, i, 11, 99)
        old[i, 5] = nd.atomic.compare_exchange(cells, i, 12, 13)

    old, cells = blank((9, 6), dtype), blank(9, dtype)
    run(device, body, 9, old, cells)
    assert_same(old, [[77, 80, 50, 60, 12, 12]] * 9)
    assert_same(cells, [13] * 9)


def test_bitwise_functions_return_the_old_value(device):
    def body(i, cells):
        return nd.atomic.or_(cells, i, 2), nd.atomic.and_(cells, i, 7), nd.atomic.xor(cells, i, 1)

    cells = blank(1, "i4")
    assert [old[0] for old in run(device, body, 1, cells)] == [77, 79, 7]
    assert cells[0] == 6


@pytest.mark.parametrize("dtype", WORDS)
def test_a_counter_hands_out_each_slot_once(device, dtype):
    def compact(i, kept, count):
        if i % 3:
            kept[nd.atomic.add(count, 0, 1)] = i

    kept, count = blank(N * 2 // 3), np.zeros(1, dtype)
    run(device, compact, N, kept, count)
    assert count[0] == len(kept)
    assert sorted(kept) == [i for i in range(N) if i % 3]


@pytest.mark.parametrize("dtype", ["int16", "int32", "float64"])
def test_exchange_loses_no_value_and_compare_exchange_has_one_winner(device, dtype):
    def body(i, previous, won, cells):
        previous[i] = nd.atomic.exchange(cells, 0, i + 1)
        won[i] = nd.atomic.compare_exchange(cells, 1, 0, i + 1) == 0

    previous, won, cells = blank(N, dtype), np.zeros(N, bool), np.zeros(2, dtype)
    run(device, body, N, previous, won, cells)
    assert sorted([*previous, cells[0]]) == list(range(N + 1))
    assert list(np.flatnonzero(won) + 1) == [cells[1]]


def test_a_compare_exchange_loop(device):
    def body(i, cell):
        seen = nd.atomic.add(cell, 0, 0)
        while True:
            found = nd.atomic.compare_exchange(cell, 0, seen, seen * 3 % 1009)
            if found == seen:
                break
            seen = found

    cell = np.ones(1, "i8")
    run(device, body, 300, cell)
    assert cell[0] == pow(3, 300, 1009)
