"""Stored values come back as plain tuples. An `op` needs the named tuples that their kernel returned."""

from typing import Any

import numpy as np

from ndrange.algorithms.elements import each
from ndrange.algorithms.inputs import bind, flat, unpack
from ndrange.algorithms.reading import Computed
from ndrange.arrays.constructors import asarray
from ndrange.core.space import Space
from ndrange.kernel.lazy import Lazy
from ndrange.language.intrinsics import call_as_item
from ndrange.language.tiles import specimen

_ONE_ITEM = Space((range(1),))


def _names(like: Any) -> tuple[Any, ...]:
    """Has a member for each named tuple in `like`."""
    found: tuple[Any, ...] = ()
    if isinstance(like, tuple):
        found = () if isinstance((), type(like)) else (np.True_,)
        for member in like:
            found += _names(member)
    return found


def _like(sample: Computed) -> Any:
    return specimen(lambda: call_as_item(sample.starts, sample.function, sample.args, sample.kwargs))


def _count_names(_: int, sample: Computed) -> Any:
    return _names(_like(sample))


def _named_element(i: int, columns: Any, sample: Computed) -> Any:
    return each(lambda _, column: column[i], _like(sample), columns)


def named_like(columns: tuple[Any, ...], sample: Lazy) -> Any:
    """An input with the elements of `columns`, in the classes of tuple that `sample` gives. It is not run."""
    computed = unpack(sample)[0]
    if not bind(_count_names, _ONE_ITEM, (computed,), {}, sample.device).special.trace.results:
        return columns
    columns = each(lambda column: asarray(column, device=sample.device).reshape(-1), columns)
    device = None if sample.device and sample.device.kind == "debug" else sample.device
    return Lazy(_named_element, Space((range(len(flat(columns)[0])),)), (columns, computed), {}, device)
