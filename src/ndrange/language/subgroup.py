"""Sub-groups: the items of a group that run in lock step. Their size is known only on the device.

Every item of a sub-group must reach each `shuffle`, `reduce` and `scan`.
"""

from typing import Any

import numpy as np

from ndrange.language import cooperation
from ndrange.language.aggregates import from_parts, parts_of, settled


def size() -> int:
    """1 on a device without sub-groups. The last sub-group of a group may hold fewer items."""
    return cooperation.sub_group_size()


def rank() -> int:
    """This item's position in its group, counting along the last axis first."""
    position = 0
    for local, extent in zip(cooperation.local_ids(), cooperation.group_shape()):
        position = position * extent + local
    return position


def group_items() -> int:
    total = 1
    for extent in cooperation.group_shape():
        total *= extent
    return total


def id() -> int:
    return rank() // size()


def count() -> int:
    return (group_items() + size() - 1) // size()


def lane() -> int:
    return rank() & size() - 1


def present() -> int:
    """How many items this sub-group holds."""
    if group_items() % cooperation.sub_group_bounds()[1] == 0:
        return size()
    if group_items() <= cooperation.sub_group_bounds()[0]:
        return group_items()
    return min(size(), group_items() - id() * size())


def take(x: Any, source: int) -> Any:
    """`shuffle`, for a lane that is known to be present."""
    return from_parts(x, tuple(cooperation.shuffle_part(part, source) for part in parts_of(x)))


def shuffle(x: Any, lane: int) -> Any:
    """The `x` of another lane of this sub-group."""
    source = int(lane)
    if not 0 <= source < present():
        raise IndexError(f"lane {source} is not in this sub-group of {present()}")
    return take(x, source)


def scan_first(x: Any, op: Any, lanes: int) -> Any:
    """The inclusive scan of the first `lanes` lanes. `op` never sees the values of the others."""
    me, end = np.int32(lane()), np.int32(lanes)  # a GPU compares 32 bits faster
    least, most = cooperation.sub_group_bounds()
    # A size that is not a constant leaves the loop to the device's compiler, which knows it.
    for level in range((min(most if least == most else size(), group_items()) - 1).bit_length()):
        distance = np.int32(1 << level)
        before = take(x, int(np.maximum(me - distance, 0)))
        if distance <= me < end:
            x = op(before, x)
    return x


def scan(x: Any, op: Any) -> Any:
    """The fold of lanes 0 to this one, in order."""
    return scan_first(settled(x, op), op, size())


def reduce(x: Any, op: Any) -> Any:
    """The fold of all lanes, in order, given to each."""
    return take(scan(x, op), present() - 1)
