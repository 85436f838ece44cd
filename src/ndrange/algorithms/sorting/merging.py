"""A stable sort of each row in which every item finds its own place. It needs no work-groups.

Keys are ranked within runs by comparing all pairs. Runs are then merged several at a time, by a binary search
in each of the others. That is more work than a radix sort does, but fewer launches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndrange.algorithms.sorting.order import insertion_point, ordinal
from ndrange.backends.allocation import new_array
from ndrange.backends.device import Device
from ndrange.kernel.kernel import kernel
from ndrange.language.intrinsics import unchecked

_UNROLL = 8


def _move(source: int, target: int, key: Any, out: Any, columns: Any, position: int) -> None:
    if out is not None:
        unchecked(out)[target] = key
    for values, moved in columns:
        unchecked(moved)[target] = position if values is None else unchecked(values)[source]


@kernel
def rank_runs(row: int, i: int, keys: Any, out: Any, columns: Any, length: int, run: int) -> None:
    keys, start = unchecked(keys), row * length
    key, first = keys[start + i], i & -run
    mine, at, count = ordinal(key), np.int32(i - first), min(run, length - first)

    def goes_before(k: int) -> Any:
        other = ordinal(keys[start + first + k])
        return np.int32((other < mine) | (other == mine) & (np.int32(k) < at))

    rank = np.int32(0)
    for k in range(0, count & -_UNROLL, _UNROLL):
        for j in range(_UNROLL):
            rank += goes_before(k + j)
    for k in range(count & -_UNROLL, count):
        rank += goes_before(k)
    _move(start + i, start + first + int(rank), key, out, columns, i)


@kernel
def merge_runs(
    row: int, i: int, keys: Any, out: Any, columns: Any, length: int, run: int, merged: int
) -> None:
    keys, start = unchecked(keys), row * length
    key, mine, first = keys[start + i], i & -run, i & -merged
    place = start + first + i - mine
    for other in range(first, min(first + merged, length), run):
        if other != mine:
            at = start + other
            place += insertion_point(keys, at, min(run, length - other), key, other < mine) - at
    _move(start + i, place, key, out, columns, i)


def merge_sort(
    keys: Any, values: Sequence[Any], keep_keys: bool, length: int, runs: Sequence[int], device: Device
) -> tuple[Any, list[Any]]:
    """Sort each `length` keys, through runs of these powers of two. A value of None stands for positions."""
    shape = keys.shape
    for step, run in enumerate(runs):
        out = new_array(shape, keys.dtype, device) if keep_keys or run < length else None
        moved = [new_array(shape, np.dtype(np.int64) if v is None else v.dtype, device) for v in values]
        launch = (merge_runs if step else rank_runs)[shape[0] // length, length].on(device)
        launch(keys, out, tuple(zip(values, moved)), length, *runs[max(step - 1, 0) : step + 1])
        keys, values = out, moved
        if run >= length:
            break
    return keys, moved
