"""The primitives beneath `group` and `subgroup`.

Uncompiled, they ask the running item, which the debug device supplies.
"""

import threading
from typing import Any

running = threading.local()  # `.item` has a method for each primitive here


def _item() -> Any:
    if not hasattr(running, "item"):
        raise RuntimeError("nd.group and nd.subgroup work only in a kernel launched over nd.Groups")
    return running.item


def group_shape() -> tuple[int, ...]:
    """The size of a group along each axis: constants."""
    return tuple(_item().group_shape())


def group_counts() -> tuple[int, ...]:
    return tuple(_item().group_counts())


def group_ids() -> tuple[int, ...]:
    return tuple(_item().group_ids())


def local_ids() -> tuple[int, ...]:
    return tuple(_item().local_ids())


def barrier() -> None:
    """Wait for every item of the group. What they stored before is then visible to all of them."""
    _item().barrier()


def local_array(shape: Any, dtype: Any) -> Any:
    return _item().local_array(shape, dtype)


def exchange_arrays(parts: Any, count: int) -> tuple[Any, ...]:
    """An unchecked local array for each part. Every collective reuses them, so each ends with a barrier."""
    return tuple(_item().exchange_arrays(parts, count))


def sub_group_size() -> int:
    """Read on the device. The last sub-group of a group may have fewer items."""
    return 1


def sub_group_bounds() -> tuple[int, int]:
    """Constants: the least and the greatest size that `sub_group_size` might give."""
    return 1, 1


def shuffle_part(part: Any, lane: int) -> Any:
    """The real NumPy scalar that `lane` passed. The whole sub-group must call it."""
    return part


def fence() -> None:
    """Order this item's earlier accesses to device memory before its later ones, as all items see them."""
