"""NumPy's order of numbers, for kernels: NaN comes last whatever its sign, and -0.0 equals 0.0."""

from typing import Any

import numpy as np

from ndrange.language.intrinsics import convert


def unsigned(itemsize: int) -> Any:
    if itemsize <= 2:
        return np.uint8 if itemsize == 1 else np.uint16
    return np.uint32 if itemsize == 4 else np.uint64


def bits_of(x: Any) -> Any:
    """A real scalar as an unsigned integer of its size."""
    return np.uint8(x) if x.dtype.kind == "b" else x.view(unsigned(x.itemsize))


def from_bits(bits: Any, dtype: Any) -> Any:
    """The inverse of `bits_of`, even after widening."""
    return bits != 0 if dtype.kind == "b" else convert(bits, unsigned(dtype.itemsize)).view(dtype)


def ordinal(x: Any) -> Any:
    """An unsigned integer that orders as the real scalar `x` does. Equal keys share one."""
    bits = bits_of(x)
    sign = convert(1, bits.dtype) << 8 * x.itemsize - 1
    if x.dtype.kind != "f":
        return bits ^ sign if x.dtype.kind == "i" else bits
    # Two's complement makes one of the two zeros, and keeps a short mantissa's low digits constant.
    key = -bits if bits >= sign else bits | sign
    return convert(-1, bits.dtype) if x != x else key


def greatest(dtype: Any) -> Any:
    """A value that nothing sorts after."""
    if dtype.kind == "f":
        return convert(np.float32(np.nan), dtype)
    return np.bool_(True) if dtype.kind == "b" else convert(np.iinfo(dtype).max, dtype)


def nan_class(z: Any) -> Any:
    """Complex numbers order by this first, then by their real and imaginary parts."""
    return np.uint8((2 if z.real != z.real else 0) + (1 if z.imag != z.imag else 0))


def precedes(a: Any, b: Any) -> Any:
    """Whether `a` sorts strictly before `b`, which has the same type."""
    if a.dtype.kind == "c":
        if nan_class(a) != nan_class(b):
            return nan_class(a) < nan_class(b)
        return _precedes(a.real, b.real) or (not _precedes(b.real, a.real) and _precedes(a.imag, b.imag))
    return _precedes(a, b)


def _precedes(a: Any, b: Any) -> Any:
    return ~(a >= b) & (a == a) if a.dtype.kind == "f" else a < b


def _goes_before(other: Any, key: Any, wins_ties: Any) -> Any:
    return not precedes(key, other) if wins_ties else bool(precedes(other, key))


def insertion_point(keys: Any, first: int, count: int, key: Any, after_equals: Any) -> int:
    """Where `key` belongs among `count` sorted keys from `first`. The steps depend only on `count`."""
    while count > 1:
        half = count >> 1
        first += half if _goes_before(convert(keys[first + half - 1], key.dtype), key, after_equals) else 0
        count -= half
    return first + 1 if count and _goes_before(convert(keys[first], key.dtype), key, after_equals) else first
