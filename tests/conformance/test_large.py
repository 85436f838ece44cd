"""Launches past 32-bit indices and past the grid limits. They are verified on the device."""

import math

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same

pytestmark = pytest.mark.large

PERIOD = 251  # prime, so that an index cut to 32 bits gives another value
CHECKERS = 2**20


# These add to zeros, so that an item which runs twice shows.
@nd.kernel
def stamp_1d(i, out):
    out[i] += i % PERIOD + 1


@nd.kernel
def stamp_2d(i, j, out):
    out[i, j] += (i * out.shape[1] + j) % PERIOD + 1


@nd.kernel
def stamp_3d(i, j, k, out):
    out[i, j, k] += ((i * out.shape[1] + j) * out.shape[2] + k) % PERIOD + 1


@nd.kernel
def count_stamps(checker, flat):
    """A small launch that loops, so that it cannot share a fault with the large one."""
    right = 0
    for i in range(checker, len(flat), CHECKERS):
        if flat[i] == i % PERIOD + 1:
            right += 1
    return right


@pytest.mark.parametrize(
    "shape",
    [
        (2**32 + 1_000_003,),
        (1627, 1626, 1625),
        (2, 2**31 + 11),
        (2, 131_072),
        (131_072, 2),
        (2**25, 1, 2),
        (2, 2**25, 1),
        (1, 2, 2**25),
    ],
    ids=str,
)
def test_every_element_is_written_once(device, shape):
    size = math.prod(shape)
    out = nd.zeros(shape, dtype="u1", device=device)
    (stamp_1d, stamp_2d, stamp_3d)[len(shape) - 1][shape].on(device)(out)
    flat = out.reshape(size)
    assert nd.to_numpy(count_stamps[CHECKERS](flat)).sum() == size
    for end in {min(size, 2**31 + 50), min(size, 2**32 + 50), size}:
        assert_same(flat[end - 100 : end], (np.arange(end - 100, end) % PERIOD + 1).astype("u1"))


def test_few_elements_that_span_more_than_4_gib(device):
    @nd.kernel
    def number(i, out):
        out[i] = i + 1

    stride = 2**20
    parent = nd.zeros(600 * stride, dtype="f8", device=device)
    number[600].on(device)(parent[::stride])
    for i in [0, 255, 256, 511, 512, 599]:
        assert_same(parent[i * stride : i * stride + 2], [i + 1, 0])


def test_three_billion_items_into_ten_bins(device):
    @nd.kernel
    def count(i, bins):
        bins[i % 10] += 1

    bins = nd.zeros(10, dtype="i8", device=device)
    count[3_000_000_000].on(device)(bins)
    assert_same(bins, [300_000_000] * 10)


def test_an_error_names_an_item_past_32_bits(device):
    @nd.kernel
    def body(i, culprit):
        assert i != culprit

    with pytest.raises(AssertionError, match=str(2**32 + 5)):
        body[2**32 + 9].on(device)(2**32 + 5)
        nd.synchronize()
