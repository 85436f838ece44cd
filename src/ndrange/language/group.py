"""Work-groups, for kernels launched over `nd.Groups`.

Every item of a group must reach each barrier and collective. Collectives take numbers, and tuples, named
tuples and dataclasses of them. `op` must be associative, and its operands stay in order.
"""

import operator
from typing import Any

import numpy as np

from ndrange.language import cooperation, subgroup
from ndrange.language.aggregates import get, parts_of, put
from ndrange.language.cooperation import barrier
from ndrange.language.exchange import across_sub_groups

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
        put(arrays, 0, x)
    barrier()
    result = get(arrays, 0, x)
    barrier()
    return result


def scan(x: Any, op: Any) -> Any:
    """The fold of the items from the first to this one."""
    x = subgroup.scan(x, op)
    before = across_sub_groups(subgroup.take(x, subgroup.present() - 1), op, subgroup.count())[0]
    return op(before, x) if subgroup.id() > 0 else x


def reduce(x: Any, op: Any) -> Any:
    """The fold of all the items, given to each."""
    return across_sub_groups(subgroup.reduce(x, op), op, subgroup.count())[1]


def any(p: Any) -> bool:
    return bool(reduce(bool(p), operator.or_))


def all(p: Any) -> bool:
    return bool(reduce(bool(p), operator.and_))
