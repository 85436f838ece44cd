"""Primitives for arguments whose meaning depends on the box that an item is in. Only meshes use them."""

from typing import Any

from ndrange.language.cooperation import running


def call_in_place(place: Any, indices: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*indices, *args.values(), **kwargs)`, with every `when_placed` value in them settled.

    Its errors name `indices` as their item.
    """
    return running.item.call_in_place(place, indices, function, args, kwargs)


def when_placed(settle: Any, argument: Any) -> Any:
    """Stands for the view `settle(argument, place)`, once `call_in_place` has said where the item is."""
    return settle(argument, running.item.place)


def window(array: Any, origins: Any, extents: Any) -> Any:
    """`array[:extents[0], :extents[1], ...]`, checked, with those axes numbered from `origins`.

    They do not wrap. The caller guarantees that the extents fit.
    """
    return running.item.window(array, origins, extents)
