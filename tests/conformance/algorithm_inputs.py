"""Data for the tests of the algorithms."""

import itertools

import numpy as np

import ndrange as nd

ONEDPL_SIZES = (*range(18), 53, 166, 521, 1636, 5139, 16144, 50716)


def numbers(n, dtype, seed=0):
    """Small whole numbers, so that sums are exact in any order and values repeat."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    real, imag = rng.integers(0 if dtype.kind in "bu" else -9, 2 if dtype.kind == "b" else 10, (2, n))
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def several_chunks(device):
    """A small odd size that takes a scan past one group."""
    return 40_001 if device.kind == "cpu" else 4_501


def affine_maps(n):
    """With odd multipliers, so that no product becomes zero and hides a wrong order."""
    scales, offsets = np.random.default_rng(2).integers(0, 2**32, (2, n), np.uint32)
    return scales | 1, offsets


def compose(f, g):
    return f[0] * g[0], f[1] * g[0] + g[1]


def serial_scan(op, columns, **initial):
    with np.errstate(over="ignore"):
        return tuple(map(np.array, zip(*itertools.accumulate(zip(*columns), op, **initial))))


def views(ndim):
    return [lambda a: a, lambda a: a.T, lambda a: a[::-1, ..., 1:], lambda a: a[(2,) * (ndim - 1)][::2]]


def assert_same(ours, expected):
    """Arrays, or tuples of them, with equal shapes, types and values."""
    if isinstance(expected, tuple):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(nd.to_numpy(ours), expected, strict=True)
