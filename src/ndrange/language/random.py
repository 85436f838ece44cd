"""Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011).

A value is a pure function of `(seed, counter, stream)`, each taken modulo 2**64, so it does not depend
on the device or the launch. The key is the seed; Philox's counter is `counter` followed by `stream`,
low words first. These functions give the same values in a kernel and in plain Python.
"""

import math
from typing import Any

import numpy as np

from ndrange.language.intrinsics import convert

_LOW = 0xFFFFFFFF


def philox(counter: Any, key: Any) -> tuple[Any, Any, Any, Any]:
    """Four uint32 from four counter words and two key words."""
    a, b, c, d = (convert(word, np.uint32) for word in counter)
    key0, key1 = (convert(word, np.uint32) for word in key)
    for _ in range(10):
        first, second = np.uint64(a) * 0xD2511F53, np.uint64(c) * 0xCD9E8D57
        a, b = np.uint32(second >> 32) ^ b ^ key0, np.uint32(second & _LOW)
        c, d = np.uint32(first >> 32) ^ d ^ key1, np.uint32(first & _LOW)
        key0 = np.uint32(np.uint64(key0) + 0x9E3779B9 & _LOW)
        key1 = np.uint32(np.uint64(key1) + 0xBB67AE85 & _LOW)
    return a, b, c, d


def _words(value: Any) -> tuple[Any, Any]:
    assert not isinstance(value, (float, np.floating)), "a seed, counter or stream must be an integer"
    wide = convert(value, np.uint64)
    return wide & _LOW, wide >> 32


def _block(seed: Any, counter: Any, stream: Any) -> tuple[Any, Any, Any, Any]:
    return philox(_words(counter) + _words(stream), _words(seed))


def _join(low: Any, high: Any) -> Any:
    return np.uint64(high) << 32 | np.uint64(low)


def _unit(low: Any, high: Any, dtype: Any) -> Any:
    if np.dtype(dtype) == np.float32:
        return np.float32(np.int32(low >> 8)) * 2.0**-24
    assert np.dtype(dtype) == np.float64, "random floats are float32 or float64"
    return np.float64(np.int64(_join(low, high) >> 11)) * 2.0**-53


def bits(seed: Any, counter: Any, stream: Any = 0, dtype: Any = np.uint32) -> Any:
    """An integer of `dtype` with every bit random."""
    assert np.dtype(dtype).kind in "iu", "random bits need an integer dtype"
    a, b, _, _ = _block(seed, counter, stream)
    return convert(_join(a, b), dtype)


def uniform(seed: Any, counter: Any, stream: Any = 0, dtype: Any = np.float64) -> Any:
    """A float in [0, 1)."""
    a, b, _, _ = _block(seed, counter, stream)
    return _unit(a, b, dtype)


def normal(seed: Any, counter: Any, stream: Any = 0, dtype: Any = np.float64) -> Any:
    """A standard normal deviate, by Box and Muller's method. Devices agree to within rounding."""
    a, b, c, d = _block(seed, counter, stream)
    return np.sqrt(-2 * np.log(1 - _unit(a, b, dtype))) * np.cos(2 * math.pi * _unit(c, d, dtype))
