"""A stable sort of each row in which every item finds its own place. It needs no work-groups.

Keys are ranked within runs by comparing all pairs, which is the quickest way for short rows. Longer rows then
merge pairs of runs, by binary search.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndrange.algorithms.sorting.order import insertion_point, ordinal
from ndrange.backends.allocation import new_array
from ndrange.backends.device import Device
from ndrange.kernel.kernel import kernel
from ndrange.language.intrinsics import unchecked

_FIRST_RUN = 64


def _move(source: int, target: int, key: Any, out: Any, columns: Any, position: int) -> None:
    if out is not None:
        unchecked(out)[target] = key
    for values, moved in columns:
        unchecked(moved)[target] = position if values is None else unchecked(values)[source]


@kernel
def rank_runs(row: int, i: int, keys: Any, out: Any, columns: Any, length: int, run: int) -> None:
    keys, start = unchecked(keys), row * length
    key, first = keys[start + i], i - i % run
    rank, mine, at = np.int32(0), ordinal(key), np.int32(i - first)
    for k in range(min(run, length - first)):
        other = ordinal(keys[start + first + k])
        rank += np.int32((other < mine) | (other == mine) & (np.int32(k) < at))
    _move(start + i, start + first + rank, key, out, columns, i)


@kernel
def merge_runs(row: int, i: int, keys: Any, out: Any, columns: Any, length: int, run: Any) -> None:
    keys, start = unchecked(keys), row * length
    key, mine = keys[start + i], i & -run
    other = min(mine ^ run, length)
    end = insertion_point(keys, start + other, min(run, length - other), key, other < mine)
    _move(start + i, end - other + (i & -2 * run) + i - mine, key, out, columns, i)


def merge_sort(
    keys: Any, values: Sequence[Any], keep_keys: bool, length: int, in_one_run: bool, device: Device
) -> tuple[Any, list[Any]]:
    """Sort each `length` keys. A value of None stands for the keys' positions in their rows."""
    shape, run = keys.shape, length if in_one_run else _FIRST_RUN
    space, code, sorted_length = (shape[0] // length, length), rank_runs, run
    while True:
        is_last = sorted_length >= length
        out = new_array(shape, keys.dtype, device) if keep_keys or not is_last else None
        moved = [new_array(shape, np.dtype(np.int64) if v is None else v.dtype, device) for v in values]
        code[space].on(device)(keys, out, tuple(zip(values, moved)), length, run)
        if is_last:
            return out, moved
        keys, values, code, run, sorted_length = out, moved, merge_runs, sorted_length, 2 * sorted_length
