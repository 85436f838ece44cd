"""Combines the totals of a group's sub-groups through local memory. Every group collective ends here."""

from typing import Any

from ndrange.language import cooperation, subgroup
from ndrange.language.aggregates import get, parts_of, put
from ndrange.language.cooperation import barrier

_SEGMENT = 16  # totals that one item folds in turn


def across_sub_groups(total: Any, op: Any, used: int) -> tuple[Any, Any]:
    """The fold of the totals before this sub-group's (anything, in the first), and the fold of them all.

    Only the first `used` sub-groups count, and `op` never sees the others' values.
    """
    smallest = cooperation.sub_group_bounds()[0]
    most = (subgroup.group_items() + smallest - 1) // smallest
    if most == 1:
        return total, total
    totals = cooperation.exchange_arrays(parts_of(total), most)
    if subgroup.lane() == 0:
        put(totals, subgroup.id(), total)
    barrier()
    if most <= _SEGMENT:
        result = _fold_in_turn(totals, total, op, used, most)
    else:
        result = _fold_by_segments(totals, total, op, used)
    barrier()
    return result


def _fold_in_turn(totals: Any, like: Any, op: Any, used: int, most: int) -> tuple[Any, Any]:
    """Every item folds the few totals itself, which saves a barrier."""
    before = running = get(totals, 0, like)
    for k in range(1, most):
        if k < used:
            before = running if k == subgroup.id() else before
            running = op(running, get(totals, k, like))
    return before, running


def _fold_by_segments(totals: Any, like: Any, op: Any, used: int) -> tuple[Any, Any]:
    """An item scans each segment in place, and then one scans the segments' ends."""
    first = subgroup.rank() * _SEGMENT
    if first < used:
        running = get(totals, first, like)
        for k in range(first + 1, min(first + _SEGMENT, used)):
            running = op(running, get(totals, k, like))
            put(totals, k, running)
    barrier()
    if subgroup.rank() == 0:
        running = get(totals, min(_SEGMENT, used) - 1, like)
        last = _SEGMENT - 1
        while last < used - 1:
            last = min(last + _SEGMENT, used - 1)
            running = op(running, get(totals, last, like))
            put(totals, last, running)
    barrier()
    previous = max(min(subgroup.id(), used - 1) - 1, 0)
    before = get(totals, previous, like)
    if previous >= _SEGMENT and (previous + 1) % _SEGMENT:
        before = op(get(totals, previous - previous % _SEGMENT - 1, like), before)
    return before, get(totals, used - 1, like)
