"""Sorts rows of keys, carrying columns of values along. This is where the method is chosen.

Arrays here are flat, and hold rows of `length` keys. A column of None stands for the positions in a row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndrange.algorithms.elements import each
from ndrange.algorithms.sorting import host
from ndrange.algorithms.sorting.merging import merge_sort
from ndrange.algorithms.sorting.order import nan_class
from ndrange.algorithms.sorting.radix import radix_sort
from ndrange.backends.allocation import new_array
from ndrange.backends.device import Device
from ndrange.kernel.kernel import kernel
from ndrange.language.intrinsics import convert, unchecked

Sorted = tuple[Any, list[Any]]

_FEW_KEYS = 1 << 14  # too few to fill a device, so what counts is the number of launches
_SHORT_ROW = 1 << 11
_FRUGAL_RUNS = tuple(1 << bits for bits in range(6, 64, 2))
_MOST_CARRIED = 3  # columns; more are cheaper to gather afterwards


@kernel
def gather(row: int, i: int, source: Any, order: Any, length: int, target: Any) -> None:
    start = row * length
    unchecked(target)[start + i] = unchecked(source)[start + unchecked(order)[start + i]]


@kernel
def gather_parts(i: int, *rest: int, source: Any, order: Any, target: Any) -> None:
    target[i][rest] = unchecked(source)[order[i]][rest]


@kernel
def nan_classes(i: int, keys: Any) -> Any:
    return nan_class(keys[i])


@kernel
def rows_of(i: int, positions: Any, length: int, dtype: Any) -> Any:
    return convert(positions[i] // length, dtype)


@kernel
def keep_position_in_row(row: int, i: int, positions: Any, length: int) -> None:
    at = row * length + i
    unchecked(positions)[at] = unchecked(positions)[at] - row * length


def _taken(source: Any, order: Any, length: int, device: Device) -> Any:
    target = new_array(source.shape, source.dtype, device)
    if source.ndim > 1:
        gather_parts[source.shape].on(device)(source=source, order=order, target=target)
    else:
        gather[len(source) // length, length].on(device)(source, order, length, target)
    return target


def _is_real(array: Any) -> bool:
    return not isinstance(array, tuple) and array.ndim == 1 and array.dtype.kind in "biuf"


def _real_parts(keys: Any, device: Device) -> list[Any]:
    """Real arrays that order as `keys` do, the most significant first."""
    if isinstance(keys, tuple):
        members = list(keys)
    elif keys.ndim > 1:
        raise TypeError("a record with an array field has no order: sort a tuple of its columns")
    elif keys.dtype.names is not None:
        members = [keys[name] for name in keys.dtype.names]
    elif keys.dtype.kind == "c":
        return [nan_classes[len(keys)].on(device)(keys), keys.real, keys.imag]
    else:
        return [keys]
    return [part for member in members for part in _real_parts(member, device)]


def _on_device(keys: Any, columns: Sequence[Any], keep_keys: bool, length: int, device: Device) -> Sorted:
    n = len(keys)
    runs: Sequence[int] = _FRUGAL_RUNS
    if n <= _FEW_KEYS:
        runs = (_SHORT_ROW,) if length <= _SHORT_ROW else (_SHORT_ROW // 4, _FEW_KEYS)
    elif n == length:
        if found := radix_sort(keys, columns, keep_keys, device):
            return found
    elif length > _SHORT_ROW:  # sort all rows as one, and then by row
        _, (order,) = _on_device(keys, [None], False, n, device)
        rows = rows_of[n].on(device)(order, length, np.min_scalar_type(n // length - 1))
        _, (order,) = _on_device(rows, [order], False, n, device)
        keep_position_in_row[n // length, length].on(device)(order, length)
        return _permuted(keys if keep_keys else None, columns, order, length, device)
    return merge_sort(keys, columns, keep_keys, length, runs, device)


def _permuted(keys: Any, columns: Sequence[Any], order: Any, length: int, device: Device) -> Sorted:
    def taken(source: Any) -> Any:
        return each(lambda array: _taken(array, order, length, device), source)

    return None if keys is None else taken(keys), [order if c is None else taken(c) for c in columns]


def sort_columns(keys: Any, columns: Sequence[Any], keep_keys: bool, length: int, device: Device) -> Sorted:
    """New keys, or None, and new columns. Tuples and records order by their first member, then the next."""
    if _is_real(keys):
        if device.driver.on_host:
            if not columns:
                return host.sort(keys, length, device), []
        elif len(columns) <= _MOST_CARRIED and all(c is None or _is_real(c) for c in columns):
            return _on_device(keys, columns, keep_keys, length, device)
    order = None
    for part in reversed(_real_parts(keys, device)):
        if order is not None:
            part = _taken(part, order, length, device)
        if device.driver.on_host:
            step = host.argsort(part, length, device)
            order = step if order is None else _taken(order, step, length, device)
        else:
            _, (order,) = _on_device(part, [order], False, length, device)
    return _permuted(keys if keep_keys else None, columns, order, length, device)
