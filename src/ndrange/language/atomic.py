"""Atomic operations on one array element. Each returns the element's old value.

`index` is an integer or a tuple with one for each axis. The operations are relaxed: they order no
other memory access.
"""

from typing import Any

import numpy as np


def _replace(array: Any, index: Any, update: Any) -> Any:
    old = array[index]
    with np.errstate(over="ignore"):
        array[index] = update(old)
    return old


def _element(array: Any, value: Any) -> Any:
    return np.asarray(value).astype(array.dtype)[()]


def add(array: Any, index: Any, value: Any) -> Any:
    return _replace(array, index, lambda old: old + _element(array, value))


def min(array: Any, index: Any, value: Any) -> Any:
    """Store `value` if it is less than the element, so a NaN is never stored."""
    new = _element(array, value)
    return _replace(array, index, lambda old: new if new < old else old)


def max(array: Any, index: Any, value: Any) -> Any:
    """Store `value` if it is greater than the element, so a NaN is never stored."""
    new = _element(array, value)
    return _replace(array, index, lambda old: new if new > old else old)


def exchange(array: Any, index: Any, value: Any) -> Any:
    return _replace(array, index, lambda old: _element(array, value))


def compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Store `value` if the element has the same bits as `expected`."""
    bits = _element(array, expected).tobytes()
    return _replace(array, index, lambda old: _element(array, value) if old.tobytes() == bits else old)


def and_(array: Any, index: Any, value: Any) -> Any:
    return _replace(array, index, lambda old: old & _element(array, value))


def or_(array: Any, index: Any, value: Any) -> Any:
    return _replace(array, index, lambda old: old | _element(array, value))


def xor(array: Any, index: Any, value: Any) -> Any:
    return _replace(array, index, lambda old: old ^ _element(array, value))


def load(array: Any, index: Any) -> Any:
    """Read an element that other items change atomically."""
    return array[index]


def store(array: Any, index: Any, value: Any) -> None:
    """Write an element that other items read atomically."""
    array[index] = _element(array, value)
