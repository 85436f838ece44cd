"""Checks on `out` and `init`, and results that turn out shorter than their arrays."""

from typing import Any

import numpy as np

from ndrange.algorithms.inputs import flat
from ndrange.arrays.array import Array
from ndrange.backends import foreign

_MAX_WASTE = 8  # times its own size that a result may keep allocated


def require_like(value: Any, element: Any, name: str) -> None:
    """Refuse a value that is not nested as the elements are."""
    if isinstance(element, tuple):
        if not isinstance(value, tuple) or len(value) != len(element):
            raise TypeError(f"the elements are tuples of {len(element)}, so `{name}` must be one too")
        for member, dtype in zip(value, element):
            require_like(member, dtype, name)
    elif isinstance(value, tuple | list):
        raise TypeError(f"`{name}` has a {type(value).__name__} where the elements have a number")


def out_geometries(out: Any, dtypes: Any) -> list[foreign.Located]:
    """The arrays of `out`, which must be able to take values of `dtypes`."""
    require_like(out, dtypes, "out")
    found = []
    for array, dtype in zip(flat(out), flat(dtypes)):
        located = foreign.locate(array)
        if located is None:
            raise TypeError(f"`out` must be an array, not {type(array).__name__}")
        if not np.can_cast(dtype, located.geometry.dtype, "same_kind"):
            raise TypeError(
                f"`out` has dtype {located.geometry.dtype}, which cannot hold a result of {dtype}"
            )
        found.append(located)
    return found


def shortened(array: Any, size: int) -> Any:
    """The start of a new array with one axis, which nothing else refers to."""
    if isinstance(array, np.ndarray):
        array.resize(size, refcheck=False)
        return array
    view = Array(array.pointer, array.geometry._replace(shape=(size,)), array.owner)
    return view.copy() if size * _MAX_WASTE < len(array) else view
