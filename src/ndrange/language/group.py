"""Work-groups, for kernels launched over `nd.Groups`.

Every item of a group must reach each barrier and collective. Collectives take numbers, and tuples, named
tuples and dataclasses of them. `op` must be associative, and its operands stay in order.
"""

import operator
from typing import Any

import numpy as np

from ndrange.language import cooperation, subgroup
from ndrange.language.aggregates import from_parts, parts_of, settled
from ndrange.language.cooperation import barrier

__all__ = ["all", "any", "array", "barrier", "broadcast", "count", "id", "local_id", "reduce", "scan", "size"]


def id(axis: int = 0) -> int:
    """The position of this group among the groups."""
    return cooperation.group_ids()[axis]


def local_id(axis: int = 0) -> int:
    """The position of this item in its group."""
    return cooperation.local_ids()[axis]


def size(axis: int = 0) -> int:
    """Items in a group along an axis. It is a constant, so it may size a local array."""
    return cooperation.group_shape()[axis]


def count(axis: int = 0) -> int:
    return cooperation.group_counts()[axis]


def array(shape: Any, dtype: Any = np.float64) -> Any:
    """An array that the items of a group share. Its shape must be constant, and it starts undefined."""
    return cooperation.local_array(shape, dtype)


def _put(arrays: Any, at: int, x: Any) -> None:
    for target, part in zip(arrays, parts_of(x)):
        target[at] = part


def _get(arrays: Any, at: int, like: Any) -> Any:
    return from_parts(like, tuple(source[at] for source in arrays))


def broadcast(x: Any, item: Any = 0) -> Any:
    """The `x` of one item, named by its local ids or by its position counting along the last axis first."""
    position = 0
    for local, extent in (
        zip(item, cooperation.group_shape(), strict=True)
        if isinstance(item, tuple)
        else ((item, subgroup.group_items()),)
    ):
        if not 0 <= local < extent:
            raise IndexError(f"item {item} is not in this group")
        position = position * extent + local
    arrays = cooperation.exchange_arrays(parts_of(x), 1)
    if subgroup.rank() == position:
        _put(arrays, 0, x)
    barrier()
    result = _get(arrays, 0, x)
    barrier()
    return result


def _scan_sub_groups(x: Any, op: Any) -> tuple[Any, Any]:
    """The scan within this sub-group, and local arrays with the running total after each sub-group."""
    x = subgroup.scan(x, op)
    width, lane, total = subgroup.size(), subgroup.lane(), subgroup.count()
    smallest = cooperation.sub_group_bounds()[0]
    totals = cooperation.exchange_arrays(parts_of(x), (subgroup.group_items() + smallest - 1) // smallest)
    if lane == subgroup.present() - 1:
        _put(totals, subgroup.id(), x)
    barrier()
    if subgroup.id() == 0:
        carry, first = x, 0
        while first < total:
            lanes = min(total - first, width)
            value = _get(totals, first + lane, x) if lane < lanes else x
            if first > 0 and lane == 0:
                value = op(carry, value)
            value = subgroup.scan_first(value, op, lanes)
            if lane < lanes:
                _put(totals, first + lane, value)
            carry = subgroup.take(value, lanes - 1)
            first += width
    barrier()
    return x, totals


def scan(x: Any, op: Any) -> Any:
    """The fold of the items from the first to this one."""
    x, totals = _scan_sub_groups(settled(x, op), op)
    if subgroup.id() > 0:
        x = op(_get(totals, subgroup.id() - 1, x), x)
    barrier()
    return x


def reduce(x: Any, op: Any) -> Any:
    """The fold of all the items, given to each."""
    x, totals = _scan_sub_groups(settled(x, op), op)
    result = _get(totals, subgroup.count() - 1, x)
    barrier()
    return result


def any(p: Any) -> bool:
    return bool(reduce(bool(p), operator.or_))


def all(p: Any) -> bool:
    return bool(reduce(bool(p), operator.and_))
