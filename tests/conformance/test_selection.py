from collections import namedtuple

import numpy as np
import pytest

import ndrange as nd
from tests.conformance.algorithm_inputs import assert_same, numbers, several_chunks

SIZES = [0, 1, 1031, 5001, pytest.param(140_001, marks=pytest.mark.many_items)]


Pair = namedtuple("Pair", "first second")


def is_positive(v):
    return v > 0


@pytest.mark.parametrize("n", SIZES)
def test_copy_if_and_partition(device, n):
    mixed = numbers(n, "f4")
    for host in (mixed, abs(mixed) + 1, -abs(mixed)):
        x, keep = nd.asarray(host, device=device), host > 0
        assert_same(nd.copy_if(x, is_positive), host[keep])
        parted, count = nd.partition(x, is_positive)
        assert_same(parted, np.concatenate([host[keep], host[~keep]]))
        assert count == keep.sum()


@pytest.mark.parametrize("n", SIZES)
def test_unique_and_reduce_by_key(device, n):
    keys, values = np.cumsum(numbers(n, "u1") < 3, dtype=np.int16) % 5, numbers(n, "f4")
    keys[2000 : n // 2] = 9
    heads = np.flatnonzero(np.diff(keys, prepend=-1))
    k, v = (nd.asarray(array, device=device) for array in (keys, values))
    assert_same(nd.unique(k), keys[heads])
    assert_same(nd.reduce_by_key(k, v), (keys[heads], np.add.reduceat(values, heads)))


def test_unique_of_sorted_floats_is_numpys(device):
    x = np.array([-np.inf, 1, 1, 2, np.inf, np.inf, np.nan, np.nan], np.float32)
    assert_same(nd.unique(nd.asarray(x, device=device)), np.unique(x))


def test_tuples_and_lazy_inputs(device):
    host = numbers(30 * 50, "i2").reshape(30, 50)
    located = nd.kernel(lambda i, j, a: ((i, j), a[i, j]))[30, 50].lazy(nd.asarray(host, device=device))
    assert_same(nd.copy_if(located, lambda e: e[1] > 5), (np.nonzero(host > 5), host[host > 5]))


def test_named_tuples_keep_their_fields(device):
    host = numbers(300, "i4")
    pairs = Pair(*(nd.asarray(array, device=device) for array in (host, -host)))
    assert_same(nd.copy_if(pairs, lambda p: p.second > 2), (host[host < -2], -host[host < -2]))
    found = nd.exclusive_scan(pairs, lambda p, q: Pair(p.first + q.first, p.second + q.second))
    assert_same(found, (host.cumsum(dtype="i4") - host, host - host.cumsum(dtype="i4")))


def test_records(device):
    host = np.zeros(700, [("mass", "f4"), ("id", "i2")])
    host["mass"], host["id"] = numbers(700, "f4"), np.arange(700)
    assert_same(nd.copy_if(nd.asarray(host, device=device), lambda r: r["mass"] > 0), host[host["mass"] > 0])


def test_a_result_that_could_fill_memory_is_counted_first(device):
    small = device.restricted(memory_size=100_000)
    n = several_chunks(device)
    multiples = nd.copy_if(nd.kernel(lambda i: i)[n].on(small).lazy(), lambda i: i % 1000 == 0)
    assert_same(multiples, np.arange(0, n, 1000))


def test_errors_in_pred_are_raised(device):
    x = nd.asarray(np.arange(-2000, several_chunks(device)), device=device)
    with pytest.raises(ZeroDivisionError, match="item 2000"):
        nd.copy_if(x, lambda v: 100 // v)
    assert len(nd.copy_if(x, is_positive)) == several_chunks(device) - 1
