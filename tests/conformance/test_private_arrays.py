"""`nd.private_array` is zeroed, and is the item's own."""

import numpy as np

import ndrange as nd
from tests.helpers import assert_same, blank, check, run, small_integers

N = 67
BINS = 10


def test_each_item_starts_from_zeros(device):
    def most_common(i, out, x):
        counts = nd.private_array(BINS, np.int32)
        for value in x[i]:
            counts[value] += 1
        out[i] = max(counts)

    x, out = small_integers((N, 12), "i8"), blank(N)
    run(device, most_common, N, out, x)
    assert_same(out, [np.bincount(row).max() for row in x])


def test_each_call_gives_a_new_array(device):
    def body(i, out):
        for k in range(3):
            first = nd.private_array(3, np.int64)
            second = nd.private_array(3, np.int64)
            first[k] += i
            second[(k + i) % 3] += 1000
            out[i, k] = sum(first) + sum(second)

    out = blank((N, 3))
    run(device, body, N, out)
    assert_same(out, [[i + 1000] * 3 for i in range(N)])


def test_a_helper_sorts_one_in_place(device):
    def insertion_sort(values):
        for k in range(1, len(values)):
            j = k
            while j > 0 and values[j - 1] > values[j]:
                values[j - 1], values[j] = values[j], values[j - 1]
                j -= 1

    def median(i, out, x):
        window = nd.private_array(5, x.dtype)
        for k in range(5):
            window[k] = x[i + k]
        insertion_sort(window)
        out[i] = window[2]

    check(device, median, N, blank(N, "f4"), small_integers(N + 4, "f4"))


def test_two_axes_views_and_narrow_elements(device):
    def body(i, out):
        tile = nd.private_array((2, 3), np.uint8)
        tile[i % 2, i % 3] = 200
        tile[-1, -1] += 100
        out[i, 0] = sum(int(x) for x in tile[1])
        out[i, 1] = tile[:, 2][0]
        out[i, 2] = tile.size * 10 + tile.shape[1]

    check(device, body, N, blank((N, 3)))
