"""Primitives that the compiler implements itself. Only `private_array` is public."""

from typing import Any

import numpy as np


def private_array(shape: Any, dtype: Any = np.float64) -> Any:
    """A small zeroed array of the item's own. Its shape must be constant."""
    return np.zeros(shape, dtype)


def convert(value: Any, dtype: Any) -> Any:
    """`value` as a NumPy scalar of `dtype`. Integers wrap."""
    if isinstance(value, int) and np.dtype(dtype).kind in "iu":
        value = np.uint64(value % 2**64)
    return np.asarray(value).astype(dtype)[()]


def make_complex(real: Any, imag: Any) -> Any:
    """A complex number with the precision of its parts."""
    return np.result_type(real, imag, 1j).type(complex(real, imag))


def multiply_high(a: Any, b: Any) -> Any:
    """The upper half of the product of two unsigned integers of one type."""
    return a.dtype.type(int(a) * int(b) >> 8 * a.itemsize)


def leading_zeros(x: Any) -> int:
    """The zero bits above the highest set bit of an unsigned integer."""
    return int(8 * x.itemsize - int(x).bit_length())


def unchecked(array: Any) -> Any:
    """A view whose subscripts the caller guarantees to be in range and not negative."""
    return array


def address_of(array: Any) -> int:
    return int(array.ctypes.data)


def byte_strides(array: Any) -> tuple[int, ...]:
    return tuple(array.strides)


def within(value: int, low: int, high: int) -> int:
    """`value`, which the caller guarantees to lie in `range(low, high)`. This can prove subscripts safe."""
    return value


def call_as_item(indices: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*indices, *args, **kwargs)`, whose errors name `indices` as their item."""
    return function(*indices, *args, **kwargs)
