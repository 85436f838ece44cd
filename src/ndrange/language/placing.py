"""Primitives for arguments whose meaning depends on the box that an item is in. Only meshes use them."""

from typing import Any


def call_in_place(place: Any, indices: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """`function(*indices, *args.values(), **kwargs)`, with every `when_placed` value in them settled.

    Its errors name `indices` as their item.
    """
    raise NotImplementedError("only compiled code has places")


def when_placed(settle: Any, argument: Any) -> Any:
    """Stands for the view `settle(argument, place)`, once `call_in_place` has said where the item is."""
    raise NotImplementedError("only compiled code has places")


def window(array: Any, origins: Any, extents: Any) -> Any:
    """`array[:extents[0], :extents[1], ...]`, checked, with those axes numbered from `origins` and not wrapping.

    The caller guarantees that the extents fit.
    """
    raise NotImplementedError("only compiled code has windows")
