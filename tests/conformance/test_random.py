"""Philox4x32-10 gives the same bits in Python, on every device and for every launch shape."""

import math

import numpy as np
import pytest

import ndrange as nd
from tests.helpers import assert_same, blank, check, run

# Counter, key and result: the "philox4x32 10" lines of Random123's tests/kat_vectors.
KNOWN_ANSWERS = np.array(
    [
        [int(word, 16) for word in line.split()]
        for line in [
            "00000000 00000000 00000000 00000000 00000000 00000000 6627e8d5 e169c58d bc57ac4c 9b00dbd8",
            "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff 408f276d 41c83b0e a20bc7c6 6d5451fd",
            "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0 d16cfe09 94fdcceb 5001e420 24126ea1",
        ]
    ],
    "uint32",
)
SAMPLES = 4096


def test_known_answers_in_python():
    for row in KNOWN_ANSWERS:
        assert nd.random.philox(tuple(row[:4]), tuple(row[4:6])) == tuple(row[6:])


def test_known_answers_in_a_kernel(device):
    def body(i, out, x):
        words = nd.random.philox((x[i, 0], x[i, 1], x[i, 2], x[i, 3]), (x[i, 4], x[i, 5]))
        for k, word in enumerate(words):
            out[i, k] = word

    out = blank((3, 4), "u4")
    run(device, body, 3, out, KNOWN_ANSWERS.copy())
    assert_same(out, KNOWN_ANSWERS[:, 6:])


def test_bits_and_uniform_values_equal_pythons(device):
    def body(i, bits, uniform, seed, first):
        bits[0, i] = nd.random.bits(seed, first + i, dtype=np.uint32)
        bits[1, i] = nd.random.bits(seed, first + i, stream=i, dtype=np.uint64)
        bits[2, i] = nd.random.bits(seed, first + i)
        uniform[0, i] = nd.random.uniform(seed, first + i, dtype=np.float32)
        uniform[1, i] = nd.random.uniform(seed, first + i, 3, dtype=np.float64)
        uniform[2, i] = nd.random.uniform(seed, first + i)

    for seed, first in [(0, 0), (2**40 + 7, 2**32 - 20)]:
        check(device, body, 41, blank((3, 41), "u8"), blank((3, 41), "f8"), seed, first)


def test_the_launch_shape_does_not_matter(device):
    def flat(i):
        return nd.random.uniform(5, i)

    def square(i, j):
        return nd.random.uniform(5, 37 * i + j)

    assert_same(run(device, square, (11, 37)).ravel(), run(device, flat, 11 * 37))


def test_every_part_of_seed_counter_and_stream_matters(device):
    def body(i, x):
        return nd.random.bits(x[i, 0], x[i, 1], x[i, 2], dtype=np.uint64)

    inputs = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [2**32, 0, 0], [0, 2**32, 0]]
    bits = run(device, body, 6, np.array(inputs))
    assert len(set(bits >> 32)) == len(set(bits & 0xFFFFFFFF)) == 6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distributions(device, dtype):
    def body(i):
        return nd.random.uniform(1, i, dtype=dtype), nd.random.normal(1, i, stream=1, dtype=dtype)

    uniform, normal = run(device, body, SAMPLES)
    assert uniform.dtype == normal.dtype == dtype
    assert uniform.min() >= 0 and uniform.max() < 1
    quantiles = (np.arange(SAMPLES) + 0.5) / SAMPLES
    normal_cdf = [(1 + math.erf(x / math.sqrt(2))) / 2 for x in np.sort(normal)]
    kolmogorov_smirnov_bound = 1.95 / math.sqrt(SAMPLES)  # a fair source passes 999 times in 1,000
    assert np.abs(np.sort(uniform) - quantiles).max() < kolmogorov_smirnov_bound
    assert np.abs(normal_cdf - quantiles).max() < kolmogorov_smirnov_bound
    assert abs(np.corrcoef(uniform[1:], uniform[:-1])[0, 1]) < 0.06
    in_python = [body(i)[1] for i in range(100)]
    np.testing.assert_allclose(normal[:100], in_python, rtol=0, atol=100 * np.finfo(dtype).eps)
